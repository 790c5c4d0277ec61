package sim

import (
	"math"
	"slices"

	"github.com/snugvm/snug/internal/cluster"
)

// worker is the side of a VM that runs tasks.
//
// All its running tasks progress at one rate, so it keeps one clock of work
// done, and each task knows the reading of that clock at which it ends.
type worker struct {
	vm     *vm
	number int
	cores  float64
	open   bool // it runs tasks now
	down   bool // its host is known to have failed
	// opening is set while it restarts after a failure.
	opening *timer

	asked float64 // the cores of the running tasks
	// worked is the clock, and synced the service that its host had given when it was last read.
	worked, synced float64
	running        queue[*task]
	finish         timer
	// lanes hold the waiting tasks, one lane for each number of cores.
	lanes   []lane
	waiting int
	// owed is the core-seconds of the waiting tasks, plus each running task's cores times its end.
	owed float64

	// pool is nil where workers are few. busyUntil, which is 0 while it has room, orders it there.
	pool      *queue[*worker]
	busyUntil float64
	slot
}

type lane struct {
	cores float64
	tasks []*task
}

func (e *engine) newWorker(v *vm) *worker {
	w := &worker{vm: v, number: len(e.workers), cores: v.Demand[cluster.CPU]}
	w.finish = timer{rank: rankFinish, fire: func() { e.finishTasks(w) }}
	return w
}

func (w *worker) rate() float64 { return w.cores / max(w.cores, w.asked) }

// sync reads the worker's clock. It comes before every change to its tasks.
func (e *engine) sync(w *worker) {
	h := w.vm.stay.host
	e.advance(h)
	service := e.now - h.lag
	w.worked += (service - w.synced) * w.rate()
	w.synced = service
}

// stretch returns the time from now to the next usage sample, counted from the last.
func (e *engine) stretch() (from, to float64) {
	if e.sample < e.lastSample {
		return e.now - e.sampled, float64(e.UsageInterval)
	}
	return e.now - e.sampled, math.MaxFloat32
}

// retime sets the timer for the next task to end.
func (e *engine) retime(w *worker) {
	if len(w.running) == 0 {
		e.stop(&w.finish)
		return
	}
	h := w.vm.stay.host
	seconds := max(w.running[0].end-w.worked, 0) / w.rate()
	if !h.contended {
		e.set(&w.finish, e.now+seconds)
		return
	}
	from, to := e.stretch()
	e.set(&w.finish, e.sampled+h.meters[cpu].load.whenServed(seconds, h.meters[cpu].limit, from, to))
}

// pace retimes the tasks on a host whose load has changed, if contention makes that matter.
func (e *engine) pace(h *host) {
	if len(e.workers) == 0 {
		return
	}
	from, to := e.stretch()
	start, end := h.meters[cpu].load.above(h.meters[cpu].limit, from, to)
	if start == end && !h.contended {
		return
	}
	h.contended = start != end
	for _, s := range h.stays {
		if w := s.vm.worker; w != nil && w.open && s == s.vm.stay {
			e.sync(w)
			e.retime(w)
		}
	}
}

// assign gives a worker a task, which starts at the next [engine.fill].
func (e *engine) assign(t *task, w *worker) {
	t.worker, t.seconds = w, t.secondsOn(w)
	t.turn, e.turns = e.turns, e.turns+1
	w.owed += t.cores * t.work()
	w.waiting++
	i := slices.IndexFunc(w.lanes, func(l lane) bool { return l.cores == t.cores })
	if i < 0 {
		i, w.lanes = len(w.lanes), append(w.lanes, lane{cores: t.cores})
	}
	w.lanes[i].tasks = append(w.lanes[i].tasks, t)
}

// takeNext removes the earliest waiting task that fits.
func (w *worker) takeNext() *task {
	var best *lane
	for i := range w.lanes {
		l := &w.lanes[i]
		if len(l.tasks) > 0 && w.hasRoom(l.cores) && (best == nil || l.tasks[0].turn < best.tasks[0].turn) {
			best = l
		}
	}
	if best == nil {
		return nil
	}
	t := best.tasks[0]
	best.tasks = best.tasks[1:]
	w.waiting--
	return t
}

func (w *worker) hasRoom(cores float64) bool {
	return w.vm.life.Sharing == TimeShared || w.asked+cores <= w.cores*(1+tolerance)
}

// fill starts what can start, and brings the VM's load and its timer up to date.
func (e *engine) fill(w *worker) {
	defer e.review(w)
	if !w.open {
		return
	}
	e.sync(w)
	for t := w.takeNext(); t != nil; t = w.takeNext() {
		work := t.work()
		t.started, t.begin = e.now, w.worked
		t.end = w.worked + work + e.checkpoints(work)*float64(e.Failures.Checkpoint.Cost)
		w.owed += t.cores * (t.end - work)
		w.asked += t.cores
		w.running.put(t)
		e.taskStarted(t)
	}
	if len(w.running) == 0 {
		w.owed, e.remapDue = 0, e.upset
	}
	e.followTasks(w.vm.stay)
	if m := w.vm.move; m != nil && m.incoming != nil {
		e.followTasks(m.incoming)
	}
	e.retime(w)
}

// followTasks brings a stay's load up to date with the tasks that its VM runs.
func (e *engine) followTasks(s *stay) {
	e.bill(s)
	e.reload(s)
	e.pace(s.host)
}

// checkpoints returns how many a task saves in the course of so many seconds of work.
func (e *engine) checkpoints(work float64) float64 {
	return max(math.Ceil(work/e.checkpointEvery-tolerance)-1, 0)
}

func (e *engine) finishTasks(w *worker) {
	e.sync(w)
	// Tasks that differ only by rounding end together, so that their cores come free together.
	for due := w.running[0].end * (1 + 1e-12); len(w.running) > 0 && w.running[0].end <= due; {
		t := w.release()
		work := t.work()
		e.taskStopped(t, w.worked-t.begin, e.checkpoints(work), work)
		e.taskFinished(t)
	}
	e.fill(w)
}

func (w *worker) release() *task {
	t := w.running.take()
	w.asked -= t.cores
	w.owed -= t.cores * t.end
	if len(w.running) == 0 {
		w.asked = 0
	}
	return t
}

func (e *engine) openWorker(v *vm, after float64) {
	w := v.worker
	if w == nil {
		return
	}
	w.down, e.upset = false, e.turns > 0
	e.unassigned, e.stuck = append(e.unassigned, e.stuck...), nil
	open := func() {
		w.open, w.worked, w.synced = true, 0, e.now-v.stay.host.lag
		e.fill(w)
	}
	if after == 0 {
		open()
	} else {
		w.opening = e.after(after, rankArrive, func() { e.advance(v.stay.host); open() })
		e.review(w)
	}
}

// closeWorker puts the running tasks back at the head of the queue, with what they had saved.
func (e *engine) closeWorker(v *vm) {
	w := v.worker
	if w == nil {
		return
	}
	e.stop(w.opening)
	if !w.open {
		return
	}
	e.sync(w)
	e.stop(&w.finish)
	w.open = false
	var tasks []*task
	for len(w.running) > 0 {
		t := w.release()
		ran := w.worked - t.begin
		saves := min(math.Floor(ran/(e.checkpointEvery+float64(e.Failures.Checkpoint.Cost))), e.checkpoints(t.work()))
		kept := 0.0
		if saves > 0 {
			kept = saves * e.checkpointEvery
		}
		e.taskStopped(t, ran, saves, kept)
		if e.taskInterrupted(t) {
			tasks = append(tasks, t)
		}
	}
	for _, t := range w.takeAll(tasks) {
		e.assign(t, w)
	}
}

// withdraw takes the chosen tasks out of the queue, and adds them to others.
func (w *worker) withdraw(others []*task, chosen func(*task) bool) []*task {
	for i := range w.lanes {
		w.lanes[i].tasks = slices.DeleteFunc(w.lanes[i].tasks, func(t *task) bool {
			if !chosen(t) {
				return false
			}
			others = append(others, t)
			w.waiting--
			w.owed -= t.cores * t.work()
			return true
		})
	}
	return others
}

// takeAll empties the queue, and returns it with others, in order.
func (w *worker) takeAll(others []*task) []*task {
	return inOrder(w.withdraw(others, func(*task) bool { return true }))
}

func inOrder(tasks []*task) []*task {
	slices.SortFunc(tasks, func(a, b *task) int { return a.turn - b.turn })
	return tasks
}

// carryWorker keeps the tasks' progress while their VM changes host.
func (e *engine) carryWorker(v *vm, changeHost func()) {
	w := v.worker
	if w == nil || !w.open {
		changeHost()
		return
	}
	e.sync(w)
	changeHost()
	w.synced = e.now - v.stay.host.lag
	e.retime(w)
}
