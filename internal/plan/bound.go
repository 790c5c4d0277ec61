package plan

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/knapsack"
)

// market is the problem relaxed: hosts may be bought by the fraction, and need
// only cover the total demand as valued at some prices for the dimensions.
// Whatever the prices, the cheapest cover is a lower bound.
type market struct {
	*problem
	demand []float64
	paid   float64 // whatever else happens
	lots   []lot

	tranches []tranche
}

// lot is a number of equal hosts.
type lot struct {
	host    int // one of them
	count   float64
	opening float64 // beyond what is paid
}

// lowerBound returns a value of the objective that no plan undercuts which
// places the VMs that pass a test, and the prices that show it.
func (p *Packing) lowerBound(placed func(vm int) bool) (bound float64, prices []float64) {
	m := p.market(placed)
	prices = make([]float64, len(p.dimensions))
	trial := make([]float64, len(prices))
	for d, amount := range m.demand {
		if amount > 0 {
			trial[d] = 1 / amount
		}
	}
	// Prices rise where the cover falls short.
	bound, rate := math.Inf(-1), 2.0
	for range min(400, 20+1_000_000/(1+len(m.lots))) {
		cost, covered := m.cover(trial)
		if cost > bound {
			bound = cost
			copy(prices, trial)
		}
		for d, amount := range m.demand {
			trial[d] *= math.Exp(rate * max(1-covered[d]/cmp.Or(amount, 1), -1))
		}
		floats.Scale(1/cmp.Or(floats.Dot(trial, m.demand), 1), trial)
		rate *= 0.99
	}
	return p.roundUp(max(bound, p.loners(placed))), prices
}

// market expects the cluster as it stands.
func (p *Packing) market(placed func(vm int) bool) *market {
	m := &market{problem: p.problem, paid: p.standing, demand: make([]float64, len(p.dimensions))}
	for vm := range p.vms {
		if placed(vm) && (p.origin[vm] == Nowhere || !p.fixed[vm] || p.available(p.origin[vm])) {
			floats.Add(m.demand, p.least.row(vm))
		}
	}
	index := map[string]int{}
	for host := range p.hosts {
		// Keeping a host saves the moves of the VMs that may stay.
		staying, held := 0, p.paidFor(host)
		for _, vm := range p.vmsOn[host] {
			if held = held || p.fixed[vm]; p.fixed[vm] {
				continue
			}
			if m.paid += p.weights.Moves; p.suits(vm, host) {
				staying++
			}
		}
		if staying > 0 && staying == len(p.vmsOn[host]) && p.Overloaded(host, p.Z) {
			staying--
		}
		opening := p.opening[host] - p.weights.Moves*float64(staying)
		if held || opening < 0 {
			m.paid, opening = m.paid+opening, 0
		}
		if !p.available(host) {
			m.paid -= p.dip(host)
			continue
		}
		key := string(appendVector(appendVector(appendVector(nil, p.usable.row(host)), p.hosts[host].Power), []float64{opening, p.cores[host]}))
		if _, known := index[key]; !known {
			index[key], m.lots = len(m.lots), append(m.lots, lot{host: host, opening: opening})
		}
		m.lots[index[key]].count++
	}
	return m
}

// tranche is a part of some hosts that has one cost for each unit of worth.
type tranche struct {
	worth, rate float64
	count       float64
	// The first tranche of a host holds all its room but for some CPU, and later ones only CPU.
	first int // the host, or Nowhere
	cores float64
}

// cover buys the cheapest tranches until they are worth the demand.
func (m *market) cover(prices []float64) (cost float64, covered []float64) {
	m.tranches = m.tranches[:0]
	for _, lot := range m.lots {
		m.tranches = m.appendTranches(m.tranches, lot, prices)
	}
	slices.SortFunc(m.tranches, func(a, b tranche) int { return cmp.Compare(a.rate, b.rate) })
	cost, covered = m.paid, make([]float64, len(prices))
	wanted := floats.Dot(prices, m.demand) * (1 - 2*knapsack.Slack)
	for _, t := range m.tranches {
		bought := t.count
		if t.rate >= 0 {
			bought = min(bought, max(wanted, 0)/t.worth)
		}
		cost, wanted = cost+bought*t.worth*t.rate, wanted-bought*t.worth
		if t.first != Nowhere {
			floats.AddScaled(covered, bought, m.usable.row(t.first))
		}
		if t.cores != 0 {
			covered[m.cpu] += bought * t.cores
		}
	}
	return cost, covered
}

// appendTranches follows the lower convex hull of a lot's cost over the worth
// that it holds. Its corners are among those of the power table.
func (p *problem) appendTranches(tranches []tranche, lot lot, prices []float64) []tranche {
	usable, power := p.usable.row(lot.host), p.hosts[lot.host].Power
	whole := floats.Dot(prices, usable)
	if whole == 0 {
		return tranches
	}
	if p.weights.Watts == 0 || p.cpu < 0 || len(power) < 2 {
		return append(tranches, tranche{worth: whole, rate: lot.opening / whole, count: lot.count, first: lot.host})
	}
	worth, cost, busy := 0.0, 0.0, usable[p.cpu]
	for first := lot.host; ; first = Nowhere {
		next := tranche{rate: math.Inf(1), count: lot.count, first: first}
		for corner := range len(power) + 1 {
			cores := usable[p.cpu]
			if corner < len(power) {
				cores = min(cores, p.cores[lot.host]*float64(corner)/float64(len(power)-1))
			}
			more := whole - prices[p.cpu]*(usable[p.cpu]-cores) - worth
			rate := (lot.opening + p.weights.Watts*(p.wattsAt(lot.host, cores)-power[0]) - cost) / more
			if more > whole*knapsack.Slack && rate <= next.rate {
				next.worth, next.rate, next.cores = more, rate, cores-busy
			}
		}
		if next.worth == 0 {
			return tranches
		}
		tranches, worth, cost, busy = append(tranches, next), worth+next.worth, cost+next.worth*next.rate, busy+next.cores
	}
}

// loners finds VMs of which no two can share a host, and returns the score of that many of the cheapest hosts.
func (p *Packing) loners(placed func(vm int) bool) float64 {
	const mostCompared = 2000
	vms := where(len(p.vms), func(vm int) bool {
		return placed(vm) && !p.fixed[vm] && knapsack.LargestShare(p.least.row(vm), p.largest) > 0.25
	})
	var loners []int
	for _, vm := range p.largestFirst(vms, p.least)[:min(len(vms), mostCompared)] {
		if !slices.ContainsFunc(loners, func(other int) bool {
			return knapsack.Fits(p.largest, knapsack.Load{Mean: p.least.row(vm)}, knapsack.Load{Mean: p.least.row(other)}, 0)
		}) {
			loners = append(loners, vm)
		}
	}
	least := slices.Clone(p.opening)
	for host := range p.hosts {
		least[host] -= p.dip(host)
	}
	slices.Sort(least)
	return floats.Sum(least[:min(len(loners), len(least))])
}

// dip is how much less than when idle a host can score, since measured power tables do not always rise.
func (p *problem) dip(host int) float64 {
	if power := p.hosts[host].Power; len(power) > 0 {
		return p.weights.Watts * (power[0] - slices.Min(power))
	}
	return 0
}

// roundUp raises a bound to the next value that the objective can take, where that is a sum of whole costs.
func (p *problem) roundUp(bound float64) float64 {
	if p.weights.Watts != 0 || p.weights.Balance != 0 || p.weights.Moves != 0 || p.weights.Cost == 0 {
		return max(bound, 0)
	}
	costs := make([]float64, len(p.hosts))
	for host := range p.hosts {
		costs[host] = p.hosts[host].Cost
	}
	if unit := p.weights.Cost * commonDivisor(costs); unit > 0 {
		return max(math.Ceil(bound/unit-1e-6), 0) * unit
	}
	return bound
}

// commonDivisor returns the greatest of some whole numbers, or 0 if one is not whole.
func commonDivisor(numbers []float64) (divisor float64) {
	for _, rest := range numbers {
		if rest != math.Trunc(rest) {
			return 0
		}
		for rest != 0 {
			divisor, rest = rest, math.Mod(divisor, rest)
		}
	}
	return divisor
}

// cheapestFirst orders the available hosts by what they add to the objective for their worth.
func (p *problem) cheapestFirst(prices []float64) []int {
	hosts := p.largestFirst(where(len(p.hosts), p.available), p.usable)
	passingFirst(hosts, func(host int) bool { return p.hosts[host].State == cluster.HostUp })
	return sortBy(hosts, func(host int) float64 { return p.fullCost(host) / max(floats.Dot(prices, p.usable.row(host)), 1e-100) })
}

// fullCost returns what a host adds to the objective when it is full.
func (p *problem) fullCost(host int) float64 {
	return p.opening[host] + p.weights.Watts*(p.wattsAt(host, p.busy(p.usable.row(host)))-p.wattsAt(host, 0))
}
