package sim

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/snugvm/snug/internal/cluster"
)

// maxRestarts is how often a task is interrupted before it is given up.
const maxRestarts = 1000

type task struct {
	*Task
	record *TaskRecord
	cores  float64
	// saved is the share of its work that is safe in a checkpoint.
	saved float64
	// displaced tasks have lost a VM, and may use the hot reserve.
	displaced bool

	// The rest describes its present assignment. seconds is the whole of its work on that worker,
	// turn its place in the queue, and begin and end are readings of the worker's clock.
	worker              *worker
	seconds             float64
	turn                int
	started, begin, end float64
	slot
}

func (t *task) before(other *task) bool {
	return t.end < other.end || t.end == other.end && t.turn < other.turn
}

// work is the seconds that are left to do on its worker, from its last checkpoint.
func (t *task) work() float64 { return t.seconds * (1 - t.saved) }

// taskState is what the engine keeps of the tasks as a whole.
type taskState struct {
	workers []*worker
	turns   int
	// open counts the tasks that may yet finish, and active those that run.
	open, active int
	// lastActive is when a task last ran, and grace how long the wait for another may rightly be.
	lastActive, grace float64
	checkpointEvery   float64
	scheduling
}

// secondsOn returns how long the task takes on a worker that is not overloaded. That is infinite if it cannot run there.
func (t *task) secondsOn(w *worker) float64 {
	life := w.vm.life
	switch {
	case w.cores == 0 || life.Sharing != TimeShared && t.cores > w.cores*(1+tolerance):
	case t.Runtimes != nil:
		if seconds, ok := t.Runtimes[w.vm.Name]; ok {
			return seconds
		}
	case t.Length == 0:
		return float64(t.Runtime)
	case life.Speed > 0:
		return t.Length / life.Speed
	}
	return math.Inf(1)
}

// secondsIfSent is [task.secondsOn] for the scheduler, which may send only a displaced task to the hot reserve.
func (t *task) secondsIfSent(w *worker) float64 {
	if w.vm.life.Spare && !t.displaced {
		return math.Inf(1)
	}
	return t.secondsOn(w)
}

func (t *task) mayGoTo(w *worker) bool { return !math.IsInf(t.secondsIfSent(w), 1) }

// firstWorker looks round all the workers, from the one of the given number. It is nil if none suits.
func (e *engine) firstWorker(from int, suits func(*worker) bool) *worker {
	for i := range e.workers {
		if w := e.workers[(from+i)%len(e.workers)]; suits(w) {
			return w
		}
	}
	return nil
}

func (e *engine) scheduleTasks() error {
	described := e.scenario.Tasks
	if len(described) == 0 {
		return nil
	}
	e.findWorkers()
	e.result.Tasks = make([]TaskRecord, len(described))
	tasks := make([]task, len(described))
	coming := make([]*task, len(described))
	for i := range described {
		t := &tasks[i]
		*t = task{Task: &described[i], record: &e.result.Tasks[i], cores: cmp.Or(described[i].Cores, 1)}
		*t.record = TaskRecord{Name: t.Name, Arrives: float64(t.Arrives), Deadline: float64(t.Deadline)}
		coming[i] = t
	}
	if err := e.checkRunnable(coming); err != nil {
		return err
	}
	e.open, e.checkpointEvery = len(tasks), e.checkpointInterval()
	repair := e.Failures.Repair
	for _, action := range e.scenario.Script {
		repair = max(repair, action.Repair)
	}
	e.grace = float64(patience*e.Interval+e.Scheduling.Every+e.Power.Boot+e.Power.MinOff+e.Failures.Restart+repair) + e.Failures.Detection.Or(0)
	slices.SortStableFunc(coming, func(a, b *task) int { return cmp.Compare(a.Arrives, b.Arrives) })
	inTurn(e, coming, func(t *task) cluster.Seconds { return t.Arrives }, e.submit)
	return e.prepareScheduling()
}

// findWorkers picks the VMs that run tasks: those with a speed or a way of sharing, and those that a task names.
func (e *engine) findWorkers() {
	named := map[string]bool{}
	for i := range e.scenario.Tasks {
		named[e.scenario.Tasks[i].VM] = true
		for name := range e.scenario.Tasks[i].Runtimes {
			named[name] = true
		}
	}
	for i := range e.vms {
		if v := &e.vms[i]; v.life.Speed > 0 || v.life.Sharing != "" || v.life.Spare || named[v.Name] {
			v.worker = e.newWorker(v)
			e.workers = append(e.workers, v.worker)
		}
	}
}

// UnrunnableError says that none of a scenario's VMs could ever run a task.
type UnrunnableError struct{ Task *Task }

func (u UnrunnableError) Error() string {
	if u.Task.VM != "" {
		return fmt.Sprintf("task %s cannot run on %s: it needs %s", u.Task.Name, u.Task.VM, u.Task.needs())
	}
	return fmt.Sprintf("no VM can run task %s: it needs %s", u.Task.Name, u.Task.needs())
}

func (e *engine) checkRunnable(tasks []*task) error {
	likeliest := 0 // the worker that could run the task before
	for _, t := range tasks {
		if t.VM != "" {
			if math.IsInf(t.secondsOn(e.vmNamed[t.VM].worker), 1) {
				return UnrunnableError{t.Task}
			}
		} else if w := e.firstWorker(likeliest, t.mayGoTo); w != nil {
			likeliest = w.number
		} else {
			return UnrunnableError{t.Task}
		}
	}
	return nil
}

func (t *Task) needs() string {
	cores := fmt.Sprintf("a VM with a cpu demand of %g or more", cmp.Or(t.Cores, 1))
	switch {
	case t.Runtimes != nil:
		return cores + " that is named in its runtimes"
	case t.Length > 0:
		return cores + " and a speed"
	}
	return cores + " and sharing: space or time"
}

// submit takes in a task that has arrived, or has lost its VM.
func (e *engine) submit(t *task) {
	if t.VM == "" {
		e.unassigned = append(e.unassigned, t)
		return
	}
	if w := e.vmNamed[t.VM].worker; w.vm.state == gone {
		e.giveUp(t, "its VM has left")
	} else {
		e.assign(t, w)
		e.fill(w)
	}
}

// reclaimTasks takes back the tasks of a VM that has left or is known to be down.
func (e *engine) reclaimTasks(v *vm) {
	w := v.worker
	if w == nil {
		return
	}
	w.down, e.upset = true, true
	for _, t := range w.takeAll(nil) {
		t.displaced = true
		e.submit(t)
	}
	e.review(w)
}

func (e *engine) taskStarted(t *task) {
	e.active++
	t.record.VM = t.worker.vm.Name
	if !t.record.Start.IsKnown() {
		t.record.Start = cluster.Known(e.now)
	}
}

// taskStopped accounts for a stretch in which a task ran for so many seconds, saved so often, and kept so much work.
func (e *engine) taskStopped(t *task, ran, saves, kept float64) {
	e.active--
	e.lastActive = e.now
	saving := saves * float64(e.Failures.Checkpoint.Cost)
	t.record.Saving += saving
	t.record.Lost += ran - saving - kept
	t.record.Ran += ran
	if kept > 0 {
		t.saved += kept / t.seconds
	}
	e.result.Spans = append(e.result.Spans, Span{Task: t.Name, VM: t.record.VM, Start: t.started, End: e.now})
}

func (e *engine) taskFinished(t *task) {
	e.open--
	t.record.Finish = cluster.Known(e.now)
	e.result.Spans[len(e.result.Spans)-1].Finished = true
}

// taskInterrupted reports whether the task is to run again.
func (e *engine) taskInterrupted(t *task) bool {
	if t.record.Restarts++; t.record.Restarts > maxRestarts {
		e.giveUp(t, fmt.Sprintf("it was interrupted %d times", maxRestarts))
		return false
	}
	return true
}

func (e *engine) giveUp(t *task, why string) {
	e.open--
	e.lastActive = e.now
	e.warn("task %s was given up at %.0f s: %s", t.Name, e.now, why)
}

// tasksOver reports whether every task has ended, or those that are left have nowhere to run.
func (e *engine) tasksOver() bool {
	if e.open > 0 && e.active == 0 && e.now > max(e.horizon, e.lastActive)+e.grace {
		e.warn("stopped at %.0f s: %d tasks have no VM to run on", e.now, e.open)
		return true
	}
	return e.open == 0
}
