package sched

import (
	"context"
	"math"
	"slices"
)

// makespan is when the last task of a mapping finishes.
func (p *problem) makespan(machine []int) float64 {
	clock, makespan := slices.Clone(p.free), 0.0
	for t, m := range machine {
		clock[m] += p.tasks[t].runtimes[m]
		makespan = max(makespan, clock[m])
	}
	return makespan
}

// slowestAlone bounds the makespan by the task that finishes last with all machines to itself.
func (p *problem) slowestAlone() float64 {
	d, bound := draft{tasks: p.tasks, free: p.free}, 0.0
	for t := range p.tasks {
		bound = max(bound, d.finish(t, d.firstToFinish(t)))
	}
	return bound
}

// prices value a second of each machine, so that if every task went where it is cheapest,
// the machines would finish together. They are the duals of the linear relaxation.
type prices struct {
	perSecond []float64
	bound     float64 // on the makespan
	meanCost  float64 // of a task where it is cheapest
}

// price raises the price of the machines that would finish late and lowers the others', by ever smaller amounts.
func (p *problem) price(ctx context.Context, makespan float64, steps int) prices {
	machines := len(p.free)
	rounds := min(600, 1+2*steps/(len(p.tasks)*machines))
	perSecond, work := p.slowness(), make([]float64, machines)
	for m, slowness := range perSecond {
		perSecond[m] = 1 / max(slowness, 1e-6)
	}
	soonestFree := sortBy(upTo(machines), func(m int) float64 { return p.free[m] })
	best := prices{bound: -1}
	for round := 0; round == 0 || round < rounds && ctx.Err() == nil; round++ {
		clear(work)
		total := 0.0
		for t := range p.tasks {
			m, cost := p.cheapest(t, perSecond, makespan)
			work[m] += p.tasks[t].runtimes[m]
			total += cost
		}
		level := p.level(soonestFree, perSecond, total)
		if level > best.bound {
			best = prices{append(best.perSecond[:0], perSecond...), level, total / float64(len(p.tasks))}
		}
		pace := 0.3 * math.Pow(0.005, float64(round)/float64(rounds))
		for m := range perSecond {
			perSecond[m] *= 1 + pace*min(1, (work[m]-max(0, level-p.free[m]))/makespan)
		}
	}
	best.bound = max(best.bound, p.slowestAlone())
	return best
}

// cheapest is where a task costs least, of the machines that could finish it within the makespan.
func (p *problem) cheapest(t int, perSecond []float64, makespan float64) (machine int, cost float64) {
	cost = never
	for m, runtime := range p.tasks[t].runtimes {
		if here := runtime * perSecond[m]; here < cost && p.free[m]+runtime <= makespan {
			machine, cost = m, here
		}
	}
	return machine, cost
}

// level is the time by which the machines have had free seconds worth the total.
func (p *problem) level(soonestFree []int, perSecond []float64, total float64) float64 {
	level, rate := never, 0.0
	for _, m := range soonestFree {
		if p.free[m] >= level {
			break
		}
		rate += perSecond[m]
		total += perSecond[m] * p.free[m]
		level = total / rate
	}
	return level
}
