package control

import (
	"cmp"
	"math"
	"slices"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/knapsack"
	"github.com/snugvm/snug/internal/plan"
	"github.com/snugvm/snug/internal/sim"
)

const (
	// enoughOffers is how many hosts that admit a VM are compared.
	enoughOffers = 32
	// mostRefusals is how often the simulator may refuse a host before it is offered no more VMs in this round.
	mostRefusals = 6
	// tightness weighs the room that a VM would leave against the margin that it would add.
	tightness = 0.02
)

// chooser finds hosts for the VMs of a packing.
type chooser struct {
	*plan.Packing
	s *snapshot

	largest []float64 // host, in each dimension
	// waste is each host's part of the objective at full load, for each unit of its size.
	waste []float64
	// gave marks the hosts that have given up VMs, and so take none.
	gave     []bool
	refusals []int // by host
	// targets are the hosts that may take VMs: the thriftiest first, and of those the fullest.
	targets []int
	rank    []int // of each host among them, or -1
	// slack has, for each dimension, what each target has left. Most hosts are full, and this rules them out quickly.
	slack [][]float64
}

func newChooser(s *snapshot, p *plan.Packing) *chooser {
	c := &chooser{
		Packing: p, s: s, largest: make([]float64, len(p.Dimensions())),
		waste: make([]float64, len(s.Hosts)), gave: make([]bool, len(s.Hosts)), refusals: make([]int, len(s.Hosts)),
		rank: slices.Repeat([]int{-1}, len(s.Hosts)),
	}
	asked, risk := make([]float64, len(c.largest)), make([]float64, len(s.Hosts))
	for vm := 0; vm < len(s.VMs) && len(s.Hosts) > 0; vm++ {
		addTo(asked, p.Demand(vm, max(p.HostOf(vm), 0)).Mean, 1)
	}
	for host := range s.Hosts {
		// A host's size is the share of all the load that it could hold.
		machine, size := &s.Hosts[host], math.Inf(1)
		for d, usable := range p.Usable(host) {
			if c.largest[d] = max(c.largest[d], usable); asked[d] > 0 {
				size = min(size, usable/asked[d])
			}
		}
		if c.waste[host] = math.MaxFloat64; size > 0 {
			c.waste[host] = s.price(machine) / size
		}
		if !s.closed[host] && (machine.State == cluster.HostUp || machine.State == cluster.HostOff) {
			c.targets, risk[host] = append(c.targets, host), p.Risk(host, p.Z)
		}
	}
	slices.SortFunc(c.targets, func(a, b int) int {
		if c.waste[a] != c.waste[b] {
			return cmp.Compare(c.waste[a], c.waste[b])
		}
		return cmp.Or(cmp.Compare(risk[b], risk[a]), a-b)
	})
	for range c.largest {
		c.slack = append(c.slack, make([]float64, len(c.targets)))
	}
	for rank, host := range c.targets {
		c.rank[host] = rank
		c.remeasure(host)
	}
	return c
}

// price is what filling a host adds to the objective.
func (s *snapshot) price(machine *cluster.Host) float64 {
	weights := s.Objective
	if machine.AlwaysOn {
		return weights.Watts * (machine.Power.Watts(1) - machine.Power.Watts(0))
	}
	return weights.Watts*machine.Power.Watts(1) + weights.Cost*machine.Cost
}

// Put is [plan.Packing.Put], and keeps the slack.
func (c *chooser) Put(vm, host int) {
	source := c.HostOf(vm)
	c.Packing.Put(vm, host)
	c.remeasure(source)
	c.remeasure(host)
}

// Take is [plan.Packing.Take], and keeps the slack.
func (c *chooser) Take(vm int) { c.Put(vm, plan.Nowhere) }

func (c *chooser) remeasure(host int) {
	if host == plan.Nowhere || c.rank[host] < 0 {
		return
	}
	for d, usable := range c.Usable(host) {
		slack := &c.slack[d][c.rank[host]]
		if *slack = -1; c.On(host) && c.refusals[host] < mostRefusals {
			*slack = usable*(1+2*knapsack.Slack) - peakOf(c.Load(host), d, c.Z)
		}
	}
}

func peakOf(load knapsack.Load, d int, z float64) float64 {
	if load.Variance == nil {
		return load.Mean[d]
	}
	return knapsack.Peak(load.Mean[d], load.Variance[d], z)
}

// choose returns a host for a VM that has none, or [plan.Nowhere]: the best fit among the thriftiest
// that are on and admit it, or else the thriftiest empty one that wastes less than a limit.
func (c *chooser) choose(vm, source int, wasteLimit float64, withstands func(vm, host int) bool) int {
	admits := func(host int) bool { return host != source && !c.gave[host] && c.Admits(vm, host) }
	offers, next := c.offers(vm, 0, admits)
	offers = sortedBy(offers, func(host int) float64 { return c.misfit(vm, host) })
	tried := min(len(offers), mostTries)
	if i := slices.IndexFunc(offers[:tried], func(host int) bool { return withstands(vm, host) }); i >= 0 {
		return offers[i]
	}
	// While the load falls, the simulator refuses every tight fit. The emptiest host is tried before another is woken.
	for offers = offers[tried:]; next < len(c.targets); {
		var more []int
		more, next = c.offers(vm, next, admits)
		offers = append(offers, more...)
	}
	if len(offers) > 0 {
		emptiest := offers[0]
		least := c.Risk(emptiest, c.Z)
		for _, host := range offers {
			if risk := c.Risk(host, c.Z); risk < least {
				emptiest, least = host, risk
			}
		}
		if withstands(vm, emptiest) {
			return emptiest
		}
	}
	for _, state := range []cluster.HostState{cluster.HostUp, cluster.HostOff} {
		for rank, host := range c.targets {
			if c.waste[host] >= wasteLimit {
				break
			}
			if c.slack[0][rank] == -1 && !c.On(host) && (c.s.Instant || c.s.Hosts[host].State == state) && admits(host) && withstands(vm, host) {
				return host
			}
		}
	}
	return plan.Nowhere
}

// offers returns the next targets that are on, admit the VM and waste the same, and the rank to go on from.
func (c *chooser) offers(vm, rank int, admits func(host int) bool) (offers []int, next int) {
	least := c.Demand(vm, 0).Mean
	if c.s.VMs[vm].DemandOn != nil {
		least = make([]float64, len(least))
	}
	first, last := c.slack[0], c.slack[len(least)-1]
	for ; rank < len(first) && len(offers) < enoughOffers; rank++ {
		if min(first[rank]-least[0], last[rank]-least[len(least)-1]) < 0 {
			continue
		}
		host := c.targets[rank]
		if len(offers) > 0 && c.waste[host] > c.waste[offers[0]] {
			break
		}
		if admits(host) {
			offers = append(offers, host)
		}
	}
	return offers, rank
}

// misfit ranks the hosts that admit a VM. Deviations add as squares, so a restless VM takes least
// room beside other restless ones. Where that makes no difference, the tightest fit is best.
func (c *chooser) misfit(vm, host int) (misfit float64) {
	load, demand := c.Load(host), c.Demand(vm, host)
	for d, usable := range c.Usable(host) {
		if c.largest[d] == 0 {
			continue
		}
		left := usable - load.Mean[d] - demand.Mean[d]
		if load.Variance != nil {
			margin := knapsack.Peak(0, load.Variance[d]+demand.Variance[d], c.Z)
			left -= margin
			misfit += (margin - knapsack.Peak(0, load.Variance[d], c.Z)) / c.largest[d]
		}
		misfit += tightness * (left / c.largest[d]) * (left / c.largest[d])
	}
	return misfit
}

// withstands has the simulator play the host's recent load with the VM's on top, which shows if they peak together.
func (c *chooser) withstands(vm, host int) bool {
	if len(c.s.usage[vm]) == 0 {
		return true
	}
	trial := c.s.trial([]int{host}, c.VMsOn)
	c.s.addToTrial(&trial, vm, "")
	trial.Placements = map[string]string{c.s.VMs[vm].Name: c.s.Hosts[host].Name}
	accepted := sim.Try(trial).Accepted
	if !accepted {
		c.refusals[host]++
		c.remeasure(host)
	}
	return accepted
}
