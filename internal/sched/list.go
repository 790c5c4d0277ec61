package sched

import "slices"

// draft is a schedule that grows a task at a time.
type draft struct {
	Schedule
	tasks []task
	free  []float64
}

func (p *problem) newDraft() *draft {
	tasks := len(p.tasks)
	return &draft{Schedule{slices.Repeat([]int{Nowhere}, tasks), make([]int, 0, tasks)}, p.tasks, slices.Clone(p.free)}
}

func (d *draft) finish(t, m int) float64 { return d.free[m] + d.tasks[t].runtimes[m] }

func (d *draft) add(t, m int) {
	d.Machine[t], d.free[m] = m, d.finish(t, m)
	d.Order = append(d.Order, t)
}

// list takes the tasks in order, and queues each on the machine that choose names.
func (p *problem) list(order []int, choose func(d *draft, t int) int) Schedule {
	d := p.newDraft()
	for _, t := range order {
		d.add(t, choose(d, t))
	}
	return d.Schedule
}

// least returns the first machine with the least key, of those that can run the task.
func (d *draft) least(t int, key func(m int) float64) int {
	chosen, lowest := Nowhere, never
	for m, runtime := range d.tasks[t].runtimes {
		if runtime < never {
			if value := key(m); value < lowest || chosen == Nowhere {
				chosen, lowest = m, value
			}
		}
	}
	return chosen
}

func (d *draft) firstFree(t int) int {
	return d.least(t, func(m int) float64 { return d.free[m] })
}

func (d *draft) firstToFinish(t int) int {
	return d.least(t, func(m int) float64 { return d.finish(t, m) })
}

func (s *Scheduler) nextInTurn(d *draft, t int) int {
	m := s.turn % len(d.free)
	for !(d.tasks[t].runtimes[m] < never) {
		m = (m + 1) % len(d.free)
	}
	s.turn = m + 1
	return m
}

// modifiedShortestFirst sends tasks shorter than the mean to the slower machines and
// longer ones to the faster, while no machine gets more than an even share of them.
func (p *problem) modifiedShortestFirst() Schedule {
	meanLength := 0.0
	for _, task := range p.tasks {
		meanLength += task.length / float64(len(p.tasks))
	}
	slowness := p.slowness()
	ranked := slices.Sorted(slices.Values(slowness))
	middle := (ranked[len(ranked)/2] + ranked[(len(ranked)-1)/2]) / 2
	share, counts := (len(p.tasks)+len(p.free)-1)/len(p.free), make([]int, len(p.free))
	return p.list(p.shortestFirst(), func(d *draft, t int) int {
		mismatch := func(m int) float64 {
			switch {
			case counts[m] >= share:
				return 2
			case (p.tasks[t].length-meanLength)*(slowness[m]-middle) > 0:
				return 1
			}
			return 0
		}
		slightest := mismatch(d.least(t, mismatch))
		chosen := d.least(t, func(m int) float64 {
			if mismatch(m) > slightest {
				return never
			}
			return d.finish(t, m)
		})
		counts[chosen]++
		return chosen
	})
}
