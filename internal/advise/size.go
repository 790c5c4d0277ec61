package advise

import (
	"fmt"
	"math"
	"time"

	"github.com/snugvm/snug/internal/cluster"
)

const (
	// headroom is what a suggested size leaves above the peak.
	headroom = 1.3
	// worthwhile is the most of its size that a smaller one may be, to be worth a restart.
	worthwhile = 0.75
	// full is the share of its size from which a VM is at its limit, and growth what it then gets.
	full, growth = 0.9, 1.5
	// lasting is how long a VM must be at a limit. Less is a boot or a backup.
	lasting = 8 * time.Hour

	memoryGrain = 256 << 20
)

func review(vm *cluster.VM, p *profile) VM {
	reviewed := VM{
		Name: vm.Name, Host: vm.Host, Kind: vm.Kind, Size: vm.Demand, PinnedBecause: vm.PinnedBecause,
		History: cluster.Seconds(p.covered().Seconds()), Thin: p.thin(),
		PeakCPU: p.peakCPU, PeakMemoryBytes: p.peakMemory, PeakFootprintBytes: p.footprint,
	}
	for _, change := range []Change{sizeCPU(vm.Demand[cluster.CPU], p), sizeMemory(vm, p)} {
		if change.Finding != "" && change.Size > 0 {
			reviewed.Changes = append(reviewed.Changes, change)
		}
	}
	return reviewed
}

func sizeCPU(size float64, p *profile) Change {
	var saturated time.Duration
	for _, cores := range p.sorted {
		if cores >= full*size {
			saturated += Step
		}
	}
	if saturated >= max(lasting, p.covered()/20) {
		return Change{cluster.CPU, Starved, size, math.Ceil(growth * size), fmt.Sprintf("at its limit for %.0f hours", saturated.Hours())}
	}
	peak := p.peakCPU.Or(size)
	if suggested := max(math.Ceil(headroom*peak), 1); !p.thin() && suggested <= worthwhile*size {
		return Change{cluster.CPU, Oversized, size, suggested, "its peak was " + cluster.FormatAmount(cluster.CPU, peak)}
	}
	return Change{}
}

// sizeMemory goes by need alone. A footprint says neither way: page cache fills whatever there is.
func sizeMemory(vm *cluster.VM, p *profile) Change {
	size, need := vm.Demand[cluster.Memory], p.peakMemory.Or(0)
	reason := "it needed " + cluster.FormatAmount(cluster.Memory, need) + " at most"
	switch {
	case need >= full*size:
		return Change{cluster.Memory, Starved, size, roundUp(headroom * max(need, size)), reason}
	case p.stalledFor >= lasting:
		return Change{cluster.Memory, Starved, size, roundUp(growth * size), fmt.Sprintf("it waited for memory in %.0f hours", p.stalledFor.Hours())}
	}
	if suggested := memoryFor(vm, p); suggested <= worthwhile*size {
		return Change{cluster.Memory, Oversized, size, suggested, reason}
	}
	return Change{}
}

// memoryFor returns the least memory that the history vouches for, which may be all that the VM has.
func memoryFor(vm *cluster.VM, p *profile) float64 {
	size, least := vm.Demand[cluster.Memory], 1.0*memoryGrain
	if p.thin() || p.needSeen < enough || p.stalledFor > 0 {
		return size
	}
	if vm.Kind != cluster.KindLXC {
		least *= 4 // for a kernel of its own, and its updates
	}
	return min(size, max(roundUp(headroom*p.peakMemory.Or(size)), least))
}

func roundUp(bytes float64) float64 { return math.Ceil(bytes/memoryGrain) * memoryGrain }
