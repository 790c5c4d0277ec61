package plan

import (
	"cmp"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/knapsack"
)

// What a move must save under the default objective.
const (
	wattsPerMove = 5
	hostsPerMove = 0.05
)

// tieBreakPerMove is the share of a host that a search charges for a move where the objective charges nothing.
const tieBreakPerMove = 1e-6

// goals is the objective, ready to be summed host by host.
type goals struct {
	weights cluster.Objective
	// perMove is what a search charges for a move. It is never zero, so that
	// of two equal plans the one with fewer moves wins.
	perMove float64
	// typical is the score of an average host, to which tolerances and penalties are scaled.
	typical float64

	cores   []float64 // each host's whole CPU, which its power table spans
	opening []float64 // what each host adds to the score by being in use, before any load
	// standing is the score of the hosts that are always on, as far as it is not in their opening.
	standing float64
	// costForEnergy means that cost only stands in for unknown watts, so that an empty host pays it if it is always on.
	costForEnergy bool
	// evenShare is the load of each dimension if all hosts were equally full.
	evenShare []float64
}

// Figures are the terms of the objective.
type Figures struct {
	Hosts int     `json:"hosts"` // that are on
	Cost  float64 `json:"cost"`
	Watts float64 `json:"watts"`
	Moves int     `json:"moves"`
	// Balance sums, over hosts and dimensions, the square of the distance from
	// an even load. Ten percentage points count 1.
	Balance   float64 `json:"balance"`
	Objective float64 `json:"objective"`
}

func (p *problem) readGoals(given *cluster.Objective) {
	if p.weights = p.defaultObjective(); given != nil {
		p.weights = *given
	}
	p.costForEnergy = given == nil && p.weights.Cost != 0
	p.cores, p.opening = make([]float64, len(p.hosts)), make([]float64, len(p.hosts))
	offered := make([]float64, len(p.dimensions))
	for host := range p.hosts {
		machine := &p.hosts[host]
		p.cores[host] = machine.Capacity[cluster.CPU]
		p.opening[host] = p.weights.Cost * machine.Cost
		if idle := p.weights.Watts * machine.Power.Watts(0); p.alwaysOn(host) && !p.paidFor(host) {
			p.standing += idle
		} else {
			p.opening[host] += idle
		}
		p.typical += (p.weights.Cost*machine.Cost + p.weights.Watts*machine.Power.Watts(1)) / float64(len(p.hosts))
		if p.available(host) {
			floats.Add(offered, p.usable.row(host))
		}
	}
	p.typical = cmp.Or(p.typical, p.weights.Balance, p.weights.Moves, 1)
	p.perMove = cmp.Or(p.weights.Moves, tieBreakPerMove*p.typical)
	p.evenShare = make([]float64, len(p.dimensions))
	for vm := range p.vms {
		floats.Add(p.evenShare, p.least.row(vm))
	}
	for d, amount := range offered {
		p.evenShare[d] /= cmp.Or(amount, 1)
	}
}

// defaultObjective saves energy if every host's is known, and otherwise cost.
func (p *problem) defaultObjective() cluster.Objective {
	objective, cost := cluster.Objective{Watts: 1, Moves: wattsPerMove}, 0.0
	for host := range p.hosts {
		cost += p.hosts[host].Cost
	}
	if slices.ContainsFunc(p.hosts, func(host cluster.Host) bool { return len(host.Power) == 0 }) {
		objective = cluster.Objective{Cost: 1, Moves: hostsPerMove * cost / float64(len(p.hosts))}
	}
	if !slices.ContainsFunc(p.origin, func(host int) bool { return host != Nowhere }) {
		objective.Moves = 0
	}
	return objective
}

// paidFor reports whether a host adds as much to the objective when it is empty as when it is idle.
func (p *problem) paidFor(host int) bool {
	return p.alwaysOn(host) && (p.costForEnergy || p.weights.Cost*p.hosts[host].Cost == 0)
}

// wattsAt returns what a host draws while it is on and so many cores are busy.
func (p *problem) wattsAt(host int, busy float64) float64 {
	return p.hosts[host].Power.Watts(busy / cmp.Or(p.cores[host], 1))
}

func (p *problem) busy(load []float64) float64 {
	if p.cpu < 0 {
		return 0
	}
	return load[p.cpu]
}

// imbalance returns a host's part of [Figures.Balance] under the sum of two loads.
func (p *problem) imbalance(host int, load, more []float64) (imbalance float64) {
	if !p.available(host) {
		return 0
	}
	for d, usable := range p.usable.row(host) {
		if usable > 0 {
			distance := 10 * ((load[d]+more[d])/usable - p.evenShare[d])
			imbalance += distance * distance
		}
	}
	return imbalance
}

// Added returns how much the objective would grow if a VM that is on no host went on this one.
func (p *Packing) Added(vm, host int) (added float64) {
	if !p.On(host) {
		added = p.opening[host]
	}
	if p.isMove(vm, host) {
		added += p.perMove
	}
	if p.weights.Watts == 0 && p.weights.Balance == 0 {
		return added
	}
	load, demand := p.load.row(host), p.demand(vm, host)
	if busy := p.busy(load); p.weights.Watts != 0 {
		added += p.weights.Watts * (p.wattsAt(host, busy+p.busy(demand)) - p.wattsAt(host, busy))
	}
	if p.weights.Balance != 0 {
		added += p.weights.Balance * (p.imbalance(host, load, demand) - p.imbalance(host, load, p.none))
	}
	return added
}

// figures sums the objective's terms, with some more hosts kept on.
func (p *Packing) figures(moves int, standby []int) Figures {
	f := Figures{Moves: moves}
	for host := range p.hosts {
		load := p.load.row(host)
		f.Balance += p.imbalance(host, load, p.none)
		inUse := len(p.vmsOn[host]) > 0 || slices.Contains(standby, host)
		if !inUse && !p.alwaysOn(host) {
			continue
		}
		f.Hosts++
		f.Watts += p.wattsAt(host, p.busy(load))
		if inUse || p.costForEnergy {
			f.Cost += p.hosts[host].Cost
		}
	}
	f.Objective = p.weights.Cost*f.Cost + p.weights.Watts*f.Watts + p.weights.Moves*float64(moves) + p.weights.Balance*f.Balance
	return f
}

// score is what searches minimise: the objective, with their own charge for moves.
func (p *problem) score(f Figures) float64 {
	return f.Objective + (p.perMove-p.weights.Moves)*float64(f.Moves)
}

// freeMoves reports whether moves only break ties.
func (p *problem) freeMoves() bool { return p.perMove <= tieBreakPerMove*p.typical }

// tolerance is the difference in score that rounding can explain.
func (p *problem) tolerance() float64 { return 100 * knapsack.Slack * p.typical }

// penalty is what a search charges for a VM without a host. A running VM comes before any new one.
func (p *problem) penalty(vm int) float64 {
	penalty := 100 * (p.typical + p.perMove + p.weights.Balance*float64(len(p.dimensions)))
	if p.origin[vm] != Nowhere {
		return 30 * penalty
	}
	return penalty
}
