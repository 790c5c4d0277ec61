package control

import (
	"cmp"
	"math"
	"slices"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/knapsack"
	"github.com/snugvm/snug/internal/sim"
)

// dispatch runs rounds while tasks may be able to start. A task is sized only when its turn is near.
func (c *Control) dispatch() {
	for c.queue.due && !c.queue.held && c.queue.waiting > 0 && c.now.Sub(c.queue.asked) > agentPatience {
		c.queue.due = false
		if line := c.lineUp(); !c.askSizes(line) {
			c.round(line)
		}
	}
}

// round starts the line's tasks in order. The first of each reach that does not fit has
// room reserved for it, and those behind it start only where they will not delay it.
func (c *Control) round(line []*task) {
	waiting := c.queue.waiting
	line = c.schedule(slices.DeleteFunc(line, func(t *task) bool { return !t.sizing.ready() }))
	previous := c.liftReservations()
	hosts := c.hostsWithRoom(c.hosts, line)
	var behind []*task
	for line = c.startInOrder(hosts, line); len(line) > 0; line = c.startInOrder(hosts, line) {
		head, rest := line[0], line[1:]
		if line = rest; !c.reserve(head, previous[head]) {
			continue
		}
		line = nil
		for _, t := range rest {
			if t.lane.reach == head.lane.reach {
				behind = append(behind, t)
			} else {
				line = append(line, t)
			}
		}
	}
	for tasks := range byPriority(behind) {
		c.start(c.pack(hosts, tasks))
	}
	// Tasks that start make way in the line for others.
	c.queue.due = c.queue.due || c.queue.waiting < waiting
}

// startInOrder starts the longest front of the line that fits together, and returns the rest.
func (c *Control) startInOrder(hosts []*host, line []*task) []*task {
	for size := len(line); size > 0; size = min(size, len(line)) {
		loads := c.pack(hosts, line[:size])
		if packed := countOffers(loads); packed < size {
			if size == 1 {
				break
			}
			size = max(min(packed, size/2), 1)
			continue
		}
		c.start(loads)
		line = line[size:]
	}
	return line
}

// load is the tasks that are to start on one host.
type load struct {
	host   *host
	offers []offer
}

func countOffers(loads []load) (count int) {
	for _, l := range loads {
		count += len(l.offers)
	}
	return count
}

// pack fills hosts with as many of the tasks as it can, fullest host first so that few are in use.
func (c *Control) pack(hosts []*host, tasks []*task) (loads []load) {
	tasks = slices.Clone(tasks)
	loaded := func(h *host, candidates []*task) bool {
		chosen := c.fill(h, candidates)
		if len(chosen) == 0 || c.try(h, chosen) != "" {
			return false
		}
		loads = append(loads, load{h, chosen})
		for _, o := range chosen {
			tasks = without(tasks, o.task)
		}
		return true
	}
	hosts = c.hostsWithRoom(hosts, tasks)
	if c.scheduler != nil {
		// Tasks go where the scheduler wants them if there is room, and otherwise anywhere.
		hosts = slices.DeleteFunc(hosts, func(h *host) bool {
			return loaded(h, slices.DeleteFunc(slices.Clone(tasks), func(t *task) bool { return t.preferred != h }))
		})
	}
	for i := 0; i < len(hosts) && len(tasks) > 0; i++ {
		loaded(hosts[i], tasks)
	}
	return loads
}

// hostsWithRoom returns those hosts where the least of the tasks might fit, in the order to fill them.
func (c *Control) hostsWithRoom(among []*host, tasks []*task) []*host {
	if len(tasks) == 0 {
		return nil
	}
	leastCPU, leastMemory := math.Inf(1), math.Inf(1)
	for _, t := range tasks {
		leastCPU, leastMemory = min(leastCPU, t.sizing.least[cluster.CPU]), min(leastMemory, t.sizing.least[cluster.Memory])
	}

	type ranked struct {
		*host
		fullness float64
	}
	var open []ranked
	for _, h := range among {
		r := c.roomOf(h)
		// A task's CPU may be cut to the ceiling, and what is used is a sum, with its rounding.
		freeCPU, neededCPU := r.usable[cpuIndex]-r.used[cpuIndex], min(leastCPU, r.ceiling[cpuIndex])-1e-6
		if freeCPU > 0 && freeCPU >= neededCPU && r.usable[memoryIndex]-r.used[memoryIndex] >= leastMemory && h.open() {
			open = append(open, ranked{h, r.fullness()})
		}
	}
	slices.SortStableFunc(open, func(a, b ranked) int { return cmp.Compare(b.fullness, a.fullness) })
	hosts := make([]*host, len(open))
	for i := range open {
		hosts[i] = open[i].host
	}
	return hosts
}

// fill chooses among the tasks for one host, by Toyoda's heuristic.
func (c *Control) fill(h *host, tasks []*task) (chosen []offer) {
	r := c.roomOf(h)
	var offers []offer
	var demands [][]float64
	for _, t := range tasks {
		if !t.lane.reach.includes(h) {
			continue
		}
		if o, ok := c.offerOn(h, t); ok && r.fits(o.demand) && h.reservation.admits(o, c.now) {
			offers, demands = append(offers, o), append(demands, o.demand)
		}
	}
	if len(offers) == 0 {
		return nil
	}
	// Each fits beside the reservation alone; they must also do so together.
	reservation := h.reservation.clone()
	for _, i := range knapsack.Fill(r.usable, r.used, demands) {
		if reservation.take(offers[i], c.now) {
			chosen = append(chosen, offers[i])
		}
	}
	return chosen
}

// try plays a placement in the simulator, against the memory that the host's VMs really
// hold, which can be more than the books say. It returns the objection, or "".
func (c *Control) try(h *host, offers []offer) string {
	trial := sim.Trial{
		Cluster:    &cluster.Cluster{Hosts: []cluster.Host{h.snapshot()}, Limits: c.settings.Limits},
		Usage:      map[string]sim.Recent{},
		Placements: map[string]string{},
	}
	add := func(name, host string, memory float64) {
		trial.Cluster.VMs = append(trial.Cluster.VMs, cluster.VM{Name: name, Host: host, Demand: cluster.Resources{cluster.Memory: memory}})
	}
	for _, v := range slices.Concat(h.vms, h.incoming) {
		add(v.Name, h.Name, v.Demand[cluster.Memory])
		if used := v.use[cluster.Memory]; used > v.Demand[cluster.Memory] {
			trial.Usage[v.Name] = sim.Recent{cluster.Memory: {used}}
		}
	}
	for _, o := range offers {
		add(o.task.ID, "", o.demand[memoryIndex])
		trial.Placements[o.task.ID] = h.Name
	}
	verdict := sim.Try(trial)
	objection := ""
	if !verdict.Accepted {
		objection = verdict.Reason
	}
	for _, o := range offers {
		o.task.objection = objection
	}
	return objection
}

func (c *Control) start(loads []load) {
	for _, l := range loads {
		for _, o := range l.offers {
			// Others of the same user may have started since the line was made.
			if spec := c.specOn(l.host, o); o.task.overQuota(spec.Demand()) == "" {
				l.host.reservation.take(o, c.now)
				c.launch(o.task, l.host, spec)
			}
		}
	}
}
