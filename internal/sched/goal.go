package sched

import (
	"cmp"
	"fmt"
)

// Weights say how much each goal matters. They have no units: makespan, flow time
// and energy count relative to those of the mct schedule of the same batch, and
// deadlines as the share of tasks that finish late. All zero means makespan alone.
type Weights struct {
	Makespan, FlowTime, Deadlines, Energy float64
}

func (w Weights) check() error {
	for _, weight := range []float64{w.Makespan, w.FlowTime, w.Deadlines, w.Energy} {
		if !(weight >= 0 && weight < never) {
			return fmt.Errorf("a scheduler's weight must be a finite number, zero or more, but one is %v", weight)
		}
	}
	return nil
}

func (w Weights) makespanAlone() bool { return w == Weights{Makespan: w.Makespan} }

// goal scores the schedules of a problem. Lower is better.
type goal struct {
	*problem
	rate      Weights // score for a second of makespan or of flow, a late task, a joule
	reference float64 // mct's makespan
	clock     []float64
}

func newGoal(p *problem, weights Weights) *goal {
	g := &goal{problem: p, clock: make([]float64, len(p.free))}
	mct := p.list(p.byArrival(), (*draft).firstToFinish)
	measure := func(unit Weights) float64 {
		g.rate = unit
		return cmp.Or(g.score(mct), 1)
	}
	g.reference = measure(Weights{Makespan: 1})
	g.rate = Weights{
		Makespan:  weights.Makespan / g.reference,
		FlowTime:  weights.FlowTime / measure(Weights{FlowTime: 1}),
		Deadlines: weights.Deadlines / float64(len(p.tasks)),
		Energy:    weights.Energy / measure(Weights{Energy: 1}),
	}
	return g
}

// charge is what a task adds to the score, makespan aside, by finishing on a machine at a time.
func (g *goal) charge(t, m int, finish float64) float64 {
	task := &g.tasks[t]
	charge := g.rate.FlowTime*(finish-min(0, task.arrival)) + g.rate.Energy*g.watts[m]*task.runtimes[m]
	if finish > task.deadline {
		charge += g.rate.Deadlines
	}
	return charge
}

// score is not safe for concurrent use.
func (g *goal) score(schedule Schedule) float64 {
	copy(g.clock, g.free)
	makespan, charges := 0.0, 0.0
	for _, t := range schedule.Order {
		m := schedule.Machine[t]
		g.clock[m] += g.tasks[t].runtimes[m]
		makespan = max(makespan, g.clock[m])
		charges += g.charge(t, m, g.clock[m])
	}
	return g.rate.Makespan*makespan + charges
}

// best returns the first of the schedules with the lowest score.
func (g *goal) best(schedules ...Schedule) Schedule {
	best, lowest := schedules[0], never
	for _, schedule := range schedules {
		if score := g.score(schedule); score < lowest {
			best, lowest = schedule, score
		}
	}
	return best
}
