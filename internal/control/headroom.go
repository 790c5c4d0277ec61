package control

import (
	"math"
	"slices"

	"github.com/snugvm/snug/internal/cluster"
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
		for d, usable := range p.Usable(host) {
			room[d] += max(usable-peakOf(p.Load(host), d, z), 0)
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

// standby is [plan.Packing.Standby] at a level, with room also for the guests that only snug may not move.
func (s *snapshot) standby(p *plan.Packing, z float64) (standby, fatal []int) {
	if s.Limits.SpareHosts <= 0 {
		return nil, nil
	}
	if s.rescue == nil {
		c := s.Cluster
		c.VMs = slices.Clone(c.VMs)
		for _, vm := range s.survivors {
			c.VMs[vm].Pinned = false
		}
		s.rescue = s.packing(&c)
	}
	for vm := range s.VMs {
		if s.rescue.HostOf(vm) != p.HostOf(vm) {
			s.rescue.Put(vm, p.HostOf(vm))
		}
	}
	s.rescue.Z = z
	return s.rescue.Standby()
}

// planPower says which hosts to wake and which may sleep, as the cluster stands.
func (s *snapshot) planPower(p *proposal, packing *plan.Packing) {
	if s.Instant {
		return
	}
	wanted := map[int]string{}
	// A spare is woken at the level of eviction and let go only at that of admission, so that it does not flap.
	kept, _ := s.standby(packing, s.admitZ)
	spares, _ := s.standby(packing, s.evictZ)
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
