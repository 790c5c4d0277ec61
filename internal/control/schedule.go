package control

import (
	"cmp"
	"context"
	"iter"
	"math"
	"slices"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/sched"
)

const (
	// The scheduler runs inside the loop, so it sees only the hosts that are free soonest, and searches briefly.
	scheduledHosts = 64
	scheduleSteps  = 20_000
)

// newScheduler returns the operator's scheduler, or nil for the default order.
func newScheduler(settings *Settings) (*sched.Scheduler, error) {
	if settings.Scheduler == "" {
		return nil, nil
	}
	return sched.New(sched.Options{Name: settings.Scheduler, Seed: settings.Seed, Steps: scheduleSteps})
}

// schedule lets the operator's scheduler reorder the line within each priority, and choose hosts.
func (c *Control) schedule(line []*task) []*task {
	if c.scheduler == nil {
		return line
	}
	hosts, machines := c.machines()
	var scheduled []*task
	for tasks := range byPriority(line) {
		batch := sched.Batch{Machines: machines}
		for _, t := range tasks {
			batch.Tasks = append(batch.Tasks, c.schedulable(t, hosts))
		}
		plan := c.scheduler.Schedule(context.Background(), batch)
		for _, i := range plan.Order {
			if tasks[i].preferred = nil; plan.Machine[i] != sched.Nowhere {
				tasks[i].preferred = hosts[plan.Machine[i]]
			}
			scheduled = append(scheduled, tasks[i])
		}
	}
	return scheduled
}

// machines describes hosts to a scheduler, with now as time 0. A host is free once its cores have worked off its tasks.
func (c *Control) machines() ([]*host, []sched.Machine) {
	hosts := slices.DeleteFunc(slices.Clone(c.hosts), func(h *host) bool { return !h.open() || h.Capacity[cluster.CPU] == 0 })
	free := make(map[*host]float64, len(hosts))
	for _, h := range hosts {
		for _, v := range h.vms {
			if v.task != nil {
				free[h] += v.task.timeLeft(c.now).Seconds() * v.Demand[cluster.CPU] / h.Capacity[cluster.CPU]
			}
		}
	}
	slices.SortStableFunc(hosts, func(a, b *host) int { return cmp.Compare(free[a], free[b]) })
	hosts = hosts[:min(len(hosts), scheduledHosts)]
	machines := make([]sched.Machine, len(hosts))
	for i, h := range hosts {
		machines[i] = sched.Machine{Free: free[h], Watts: h.Power.Watts(1)}
	}
	return hosts, machines
}

func (c *Control) schedulable(t *task, hosts []*host) sched.Task {
	described := sched.Task{Arrival: t.SubmittedAt.Sub(c.now).Seconds(), Runtimes: make([]float64, len(hosts))}
	if t.Deadline > 0 {
		described.Deadline = max(described.Arrival+float64(t.Deadline), math.SmallestNonzeroFloat64)
	}
	empty := make([]float64, len(c.dimensions))
	for i, h := range hosts {
		described.Runtimes[i] = math.Inf(1)
		if o, ok := c.offerOn(h, t); ok && t.lane.reach.includes(h) && fits(c.roomOf(h).ceiling, empty, o.demand) {
			described.Runtimes[i] = cmp.Or(float64(o.spec.Runtime), 1)
		}
	}
	return described
}

// byPriority splits a line wherever the priority changes.
func byPriority(line []*task) iter.Seq[[]*task] {
	return func(yield func([]*task) bool) {
		for start, end := 0, 1; start < len(line); end++ {
			if end < len(line) && line[end].Priority == line[start].Priority {
				continue
			}
			if !yield(line[start:end]) {
				return
			}
			start = end
		}
	}
}
