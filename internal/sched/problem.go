package sched

import (
	"cmp"
	"math"
	"slices"
)

var never = math.Inf(1)

// problem is a batch as the schedulers see it: only the tasks that can run, in
// order of arrival, with all times counted from now.
type problem struct {
	tasks []task
	free  []float64 // for each machine
	watts []float64
	tries int // 1 for a new batch
}

type task struct {
	runtimes          []float64
	length            float64 // the mean run time on the machines that can run it
	arrival, deadline float64
	index             int // in the batch
}

func newProblem(batch Batch) *problem {
	machines := len(batch.Machines)
	p := &problem{tasks: make([]task, 0, len(batch.Tasks)), free: make([]float64, machines), watts: make([]float64, machines), tries: 1}
	for m, machine := range batch.Machines {
		p.free[m], p.watts[m] = max(0, machine.Free-batch.Now), machine.Watts
	}
	for index, given := range batch.Tasks {
		runtimes, total, able := given.Runtimes[:machines], 0.0, 0
		for _, runtime := range runtimes {
			if runtime < never {
				total += runtime
				able++
			}
		}
		if able > 0 {
			deadline := cmp.Or(given.Deadline, never) - batch.Now
			p.tasks = append(p.tasks, task{runtimes, total / float64(able), given.Arrival - batch.Now, deadline, index})
		}
	}
	slices.SortStableFunc(p.tasks, func(a, b task) int { return cmp.Compare(a.arrival, b.arrival) })
	return p
}

// restore turns a schedule of the problem into one of the batch.
func (p *problem) restore(found Schedule, tasks int) Schedule {
	whole := Schedule{Machine: slices.Repeat([]int{Nowhere}, tasks), Order: make([]int, 0, tasks)}
	for _, t := range found.Order {
		whole.Machine[p.tasks[t].index] = found.Machine[t]
		whole.Order = append(whole.Order, p.tasks[t].index)
	}
	for index, machine := range whole.Machine {
		if machine == Nowhere {
			whole.Order = append(whole.Order, index)
		}
	}
	return whole
}

func (p *problem) byArrival() []int { return upTo(len(p.tasks)) }

func (p *problem) shortestFirst() []int {
	return sortBy(p.byArrival(), func(t int) float64 { return p.tasks[t].length })
}

func (p *problem) longestFirst() []int {
	return sortBy(p.byArrival(), func(t int) float64 { return -p.tasks[t].length })
}

// slowness is each machine's mean run time relative to the length of the tasks.
func (p *problem) slowness() []float64 {
	slowness, lengths := make([]float64, len(p.free)), make([]float64, len(p.free))
	for _, task := range p.tasks {
		for m, runtime := range task.runtimes {
			if runtime < never {
				slowness[m] += runtime
				lengths[m] += task.length
			}
		}
	}
	for m := range slowness {
		if slowness[m] /= lengths[m]; lengths[m] == 0 {
			slowness[m] = 1 // the batch says nothing about this machine
		}
	}
	return slowness
}

// byStart merges the machines' queues, as they lie in a schedule, into the order in which their tasks start.
func (p *problem) byStart(schedule Schedule) Schedule {
	free, starts := slices.Clone(p.free), make([]float64, len(p.tasks))
	for _, t := range schedule.Order {
		m := schedule.Machine[t]
		starts[t] = free[m]
		free[m] += p.tasks[t].runtimes[m]
	}
	slices.SortStableFunc(schedule.Order, func(a, b int) int { return cmp.Compare(starts[a], starts[b]) })
	return schedule
}

// quickestFirst runs each machine's tasks from the shortest up, which gives a mapping its least flow time.
func (p *problem) quickestFirst(machine []int) Schedule {
	return Schedule{machine, sortBy(p.byArrival(), func(t int) float64 { return p.tasks[t].runtimes[machine[t]] })}
}

func upTo(count int) []int {
	indexes := make([]int, count)
	for i := range indexes {
		indexes[i] = i
	}
	return indexes
}

// sortBy sorts indexes by a key, and equal keys by index.
func sortBy(indexes []int, key func(int) float64) []int {
	slices.SortFunc(indexes, func(a, b int) int { return cmp.Or(cmp.Compare(key(a), key(b)), a-b) })
	return indexes
}
