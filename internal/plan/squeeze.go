package plan

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/snugvm/snug/internal/knapsack"
)

// squeeze packs tightly. It gives up a host, or trades some for cheaper ones,
// forces the VMs onto those that remain, and leaves it to an exchanger to end
// the overloads. If that takes too long, it goes back and tries other hosts.
type squeeze struct {
	*lane
	*exchanger
	prices []float64
	// cost and worth are those of each host when full. The worth is scaled so that the two are equal for the dearest host that the demand needs.
	cost, worth []float64
	uniform     bool // all hosts are alike, so there is no other trade to try
	hopeless    map[int]bool

	adopted *outcome
	closed  []int     // the available hosts that are not open
	spare   []float64 // what the open hosts have beyond the demand

	sound    []int // the last placement without overload
	improved bool  // since the last offer
	trying   bool
	failures int // in a row
	giveUpAt int
}

func (s *squeeze) advance(until int) {
	if best := s.record.best(); s.adopted == nil || best != s.adopted && best.betterThan(s.adopted) {
		s.adopt(best)
	}
	for s.work < until && !s.done() {
		if !s.trying {
			s.attempt()
		}
		s.work += s.exchange()
		switch {
		case !s.trying:
		case len(s.overloaded) == 0:
			s.succeed()
		case s.work > s.giveUpAt:
			s.retreat()
		}
	}
	if s.improved {
		if o := s.record.offer(s.packing(s.sound, s.Z)); o.betterThan(s.adopted) {
			s.adopted = o
		}
		s.improved = false
		s.work += 20 * len(s.vms)
	}
}

func (s *squeeze) adopt(best *outcome) {
	if s.exchanger == nil {
		s.exchanger = newExchanger(best.reached.Clone(), s.seed)
		s.appraise()
		s.findHopeless()
	}
	s.adopted, s.sound = best, slices.Clone(best.reached.hostOf)
	s.restore()
}

// restore goes back to the sound placement, with just the hosts open that it uses.
func (s *squeeze) restore() {
	for vm, host := range s.sound {
		if s.hostOf[vm] != host {
			s.shift(vm, host)
		}
	}
	s.open, s.closed, s.spare = s.open[:0], s.closed[:0], make([]float64, len(s.dimensions))
	for host := range s.hosts {
		switch {
		case !s.available(host):
		case s.On(host):
			s.open = append(s.open, host)
			floats.Add(s.spare, s.usable.row(host))
			floats.Sub(s.spare, s.load.row(host))
		default:
			s.closed = append(s.closed, host)
		}
	}
	s.trying = false
	s.work += len(s.vms)/8 + len(s.hosts)
}

func (s *squeeze) succeed() {
	copy(s.sound, s.hostOf)
	s.improved, s.failures = true, 0
	s.restore()
}

func (s *squeeze) retreat() {
	s.failures++
	s.restore()
}

func (s *squeeze) attempt() {
	homeless, t := slices.DeleteFunc(s.waiting(), func(vm int) bool { return s.hopeless[vm] }), trade{opening: s.closed}
	rescue := len(homeless) > 0
	if !rescue {
		var found bool
		if t, found = s.bestTrade(); !found {
			s.failures++
			return
		}
	}
	s.open = append(slices.DeleteFunc(s.open, func(host int) bool { return slices.Contains(t.closing, host) }), t.opening...)
	for _, host := range t.closing {
		homeless = append(homeless, s.vmsOn[host]...)
	}
	for _, vm := range homeless {
		s.shift(vm, Nowhere)
	}
	s.trying, s.giveUpAt = true, s.work+s.patience(len(homeless))
	if rescue || s.uniform {
		s.giveUpAt = math.MaxInt
	}
	s.charge = s.fittingCharge(homeless)
	s.fadeWeights(0)
	for _, vm := range s.largestFirst(homeless, s.least) {
		if s.work += 3 * len(s.open); s.ctx.Err() != nil || !s.force(vm) {
			s.restore()
			return
		}
	}
}

// patience is the work that an attempt may take. It follows the ruler sequence
// 1 2 1 4 1 2 1 8, so that short and long attempts get equal shares of the time.
func (s *squeeze) patience(vms int) int {
	attempt := s.failures + 1
	return (200_000 + 600*len(s.open) + 10_000*vms) * (attempt & -attempt)
}

// fittingCharge is low where hosts must be filled to the brim, because there the size of an overload shows the way.
func (s *squeeze) fittingCharge(homeless []int) float64 {
	room := slices.Clone(s.none)
	for _, host := range s.open {
		floats.Sub(room, s.excess.row(host))
	}
	for _, vm := range homeless {
		floats.Sub(room, s.least.row(vm))
	}
	floats.Mul(room, s.perUnit)
	return min(0.15+4*max(floats.Min(room), 0)/float64(max(len(s.open), 1)), 2)
}

// findHopeless notes the waiting VMs that no host could take even if it were empty.
func (s *squeeze) findHopeless() {
	s.hopeless = map[int]bool{}
	for _, shape := range s.group(s.waiting()) {
		demand := knapsack.Load{Mean: s.least.row(shape[0])}
		holds := func(capacity []float64) bool { return knapsack.Fits(capacity, knapsack.Load{Mean: s.none}, demand, 0) }
		if !holds(s.largest) || !slices.ContainsFunc(s.byUse, func(host int) bool { return holds(s.usable.row(host)) && s.suits(shape[0], host) }) {
			for _, vm := range shape {
				s.hopeless[vm] = true
			}
		}
	}
}
