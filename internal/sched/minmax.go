package sched

import (
	"context"
	"slices"
)

// minMin always queues the task that can finish soonest. That is the shortest
// task left of some machine, so sorting once for each machine is all it takes.
func (p *problem) minMin() Schedule {
	d, tasks := p.newDraft(), len(p.tasks)
	all, column := make([]int, tasks*len(p.free)), make([]float64, tasks)
	order := p.byArrival()
	waiting := make([][]int, len(p.free))
	for m := range waiting {
		for t := range column {
			column[t] = p.tasks[t].runtimes[m]
		}
		// Machines that differ only in speed have one order, and sorting what is sorted is quick.
		waiting[m] = append(all[m*tasks:][:0], sortBy(order, func(t int) float64 { return column[t] })...)
	}
	for range tasks {
		machine, soonest := Nowhere, never
		for m := range waiting {
			for d.Machine[waiting[m][0]] != Nowhere {
				waiting[m] = waiting[m][1:]
			}
			if finish := d.finish(waiting[m][0], m); finish < soonest || machine == Nowhere {
				machine, soonest = m, finish
			}
		}
		d.add(waiting[machine][0], machine)
	}
	return d.Schedule
}

// maxMin always queues the task whose soonest finish is the latest. A task's finish on
// any one machine bounds its soonest, so most are ruled out without a look at the others.
func (p *problem) maxMin(ctx context.Context) Schedule {
	d, waiting := p.newDraft(), p.longestFirst()
	longestFrom := p.longestFrom(waiting)
	lastBest := make([]int, len(p.tasks))
	for len(waiting) > 0 && ctx.Err() == nil {
		place, machine, latest := 0, 0, -never
		for i, t := range waiting {
			if d.free[machine]+longestFrom[t][machine] <= latest {
				break
			}
			if d.finish(t, machine) <= latest || d.finish(t, lastBest[t]) <= latest {
				continue
			}
			lastBest[t] = d.firstToFinish(t)
			if finish := d.finish(t, lastBest[t]); finish > latest {
				place, machine, latest = i, lastBest[t], finish
			}
		}
		d.add(waiting[place], machine)
		copy(waiting[1:], waiting[:place])
		waiting = waiting[1:]
	}
	for _, t := range waiting {
		d.add(t, d.firstToFinish(t))
	}
	return d.Schedule
}

// longestFrom gives, for each task and machine, the longest run time of that task and those after it in order.
func (p *problem) longestFrom(order []int) [][]float64 {
	table, longest := make([][]float64, len(p.tasks)), make([]float64, len(p.free))
	for _, t := range slices.Backward(order) {
		for m, runtime := range p.tasks[t].runtimes {
			longest[m] = max(longest[m], runtime)
		}
		table[t] = slices.Clone(longest)
	}
	return table
}
