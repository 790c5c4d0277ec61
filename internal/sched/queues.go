package sched

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/snugvm/snug/internal/search"
)

// queues searches under any weights, over both the machine of each task and its place in the queue there.
type queues struct {
	*goal
	machine []int
	queue   [][]int
	tallies []tally
	latest  [3]int // the machines that finish last; a move changes two at most
	scratch []int
	best    Schedule
}

// tally is when a queue ends, and its share of the score, makespan aside.
type tally struct{ finish, charges float64 }

// requeue is an exchange with the place that each task takes in its new queue.
type requeue struct {
	exchange
	place, otherPlace int
}

// byRuntime is the place before the first longer task, which is best unless deadlines count.
const byRuntime = -1

func newQueues(g *goal, start Schedule) *queues {
	q := &queues{goal: g, machine: slices.Clone(start.Machine), queue: make([][]int, len(g.free)), tallies: make([]tally, len(g.free))}
	if g.rate.Deadlines == 0 {
		start = g.quickestFirst(start.Machine)
	}
	for _, t := range start.Order {
		q.queue[q.machine[t]] = append(q.queue[q.machine[t]], t)
	}
	for m, queue := range q.queue {
		q.tallies[m] = q.tally(m, queue)
	}
	q.rank()
	return q
}

// improve spends the effort of so many steps of a balance, whose moves need not walk a queue.
func (q *queues) improve(ctx context.Context, method search.Method, steps int, seed uint64) Schedule {
	tasks := len(q.tasks)
	steps = 1 + steps/(3+tasks/len(q.free)/3)
	total := q.rate.Makespan*q.tallies[q.latest[0]].finish + q.rate.Deadlines*float64(tasks)
	for _, tally := range q.tallies {
		total += tally.charges
	}
	perTask := total / float64(tasks)
	search.Run(ctx, q, search.Options{
		Method: method, Steps: steps, Seed: seed,
		History: 1 + steps/(40*tasks), Sample: min(4*tasks, 1+steps/tasks), Tenure: min(7, 1+tasks/8),
		Hot: perTask / 10, Cold: perTask / 500,
	})
	return q.best
}

func (q *queues) tally(m int, queue []int) tally {
	if len(queue) == 0 {
		return tally{}
	}
	sum := tally{finish: q.free[m]}
	for _, t := range queue {
		sum.finish += q.tasks[t].runtimes[m]
		sum.charges += q.charge(t, m, sum.finish)
	}
	// A slight pull on every machine's finish gives a slope where the makespan is flat.
	const pull = 0.2
	sum.charges += pull * q.rate.Makespan * (sum.finish*sum.finish - q.free[m]*q.free[m]) / (q.reference * float64(len(q.free)))
	return sum
}

func (q *queues) rank() {
	q.latest = [3]int{Nowhere, Nowhere, Nowhere}
	for m := range q.tallies {
		q.challenge(m)
	}
}

// challenge puts a machine that is not among the latest there, if it finishes later than one of them.
func (q *queues) challenge(m int) {
	for i, rival := range q.latest {
		if rival == Nowhere || q.tallies[m].finish > q.tallies[rival].finish {
			q.latest[i], m = m, rival
		}
		if m == Nowhere {
			return
		}
	}
}

// edited returns a machine's queue with one task out and another in; either may be alone.
// It is valid until the next call.
func (q *queues) edited(m, out, in, place int) []int {
	queue := append(q.scratch[:0], q.queue[m]...)
	if out != alone {
		at := slices.Index(queue, out)
		queue = slices.Delete(queue, at, at+1)
	}
	if in != alone {
		if place == byRuntime {
			for place = 0; place < len(queue) && q.tasks[queue[place]].runtimes[m] <= q.tasks[in].runtimes[m]; {
				place++
			}
		}
		queue = slices.Insert(queue, min(place, len(queue)), in)
	}
	q.scratch = queue
	return queue
}

func (q *queues) Propose(random *rand.Rand) (requeue, float64) {
	t, to := random.IntN(len(q.tasks)), random.IntN(len(q.free))
	from, move := q.machine[t], requeue{exchange{t, to, alone}, byRuntime, byRuntime}
	if q.rate.Deadlines > 0 && (from == to || random.IntN(4) > 0) {
		move.place, move.otherPlace = random.IntN(len(q.queue[to])+1), slices.Index(q.queue[from], t)
	}
	if there := q.queue[to]; from != to && len(there) > 0 && random.IntN(2) == 0 {
		at := random.IntN(len(there))
		if move.other = there[at]; move.place != byRuntime {
			move.place = at
		}
	}
	if !(q.tasks[t].runtimes[to] < never) || from == to && move.place == byRuntime ||
		move.other != alone && !(q.tasks[move.other].runtimes[from] < never) {
		return move, never
	}
	delta, makespan := 0.0, 0.0
	for _, m := range q.latest {
		if m != Nowhere && m != from && m != to {
			makespan = max(makespan, q.tallies[m].finish)
		}
	}
	q.eachEdit(move, func(m int, queue []int) {
		after := q.tally(m, queue)
		delta, makespan = delta+after.charges-q.tallies[m].charges, max(makespan, after.finish)
	})
	return move, delta + q.rate.Makespan*(makespan-q.tallies[q.latest[0]].finish)
}

// eachEdit visits the queues that a move changes, as they would be after it.
func (q *queues) eachEdit(move requeue, visit func(m int, queue []int)) {
	from, to := q.machine[move.task], move.machine
	if from == to {
		visit(to, q.edited(to, move.task, move.task, move.place))
		return
	}
	visit(from, q.edited(from, move.task, move.other, move.otherPlace))
	visit(to, q.edited(to, move.other, move.task, move.place))
}

func (q *queues) Apply(move requeue) {
	from, to := q.machine[move.task], move.machine
	q.eachEdit(move, func(m int, queue []int) {
		q.queue[m], q.tallies[m] = append(q.queue[m][:0], queue...), q.tally(m, queue)
	})
	if move.other != alone {
		q.machine[move.other] = from
	}
	q.machine[move.task] = to
	if slices.Contains(q.latest[:], from) || slices.Contains(q.latest[:], to) {
		q.rank()
	} else if q.challenge(from); to != from {
		q.challenge(to)
	}
}

func (q *queues) Touches(move requeue) (int, int) { return move.touches() }

func (q *queues) KeepBest() {
	q.best = Schedule{append(q.best.Machine[:0], q.machine...), q.best.Order[:0]}
	for _, queue := range q.queue {
		q.best.Order = append(q.best.Order, queue...)
	}
}
