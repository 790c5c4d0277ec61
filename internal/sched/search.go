package sched

import (
	"cmp"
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
	makespanAlone := options.Weights.makespanAlone()
	if makespanAlone && options.Construction == "" {
		// Most small batches end here: they cannot end sooner than their slowest task would on its own.
		if quick := p.list(p.longestFirst(), (*draft).firstToFinish); p.makespan(quick.Machine) <= p.slowestAlone() {
			return p.byStart(p.quickestFirst(quick.Machine))
		}
	}
	g := newGoal(p, options.Weights)
	start := g.construct(options.Construction)
	switch {
	case options.Improvement == noImprovement || len(p.tasks) == 1 && options.Construction == "":
		return p.byStart(start)
	case options.Improvement == "" && makespanAlone:
		prices := p.price(ctx, p.makespan(start.Machine), s.steps(p))
		return s.improve(g, start, func(steps int, seed uint64) Schedule {
			return p.quickestFirst(newBalance(p, prices, start.Machine).anneal(ctx, steps, seed))
		})
	}
	method := cmp.Or(search.Method(options.Improvement), search.Annealing)
	return s.improve(g, start, func(steps int, seed uint64) Schedule {
		return newQueues(g, start).improve(ctx, method, steps, seed)
	})
}

// improve takes the best of independent searches. Their number follows the effort and
// not the cores, so that a schedule is the same on every computer.
func (s *Scheduler) improve(g *goal, start Schedule, run func(steps int, seed uint64) Schedule) Schedule {
	const worthAThread = 50_000
	steps, seed := s.steps(g.problem), s.random.Uint64()
	second := start
	var running sync.WaitGroup
	if steps >= worthAThread {
		running.Go(func() { second = run(steps, seed+1) })
	}
	first := run(steps, seed)
	running.Wait()
	return g.byStart(g.best(first, second, start))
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
