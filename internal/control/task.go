package control

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/snugvm/snug/internal/cluster"
)

const (
	// orderRetry is how long an order may go unanswered before it is sent again.
	orderRetry = 3 * time.Second
	// maxHistory bounds a task's history; past it the middle is dropped.
	maxHistory = 100
)

// TaskRecord is what is kept of a task: what its user sees, and the controller's own notes.
type TaskRecord struct {
	cluster.Task
	// Stopping is why it is being stopped.
	Stopping cluster.Outcome `json:"stopping,omitempty"`
	// Kills counts the attempts that ran out of memory, the last of them with KilledAt bytes.
	Kills    int     `json:"kills,omitempty"`
	KilledAt float64 `json:"killed_at,omitempty"`
	Losses   int     `json:"losses,omitempty"`
	// RetryMemoryBytes is from the prediction that sized its latest attempt.
	RetryMemoryBytes []float64       `json:"retry_memory_bytes,omitempty"`
	Resume           cluster.Attempt `json:"resume,omitzero"`
	// DiskOn is the one host that has the disk to resume from, unless that is shared.
	DiskOn      string `json:"disk_on,omitempty"`
	Warned      bool   `json:"warned,omitempty"` // of the end of its lease
	SharedDisk  bool   `json:"shared_disk,omitempty"`
	SelfHealing bool   `json:"self_healing,omitempty"`
}

type task struct {
	TaskRecord
	lane    *lane
	vm      *vm // while it is placed
	sizing  sizing
	ordered time.Time // when its start or stop was last sent
	// frontSince is when it became its user's next task.
	frontSince time.Time
	// objection is the simulator's, to the last host that it was tried on.
	objection string
	// preferred is the host that the operator's scheduler chose for it.
	preferred *host
	unsaved   bool
}

func (c *Control) addTask(record TaskRecord) *task {
	t := &task{TaskRecord: record}
	c.queue.enrol(t, &c.settings)
	return t
}

// current returns the task whose attempt this is, if the attempt is still placed.
func (c *Control) current(attempt cluster.Attempt) *task {
	if t := c.queue.tasks[attempt.Task]; t != nil && t.vm != nil && t.Attempt() == attempt {
		return t
	}
	return nil
}

func (c *Control) placedTasks() []*task {
	var placed []*task
	for i := 0; i < len(c.hosts) && len(c.queue.tasks) > 0; i++ {
		for _, v := range c.hosts[i].vms {
			if v.task != nil {
				placed = append(placed, v.task)
			}
		}
	}
	return placed
}

// record sets a task's state and adds that to its history.
func (b *books) record(t *task, state cluster.TaskState, reason string) {
	// A reason may quote the user, and ends up on an operator's terminal.
	reason = strings.Join(strings.FieldsFunc(reason, unicode.IsControl), " ")
	t.State, t.Reason = state, reason
	history := slices.Clip(t.History)
	if len(history) >= maxHistory {
		history = slices.Concat(history[:maxHistory/2], history[maxHistory/2+1:])
	}
	t.History = append(history, cluster.Transition{At: b.now, State: state, Attempt: t.Attempts, Host: t.Host, Reason: reason})
	b.saveTask(t)
}

// note records something about a task, once.
func (b *books) note(t *task, reason string) {
	if t.Reason != reason {
		b.record(t, t.State, reason)
	}
}

// book takes room on h for the task's latest attempt.
func (c *Control) book(t *task, h *host) {
	attempt := t.Attempt()
	t.vm = c.addVM(cluster.VM{
		Name: attempt.String(), Attempt: attempt, Kind: t.KindOrDefault(), Requires: t.Requires,
		Demand: demandOn(h, t.Allocated),
		Pinned: true, PinnedBecause: "its host has not reported it yet",
	}, h)
	t.vm.task = t
	t.lane.charge(t.vm.Demand, 1)
}

func (c *Control) unbook(t *task) {
	t.lane.charge(t.vm.Demand, -1)
	c.removeVM(t.vm)
	t.vm = nil
	c.queue.due = true
}

// demandOn returns the room that a spec takes on h, which books only the dimensions that it has.
func demandOn(h *host, spec cluster.Spec) cluster.Resources {
	demand := spec.Demand()
	for dimension := range demand {
		if _, has := h.Capacity[dimension]; !has {
			delete(demand, dimension)
		}
	}
	return demand
}

// launch starts a waiting task's next attempt.
func (c *Control) launch(t *task, h *host, spec cluster.Spec) {
	c.queue.remove(t)
	prediction := &t.sizing.prediction
	t.Attempts++
	t.Host, t.Allocated, t.RetryMemoryBytes = h.Name, spec, prediction.RetryMemoryBytes
	if t.Attempts == 1 {
		t.Spec, t.Model, t.ModelRuns = spec, prediction.Model, prediction.Runs
	}
	c.book(t, h)
	c.record(t, cluster.TaskStarting, fmt.Sprintf("sized at %s by %s", describeSpec(spec), describeModel(prediction)))
	t.sizing, t.ordered = sizing{}, time.Time{}
	c.repeatOrder(t)
}

// repeatOrder sends the order that the task's state calls for, unless it was sent just now.
func (c *Control) repeatOrder(t *task) {
	if t.vm == nil || !t.vm.host.reported || c.now.Sub(t.ordered) < orderRetry {
		return
	}
	switch t.State {
	case cluster.TaskStarting:
		c.order(cluster.Start{Attempt: t.Attempt(), Host: t.Host, User: t.User, Request: t.Request, Spec: t.Allocated, Resume: t.Resume})
	case cluster.TaskStopping:
		c.order(cluster.Stop{Attempt: t.Attempt(), Host: t.Host, Outcome: t.Stopping})
	default:
		return
	}
	t.ordered = c.now
}

func (c *Control) started(t *task) {
	if t.State == cluster.TaskStarting {
		t.StartedAt = c.now
		c.record(t, cluster.TaskRunning, "")
		c.startClock(t)
	}
}

// stop asks a task's host to end it.
func (c *Control) stop(t *task, why cluster.Outcome, reason string) {
	t.Stopping, t.ordered = why, time.Time{}
	c.record(t, cluster.TaskStopping, reason)
	c.repeatOrder(t)
}

func (c *Control) exited(exit *cluster.Exit) {
	h := c.hostNamed[exit.Host.Name]
	if h == nil {
		return
	}
	if v := c.vmNamed[exit.Attempt.String()]; v == nil && exit.Outcome != cluster.OutcomeLost {
		c.readopt(h, exit.Attempt)
	} else if v != nil && v.task == nil && v.host == h {
		c.removeVM(v)
	}
	h.exited = append(h.exited, exit.Attempt)
	c.release(h, exit.Attempt)
	t := c.current(exit.Attempt)
	if t == nil || !t.vm.mayBeOn(h) {
		return
	}
	if v := t.vm; exit.Outcome == cluster.OutcomeLost && v.host == h && (v.target != nil || v.alsoOn != nil) {
		// It has left this host, which is not the same as having ended.
		c.missed(v)
		return
	}
	t.Used, t.Status = exit.Used, exit.Status
	if !exit.StartedAt.IsZero() {
		t.StartedAt = exit.StartedAt
	}
	t.lane.image.runs++
	c.unbook(t)
	if exit.SeenOff && t.Kind == cluster.KindKVM && c.resume(t, h, h.Name+" may have restarted") {
		return
	}
	c.settle(t, exit.Outcome, exit.Detail)
}

func (v *vm) mayBeOn(h *host) bool { return h == v.host || h == v.target || h == v.alsoOn }

// settle decides what becomes of a task whose attempt has ended.
func (c *Control) settle(t *task, outcome cluster.Outcome, detail string) {
	// What snug asked for prevails, unless the task finished first.
	if t.Stopping != "" && outcome != cluster.OutcomeSucceeded && outcome != cluster.OutcomeFailed {
		outcome, detail = t.Stopping, t.Reason
	}
	if outcome == cluster.OutcomeLost && t.Stopping == "" {
		t.Losses++
	}
	t.Stopping, t.Resume, t.DiskOn = "", cluster.Attempt{}, ""
	switch outcome {
	case cluster.OutcomeSucceeded:
		c.finish(t, cluster.TaskSucceeded, "")
	case cluster.OutcomeCancelled:
		c.finish(t, cluster.TaskCancelled, detail)
	case cluster.OutcomeExpired:
		c.finish(t, cluster.TaskExpired, "its lease ended")
	case cluster.OutcomeOutOfMemory:
		c.retryLarger(t)
	case cluster.OutcomeLost:
		c.retry(t, t.Losses <= maxLosses, cmp.Or(detail, "it was lost"))
	default:
		c.finish(t, cluster.TaskFailed, cmp.Or(detail, fmt.Sprintf("it exited with status %d", t.Status)))
	}
}

func (c *Control) retry(t *task, triesLeft bool, reason string) {
	switch {
	case !t.MayRepeat():
		c.finish(t, cluster.TaskFailed, reason+", and it is not repeatable")
	case !triesLeft:
		c.finish(t, cluster.TaskFailed, fmt.Sprintf("%s, after %d attempts", reason, t.Attempts))
	default:
		t.LeaseEndsAt, t.Warned = time.Time{}, false
		c.requeue(t, reason)
	}
}

func (c *Control) requeue(t *task, reason string) {
	c.record(t, cluster.TaskWaiting, reason)
	t.Host, t.Connect = "", ""
	c.queue.add(t)
}

func (c *Control) finish(t *task, state cluster.TaskState, reason string) {
	t.FinishedAt, t.Connect = c.now, ""
	c.record(t, state, reason)
	c.queue.withdraw(t)
}

func describeSpec(spec cluster.Spec) string {
	return fmt.Sprintf("%s cpu and %s", cluster.FormatAmount(cluster.CPU, spec.CPU), cluster.FormatAmount(cluster.Memory, spec.MemoryBytes))
}

func describeModel(prediction *cluster.Prediction) string {
	if prediction.Model == cluster.ModelRequest {
		return "its request"
	}
	return fmt.Sprintf("the %s model, from %d runs", prediction.Model, prediction.Runs)
}
