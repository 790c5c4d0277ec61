package control

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/plan"
	"github.com/snugvm/snug/internal/sim"
)

const (
	// moveIdleSeconds prices a move: it takes as much energy as an idle host does in this time.
	moveIdleSeconds = 30
	settlingRounds  = 3
)

// snapshot is what a think works on. It shows each VM by its forecast, and where its moves will leave it.
type snapshot struct {
	cluster.Cluster
	terms
	margin
	at    time.Time
	depth depth
	// deep allows the planner's search, which is slower than the policy's own steps.
	deep       bool
	seed       uint64
	budget     int // of moves
	moveJoules float64
	// busy means that moves are queued.
	busy bool
	// green means that too little has been measured since the placer started to empty a host.
	green bool

	// The rest goes by index in Cluster. A think must not look into hosts.
	hosts  []*host
	states []cluster.HostState // as the books had them
	// closed hosts neither take VMs nor give any up in this round.
	closed []bool
	usage  []sim.Recent
	// unasked are the guests that are pinned only because the operator has not opted them in.
	unasked []int
	// survivors are the guests that are pinned here, but would need room elsewhere if their host were lost.
	survivors []int
	// rescue is the packing in which they are not pinned. It is made when it is first needed.
	rescue *plan.Packing
}

func (c *consolidator) snapshot(depth depth) *snapshot {
	s := &snapshot{
		terms: c.terms, margin: c.margin, at: c.now, depth: depth, deep: c.round >= c.nextSearch,
		seed: c.settings.Seed, budget: c.movesLeft(), busy: c.queued > 0, green: !c.simulated && c.round < settlingRounds,
	}
	s.Limits = c.settings.Limits
	// Demands are already cut by the overcommit, and slots are kept as the moves are made.
	s.Limits.Overcommit, s.Limits.MovesPerHost = nil, 0
	// Hosts that are awake come first, so that they win every tie.
	s.hosts = make([]*host, 0, len(c.hosts))
	for _, asleep := range []bool{false, true} {
		for _, h := range c.hosts {
			if h.asleep() == asleep {
				s.hosts = append(s.hosts, h)
			}
		}
	}
	s.Hosts, s.states, s.closed = make([]cluster.Host, len(s.hosts)), make([]cluster.HostState, len(s.hosts)), make([]bool, len(s.hosts))
	size := len(c.vmNamed) + len(c.homeless)
	s.VMs, s.usage = slices.Grow(c.used.VMs[:0], size), slices.Grow(c.used.usage[:0], size)
	needed := c.hostsNeeded()
	for i, h := range s.hosts {
		s.Hosts[i], s.states[i], s.closed[i] = c.plannedHost(h, needed), h.state(), h.refusal() != ""
		for _, m := range h.moves {
			s.closed[i] = s.closed[i] || m.from == h
		}
		for _, v := range h.vms {
			c.addPlanned(s, v)
		}
	}
	s.keepQuorums()
	s.setObjective()
	for i := range s.Hosts {
		if s.Hosts[i].AlwaysOn { // emptying it saves nothing
			s.Hosts[i].Cost = 0
		}
	}
	s.Rules = c.rulesAmong(func(name string) bool { return c.vmNamed[name] != nil })
	return s
}

// plannedHost returns a host as a plan may count on it.
func (c *consolidator) plannedHost(h *host, needed map[string]string) cluster.Host {
	planned := h.snapshot()
	switch {
	case h.Off && h.Drain, h.asleep() && c.restsOff(h):
		planned.State, planned.AlwaysOn = cluster.HostDrain, false
		return planned
	case h.Policy.Switching == cluster.PowerOn:
		planned.State = cluster.HostUp
	}
	if because := cmp.Or(c.forbidsOff(h, needed), c.delaysOff(h)); because != "" {
		planned.AlwaysOn, planned.OnBecause = true, because
	}
	return planned
}

func (c *consolidator) addPlanned(s *snapshot, v *vm) {
	s.VMs = append(s.VMs, v.VM)
	planned := &s.VMs[len(s.VMs)-1]
	// A simulated VM keeps its size, so its forecast holds for the whole round.
	if v.expected == nil || v.expectedIn != c.round || !c.simulated {
		c.writeForecast(v)
	}
	planned.Demand, planned.Variance, s.usage = v.expected, v.variance, append(s.usage, v.recent)
	if v.host == nil {
		return
	}

	switch {
	case len(v.moves) > 0:
		planned.Host, planned.Pinned, planned.PinnedBecause = v.moves[len(v.moves)-1].To, true, "it is moving"
	case v.immovable() != "":
		planned.Pinned, planned.PinnedBecause = true, v.immovable()
	case !c.mayMove(v):
		planned.Pinned, planned.PinnedBecause = true, "snug did not create it, and it is not listed in consolidation.opt_in"
		s.unasked = append(s.unasked, len(s.VMs)-1)
	}
	if planned.Pinned && v.isGuest() && (!v.Pinned || v.SelfHealing) {
		s.survivors = append(s.survivors, len(s.VMs)-1)
	}
	if len(v.shunned) > 0 {
		planned.Barred = make(map[string]string, len(v.Barred)+len(v.shunned))
		for name, setback := range v.shunned {
			if c.now.Before(setback.until) {
				planned.Barred[name] = setback.reason
			}
		}
		maps.Copy(planned.Barred, v.Barred)
	}
}

// immovable says why the VM cannot move now, if it cannot.
func (v *vm) immovable() string {
	switch {
	case !v.isGuest():
		return "a " + string(v.Kind) + " cannot move"
	case v.Pinned:
		return cmp.Or(v.PinnedBecause, "it is pinned")
	case v.task != nil && v.task.State != cluster.TaskRunning:
		return "it is starting or stopping"
	case !v.missingSince.IsZero():
		return "its host has stopped listing it"
	}
	return ""
}

// mayMove reports whether the VM is snug's to move.
func (c *consolidator) mayMove(v *vm) bool {
	return c.simulated || v.task != nil || cluster.MatchesAny(c.settings.Consolidation.OptIn, v.Name)
}

// refusal says why the host's books are not sure or free enough to move a VM onto it, or to switch it off.
func (h *host) refusal() string {
	switch {
	case h.reservation != nil:
		return "room is reserved on it for a waiting task"
	case h.partial:
		return "its monitor cannot see everything on it"
	case len(h.Abandoned) > 0:
		return "it may still run tasks that were given up on"
	}
	return ""
}

// keepQuorums takes the hosts of one monitor for one hypervisor cluster.
func (s *snapshot) keepQuorums() {
	voters := map[string][]int{}
	for i, h := range s.hosts {
		if h.Votes > 0 {
			voters[h.quorum()] = append(voters[h.quorum()], i)
		}
	}
	for _, indices := range voters {
		slices.SortStableFunc(indices, func(a, b int) int { return len(s.hosts[b].vms) - len(s.hosts[a].vms) })
		members := make([]*cluster.Host, len(indices))
		for i, index := range indices {
			members[i] = &s.Hosts[index]
		}
		cluster.KeepQuorum(members)
	}
}

// quorum names the hypervisor cluster that the host votes in. Hosts that report for themselves share one.
func (h *host) quorum() string {
	if h.Monitor == h.Name {
		return ""
	}
	return h.Monitor
}

// setObjective saves energy if every host's is known, and otherwise hosts.
func (s *snapshot) setObjective() {
	if s.Objective = s.terms.Objective; s.Objective != nil {
		return
	}
	var watts, cost float64
	known := true
	for i := range s.Hosts {
		known = known && len(s.Hosts[i].Power) > 0
		watts += s.Hosts[i].Power.Watts(0)
		cost += cmp.Or(s.Hosts[i].Cost, 1)
	}
	share := moveIdleSeconds / float64(s.payback) / float64(max(len(s.Hosts), 1))
	if known {
		s.Objective, s.moveJoules = &cluster.Objective{Watts: 1, Moves: share * watts}, share*watts*float64(s.payback)
		return
	}
	for i := range s.Hosts {
		s.Hosts[i].Cost = cmp.Or(s.Hosts[i].Cost, 1)
	}
	s.Objective = &cluster.Objective{Cost: 1, Moves: share * cost}
}

// rulesAmong returns the operator's rules and the hypervisors', each once and cut to the VMs that are there.
func (c *consolidator) rulesAmong(present func(string) bool) (rules []cluster.Rule) {
	absent, seen := func(name string) bool { return !present(name) }, map[string]bool{}
	add := func(given []cluster.Rule) {
		for _, rule := range given {
			rule.Apart, rule.Together = slices.DeleteFunc(slices.Clone(rule.Apart), absent), slices.DeleteFunc(slices.Clone(rule.Together), absent)
			if key := fmt.Sprintf("%q", rule); len(rule.Apart)+len(rule.Together) > 1 && !seen[key] {
				seen[key], rules = true, append(rules, rule)
			}
		}
	}
	add(c.settings.Rules)
	for _, h := range c.hosts {
		add(h.rules)
	}
	return rules
}

// forPlanner returns the cluster with its closed hosts as lost, which are those that the planner leaves alone.
func (s *snapshot) forPlanner() cluster.Cluster {
	c := s.Cluster
	c.Hosts = slices.Clone(c.Hosts)
	for i, closed := range s.closed {
		if closed {
			c.Hosts[i].State = cluster.HostLost
		}
	}
	if s.budget < valueOr(c.Limits.Moves, unlimited) {
		c.Limits.Moves = &s.budget
	}
	return c
}
