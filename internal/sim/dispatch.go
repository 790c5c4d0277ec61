package sim

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/snugvm/snug/internal/sched"
)

const (
	// maxCells bounds a batch's table of run times. A larger batch is scheduled in parts, in order of arrival.
	maxCells = 16 << 20
	// fewWorkers is how many VMs the scheduler is always shown in full.
	fewWorkers = 64
)

// scheduling is the engine's side of the scheduler.
type scheduling struct {
	scheduler *sched.Scheduler
	// unassigned tasks wait for the next batch, and stuck ones for a VM that can run them.
	unassigned, stuck []*task
	batchTimer        timer
	// upset means that a VM has failed, left or joined since the waiting tasks were
	// mapped. They are mapped again once that leaves a VM idle, and remapDue says so.
	upset, remapDue bool
	// nextInTurn is the worker to which round robin deals next.
	nextInTurn int
	// pools hold many workers by kind, the least busy first, so that a small batch need not see them all.
	pools []*queue[*worker]

	// These are reused from one batch to the next.
	shortlist []*worker
	offered   []offer
	batch     sched.Batch
	cells     []float64
}

// offer is so many of a worker's cores, which the scheduler sees as one machine.
type offer struct {
	worker *worker
	cores  float64
}

func (e *engine) prepareScheduling() (err error) {
	options := e.Scheduling.Options
	options.Seed = e.Seed
	e.batchTimer = timer{rank: rankObserve, fire: func() {}}
	e.scheduler, err = sched.New(options)
	// Workers of one kind differ in their hosts' watts.
	if len(e.workers) <= fewWorkers || options.Weights.Energy > 0 {
		return err
	}
	type kind struct {
		cores, speed float64
		sharing      Sharing
		spare        bool
	}
	pools := map[kind]*queue[*worker]{}
	for _, w := range e.workers {
		its := kind{w.cores, w.vm.life.Speed, w.vm.life.Sharing, w.vm.life.Spare}
		if pools[its] == nil {
			pools[its] = &queue[*worker]{}
			e.pools = append(e.pools, pools[its])
		}
		w.pool = pools[its]
	}
	return err
}

// available reports whether the scheduler may count on the worker. It does not know of a failure until that is detected.
func (w *worker) available() bool {
	return w.cores > 0 && (w.vm.state == running || w.vm.state == bound && !w.down)
}

// freeAt estimates when a worker will have so many cores free: now, or once its backlog is worked off.
func (e *engine) freeAt(w *worker, cores float64) float64 {
	from := e.now
	if w.opening != nil && !w.open {
		from = max(from, w.opening.at)
	}
	if w.waiting == 0 && w.asked+cores <= w.cores*(1+tolerance) {
		return from
	}
	worked := w.worked
	if w.open {
		worked += (e.now - w.vm.stay.host.lag - w.synced) * w.rate()
	}
	return from + max(w.owed-w.asked*worked, 0)/w.cores
}

// review puts a worker in its right place in its pool.
func (e *engine) review(w *worker) {
	switch {
	case w.pool == nil:
	case !w.available():
		w.pool.drop(w)
	default:
		if w.busyUntil = 0; w.waiting > 0 || w.asked >= w.cores {
			w.busyUntil = e.freeAt(w, w.cores)
		}
		w.pool.put(w)
	}
}

func (w *worker) before(other *worker) bool {
	switch {
	case w.busyUntil != other.busyUntil:
		return w.busyUntil < other.busyUntil
	case w.asked != other.asked:
		return w.asked < other.asked
	}
	return w.number < other.number
}

// dispatch hands the unassigned tasks to the scheduler, if it is time to.
func (e *engine) dispatch(ctx context.Context) error {
	if len(e.unassigned) == 0 && !e.remapDue {
		return nil
	}
	if every := float64(e.Scheduling.Every); every > 0 {
		if due := math.Ceil(e.now/every-tolerance) * every; due > e.now {
			e.set(&e.batchTimer, due)
			return nil
		}
	}
	if e.batch.Again = e.remapDue; e.remapDue {
		e.recallWaiting()
	}
	tasks := e.unassigned
	e.unassigned = nil
	if e.Scheduling.Name == sched.RoundRobin {
		e.deal(tasks)
		return nil
	}
	e.chooseWorkers(tasks)
	for part := range slices.Chunk(tasks, max(maxCells/max(len(e.shortlist), 1), 1)) {
		e.schedule(ctx, part)
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return nil
}

// deal is round robin, which needs no table of run times, and keeps its place as VMs come and go.
func (e *engine) deal(tasks []*task) {
	slices.SortStableFunc(tasks, func(a, b *task) int { return cmp.Compare(a.Arrives, b.Arrives) })
	for _, t := range tasks {
		w := e.firstWorker(e.nextInTurn, func(w *worker) bool { return w.available() && t.mayGoTo(w) })
		if w == nil {
			e.stuck = append(e.stuck, t)
			continue
		}
		e.nextInTurn = w.number + 1
		e.assign(t, w)
		e.fill(w)
	}
}

// recallWaiting takes back the tasks that the scheduler has placed and that have not started.
func (e *engine) recallWaiting() {
	e.upset, e.remapDue = false, false
	var recalled []*task
	for _, w := range e.workers {
		if w.available() && w.waiting > 0 {
			recalled = w.withdraw(recalled, func(t *task) bool { return t.VM == "" })
			e.review(w)
		}
	}
	e.unassigned = append(inOrder(recalled), e.unassigned...)
}

func (e *engine) chooseWorkers(tasks []*task) {
	e.shortlist = e.shortlist[:0]
	if e.pools == nil || slices.ContainsFunc(tasks, func(t *task) bool { return t.Runtimes != nil }) {
		for _, w := range e.workers {
			if w.available() {
				e.shortlist = append(e.shortlist, w)
			}
		}
		return
	}
	for _, pool := range e.pools {
		for range min(len(tasks), len(*pool)) {
			e.shortlist = append(e.shortlist, pool.take())
		}
	}
	for _, w := range e.shortlist {
		w.pool.put(w)
	}
}

// makeOffers describes the workers as machines that run one task at a time: one for each task of the given width that a worker has room for.
// Where that would make the table too large, a worker is shown as fewer machines that are so much faster.
func (e *engine) makeOffers(tasks int, width float64) {
	most := min(tasks, max(maxCells/tasks/max(len(e.shortlist), 1), 1))
	e.offered, e.batch.Machines = e.offered[:0], e.batch.Machines[:0]
	for _, w := range e.shortlist {
		room := min(max(int(w.cores/width), 1), tasks)
		shown := min(room, most)
		machine, cores := sched.Machine{}, min(width, w.cores)*float64(room)/float64(shown)
		if h := w.vm.last; h != nil && h.meters[cpu].capacity > 0 {
			machine.Watts = max(h.Power.Watts(1)-h.Power.Watts(0), 0) * cores / h.meters[cpu].capacity
		}
		for i := range shown {
			machine.Free = e.freeAt(w, float64(i+1)*cores)
			e.offered, e.batch.Machines = append(e.offered, offer{w, cores}), append(e.batch.Machines, machine)
		}
	}
}

func (e *engine) schedule(ctx context.Context, tasks []*task) {
	width := 0.0
	for _, t := range tasks {
		width = max(width, t.cores)
	}
	e.makeOffers(len(tasks), width)
	e.batch.Now, e.batch.Tasks = e.now, e.batch.Tasks[:0]
	e.cells = slices.Grow(e.cells[:0], len(tasks)*len(e.offered))
	for _, t := range tasks {
		first := len(e.cells)
		for _, o := range e.offered {
			e.cells = append(e.cells, t.secondsIfSent(o.worker)*(1-t.saved)*t.cores/o.cores)
		}
		e.batch.Tasks = append(e.batch.Tasks, sched.Task{Runtimes: e.cells[first:], Arrival: float64(t.Arrives), Deadline: float64(t.Deadline)})
	}
	schedule := e.scheduler.Schedule(ctx, e.batch)
	for _, i := range schedule.Order {
		if machine := schedule.Machine[i]; machine == sched.Nowhere {
			e.stuck = append(e.stuck, tasks[i])
		} else {
			e.assign(tasks[i], e.offered[machine].worker)
			e.fill(e.offered[machine].worker)
		}
	}
}
