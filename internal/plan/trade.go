package plan

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// trade closes some hosts and opens others.
type trade struct{ closing, opening []int }

func (s *squeeze) appraise() {
	wanted := 0.0
	for _, vm := range where(len(s.vms), s.Movable) {
		wanted += floats.Dot(s.prices, s.least.row(vm))
	}
	rate, hosts := 0.0, s.cheapestFirst(s.prices)
	s.cost, s.worth = make([]float64, len(s.hosts)), make([]float64, len(s.hosts))
	for _, host := range hosts {
		s.cost[host], s.worth[host] = s.fullCost(host), floats.Dot(s.prices, s.usable.row(host))
		if wanted > 0 && s.worth[host] > 0 {
			rate, wanted = s.cost[host]/s.worth[host], wanted-s.worth[host]
		}
	}
	floats.Scale(rate, s.worth)
	s.uniform = !slices.ContainsFunc(hosts, func(host int) bool {
		return s.cost[host] != s.cost[hosts[0]] || !slices.Equal(s.usable.row(host), s.usable.row(hosts[0]))
	})
}

// bestTrade draws trades after which the open hosts still cover the demand. Of
// those that are worth trying, it returns the one that keeps most room for what it saves.
func (s *squeeze) bestTrade() (best trade, found bool) {
	const draws, stuckAfter = 300, 32
	if s.work += 30 * draws; len(s.open) == 0 {
		return best, false
	}
	// Room may be bought for a little more than the record costs: if it is a bargain, or if nothing else helps.
	allowance := max(s.tolerance(), s.record.best().score+0.6*s.typical*s.random.Float64()-s.score(s.figures(0, nil)))
	stuck := s.failures >= stuckAfter
	thrift, bestRank := 1+0.3*s.random.Float64(), math.Inf(-1)
	rivals := 1 << s.random.IntN(6)
	var closing, opening [3]int
	for range draws {
		t := trade{s.draw(closing[:1+s.random.IntN(2)], s.open, rivals, 1), s.draw(opening[:s.random.IntN(4)], s.closed, rivals, -1)}
		saving, gain, held := 0.0, 0.0, 0.0
		for _, host := range t.closing {
			saving, gain, held = saving+s.cost[host], gain-s.worth[host], held+s.worth[host]*s.Risk(host, 0)
		}
		for _, host := range t.opening {
			saving, gain = saving-s.cost[host], gain+s.worth[host]
		}
		wanted := saving > s.tolerance() || saving > -allowance && gain > s.tolerance() && (stuck || saving+gain > s.tolerance())
		if rank := saving + thrift*gain - 0.01*held; wanted && rank > bestRank && s.possible(t) {
			best, bestRank, found = trade{slices.Clone(t.closing), slices.Clone(t.opening)}, rank, true
		}
	}
	return best, found
}

// draw fills drawn with different hosts. Each is the one among some rivals
// whose cost lies most above its worth, or with the sign -1 most below.
func (s *squeeze) draw(drawn, from []int, rivals int, sign float64) []int {
	if len(from) == 0 {
		return nil
	}
	for i := range drawn {
		drawn[i] = pick(s.random, from)
		for range s.random.IntN(rivals) {
			if rival, host := pick(s.random, from), drawn[i]; sign*(s.cost[rival]*s.worth[host]-s.cost[host]*s.worth[rival]) > 0 {
				drawn[i] = rival
			}
		}
		if slices.Contains(drawn[:i], drawn[i]) {
			return drawn[:i]
		}
	}
	return drawn
}

func (s *squeeze) possible(t trade) bool {
	for d, spare := range s.spare {
		for _, host := range t.closing {
			spare -= s.usable.row(host)[d]
		}
		for _, host := range t.opening {
			spare += s.usable.row(host)[d]
		}
		if spare < -1e-9*s.largest[d] {
			return false
		}
	}
	return !slices.ContainsFunc(t.closing, func(host int) bool {
		return s.paidFor(host) || slices.ContainsFunc(s.vmsOn[host], func(vm int) bool { return s.fixed[vm] })
	})
}
