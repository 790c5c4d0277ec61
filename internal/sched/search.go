package sched

import (
	"context"
	"sync"

	"github.com/snugvm/snug/internal/search"
)

const (
	firstFit          = "first-fit"
	weakestFit        = "weakest-fit"
	cheapestInsertion = "cheapest-insertion"
)

// search constructs a schedule and improves it. The result is never worse than the construction.
func (s *Scheduler) search(ctx context.Context, p *problem) Schedule {
	options := s.options
	if options.Weights.makespanAlone() && options.Construction == "" {
		// Most small batches end here: they cannot end sooner than their slowest task would on its own.
		if quick := p.list(p.longestFirst(), (*draft).firstToFinish); p.makespan(quick.Machine) <= p.slowestAlone() {
			return p.byStart(p.quickestFirst(quick.Machine))
		}
	}
	g := newGoal(p, options.Weights)
	start := g.construct(options.Construction)
	if options.Improvement == noImprovement || len(p.tasks) == 1 && options.Construction == "" {
		return p.byStart(start)
	}
	return p.byStart(s.improve(ctx, g, start))
}

// improve takes the better of two searches, or makes one if the effort is not worth a
// thread. Neither depends on the cores, so a schedule is the same on every computer.
func (s *Scheduler) improve(ctx context.Context, g *goal, start Schedule) Schedule {
	const worthAThread = 50_000
	p, options := g.problem, s.options
	steps, seed := s.steps(p), s.random.Uint64()
	prices := sync.OnceValue(func() prices { return p.price(ctx, p.makespan(start.Machine), steps) })
	balanced := func(steps int, seed uint64) Schedule {
		return p.quickestFirst(newBalance(p, prices(), start.Machine).anneal(ctx, steps, seed))
	}
	attempt := func(second bool, seed uint64) Schedule {
		switch {
		case options.Improvement != "":
			return newQueues(g, start).improve(ctx, search.Method(options.Improvement), steps, seed)
		case options.Weights.makespanAlone():
			return balanced(steps, seed)
		case second && options.Weights.Makespan > 0:
			return newQueues(g, balanced(steps/2, seed)).improve(ctx, search.HillClimbing, steps/2, seed)
		}
		return newQueues(g, start).improve(ctx, search.Annealing, steps, seed)
	}
	other := start
	var running sync.WaitGroup
	if steps >= worthAThread {
		running.Go(func() { other = attempt(true, seed+1) })
	}
	own := attempt(false, seed)
	running.Wait()
	return g.best(own, other, start)
}

func (g *goal) construct(construction string) Schedule {
	switch construction {
	case firstFit:
		return g.fitInto(func(m int) float64 { return float64(m) })
	case weakestFit:
		slowness := g.slowness()
		return g.fitInto(func(m int) float64 { return -slowness[m] })
	case cheapestInsertion:
		return g.insertCheapest(g.shortestFirst())
	}
	byDeadline := sortBy(g.byArrival(), func(t int) float64 { return g.tasks[t].deadline })
	return g.best(
		g.minMin(),
		g.quickestFirst(g.list(g.longestFirst(), (*draft).firstToFinish).Machine),
		g.list(g.byArrival(), (*draft).firstToFinish),
		g.insertCheapest(g.shortestFirst()),
		g.insertCheapest(byDeadline),
	)
}

// fitInto gives each task to the machine of least rank that finishes it by its
// deadline and within mct's makespan, or else to the one that finishes it first.
func (g *goal) fitInto(rank func(m int) float64) Schedule {
	return g.list(g.byArrival(), func(d *draft, t int) int {
		rankIfFits := func(m int) float64 {
			if d.finish(t, m) > min(g.reference, g.tasks[t].deadline) {
				return never
			}
			return rank(m)
		}
		if m := d.least(t, rankIfFits); rankIfFits(m) < never {
			return m
		}
		return d.firstToFinish(t)
	})
}

// insertCheapest gives each task to the machine where it adds least to the score.
func (g *goal) insertCheapest(order []int) Schedule {
	const tieBreak = 1e-9 // for the sooner finish
	makespan := 0.0
	return g.list(order, func(d *draft, t int) int {
		chosen := d.least(t, func(m int) float64 {
			finish := d.finish(t, m)
			return g.rate.Makespan*max(0, finish-makespan) + g.charge(t, m, finish) + tieBreak*finish/g.reference
		})
		makespan = max(makespan, d.finish(t, chosen))
		return chosen
	})
}
