package control

import (
	"math"
	"slices"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/knapsack"
	"github.com/snugvm/snug/internal/plan"
)

// headroom is room on the hosts that are on, in each dimension of a packing.
type headroom []float64

// allows reports whether so much could be taken away.
func (h headroom) allows(amounts []float64) bool {
	for d, amount := range amounts {
		if amount > h[d] {
			return false
		}
	}
	return true
}

// freeRoom sums what the hosts that are on have left beyond z deviations of their loads.
func freeRoom(p *plan.Packing, z float64) headroom {
	room := make(headroom, len(p.Dimensions()))
	for _, host := range p.HostsOn() {
		load := p.Load(host)
		for d, usable := range p.Usable(host) {
			peak := load.Mean[d]
			if load.Variance != nil {
				peak = knapsack.Peak(peak, load.Variance[d], z)
			}
			room[d] += max(usable-peak, 0)
		}
	}
	return room
}

// roomToGrow returns the free room less what a rising load will take before a host that is woken
// in the next round is up. It is infinite in a dimension whose load does not rise.
func (s *snapshot) roomToGrow(p *plan.Packing) headroom {
	room, rounds := freeRoom(p, s.evictZ), 2+float64(s.boot)/float64(s.interval)
	for d, dimension := range p.Dimensions() {
		if i := slices.Index(forecastDimensions[:], dimension); i >= 0 && s.growth[i] > 0 && !s.Instant && s.Policy == DefaultPolicy {
			room[d] -= rounds * s.growth[i]
		} else {
			room[d] = math.Inf(1)
		}
	}
	return room
}

// planPower says which hosts to wake and which may sleep, as the cluster stands.
func (s *snapshot) planPower(p *proposal, packing *plan.Packing) {
	if s.Instant {
		return
	}
	wanted := map[int]string{}
	// A spare is woken at the level of eviction and let go only at that of admission, so that it does not flap.
	kept, _ := packing.Standby()
	packing.Z = s.evictZ
	spares, _ := packing.Standby()
	packing.Z = s.admitZ
	for _, host := range spares {
		wanted[host] = "it is the room kept for the loss of a host"
	}
	room, none := s.roomToGrow(packing), make([]float64, len(packing.Dimensions()))
	for host := range s.Hosts {
		machine := &s.Hosts[host]
		switch {
		case machine.AlwaysOn && machine.State == cluster.HostOff:
			wanted[host] = machine.OnBecause
		case packing.On(host):
			continue
		case !room.allows(none) && (machine.State == cluster.HostUp || machine.State == cluster.HostOff):
			wanted[host] = "the load is rising"
		}
		if wanted[host] != "" {
			addTo(room, packing.Usable(host), 1)
		}
		if asleep := s.states[host] == cluster.HostOff; asleep && wanted[host] != "" {
			p.wake = append(p.wake, HostReason{machine.Name, wanted[host]})
		} else if !asleep && wanted[host] == "" && !slices.Contains(kept, host) {
			p.sleep = append(p.sleep, host)
		}
	}
}
