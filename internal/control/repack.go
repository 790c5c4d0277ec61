package control

import (
	"cmp"
	"math"
	"slices"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/knapsack"
	"github.com/snugvm/snug/internal/plan"
)

const (
	// emptyingPatience is how many hosts in a row, and one more in a hundred, may resist being emptied before a round gives up.
	emptyingPatience = 4
	// mostTries is how many VMs are tried for one relief, and how many hosts in the simulator for one VM.
	mostTries = 8
)

// repacker changes a packing, one VM or one host at a time. Within a round a host either gives
// VMs up or takes them, so its moves are safe in any order, and any of them may fail alone.
type repacker struct {
	*chooser
	took    []bool // by host
	budget  int
	reasons map[string]string // by VM
	// needed means that some move is not made to save energy, and so need not repay.
	needed bool
	// stuck are the hosts that stay overloaded, and the VMs that stay where they should not be.
	stuckHosts, stuckVMs []int
}

func newRepacker(s *snapshot, p *plan.Packing) *repacker {
	return &repacker{chooser: newChooser(s, p), took: make([]bool, len(s.Hosts)), budget: s.budget, reasons: map[string]string{}}
}

// consolidate is the default policy.
func (r *repacker) consolidate() {
	for vm := range r.s.VMs {
		if r.Misplaced(vm) {
			r.mend(vm)
		}
	}
	var overloaded []int
	for _, host := range r.HostsOn() {
		if r.Overloaded(host, r.s.evictZ) && !r.s.closed[host] && r.s.Hosts[host].State == cluster.HostUp {
			overloaded = append(overloaded, host)
		}
	}
	for _, host := range overloaded {
		r.relieve(host)
	}
	if !r.s.green {
		r.emptyHosts()
	}
}

// mend moves a VM off a host that drains, or where it breaks a rule. A drain is the operator's wish, and outside the budget.
func (r *repacker) mend(vm int) {
	source := r.HostOf(vm)
	reason, draining := "it breaks a rule on "+r.s.Hosts[source].Name, r.s.Hosts[source].State == cluster.HostDrain
	if draining {
		reason = r.s.Hosts[source].Name + " is draining"
	}
	if !r.Movable(vm) || r.took[source] || !draining && r.budget == 0 || !r.shift(vm, reason) {
		r.stuckVMs = append(r.stuckVMs, vm)
	} else if !draining {
		r.budget--
	}
}

// relieve moves VMs off a host until it is safe: the least that cures it, or else the one that eases it most.
func (r *repacker) relieve(host int) {
	for r.Overloaded(host, r.s.evictZ) {
		nothing := knapsack.Load{Mean: make([]float64, len(r.largest))}
		reason := "relieves " + r.s.Hosts[host].Name + ", which is likely to be short of " +
			r.Dimensions()[knapsack.Shortage(r.Usable(host), r.Load(host), nothing, r.s.evictZ)]
		risk := r.Risk(host, r.s.evictZ)
		vms := sortedBy(r.movableOn(host), func(vm int) float64 {
			r.Packing.Take(vm)
			defer r.Packing.Put(vm, host)
			switch left := r.Risk(host, r.s.evictZ); {
			case left >= risk:
				return math.Inf(1)
			case left > 1:
				return left
			default:
				return -left
			}
		})
		if r.budget == 0 || !slices.ContainsFunc(vms[:min(len(vms), mostTries)], func(vm int) bool { return r.shift(vm, reason) }) {
			r.stuckHosts = append(r.stuckHosts, host)
			return
		}
		r.budget--
	}
}

// shift makes a move that is needed, for which a host may be woken.
func (r *repacker) shift(vm int, reason string) bool {
	source := r.HostOf(vm)
	r.Take(vm)
	target := r.choose(vm, source, math.Inf(1), r.withstands)
	if target == plan.Nowhere {
		r.Put(vm, source)
		return false
	}
	r.Put(vm, target)
	r.gave[source], r.took[target], r.needed, r.reasons[r.s.VMs[vm].Name] = true, true, true, reason
	return true
}

// emptyHosts empties those that do least for what they cost, while the others have room.
func (r *repacker) emptyHosts() {
	var candidates []int
	for _, host := range r.HostsOn() {
		if machine := &r.s.Hosts[host]; !machine.AlwaysOn && !r.s.closed[host] && machine.State != cluster.HostLost {
			candidates = append(candidates, host)
		}
	}
	room, failures := r.s.roomToGrow(r.Packing), 0
	standby, _ := r.s.standby(r.Packing, r.Z)
	for _, host := range sortedBy(candidates, func(host int) float64 { return r.Risk(host, r.Z) / max(r.waste[host], math.SmallestNonzeroFloat32) }) {
		vms := r.movableOn(host)
		if r.took[host] || len(vms) == 0 || len(vms) < len(r.VMsOn(host)) || len(vms) > r.budget || !room.allows(r.Usable(host)) {
			continue
		}
		if r.empty(host, r.largestFirst(vms), len(standby)) {
			addTo(room, r.Usable(host), -1)
			failures = 0
		} else if failures++; failures >= emptyingPatience+len(candidates)/100 {
			return
		}
	}
}

// empty moves all of a host's VMs or none. It wakes only a host that wastes less.
func (r *repacker) empty(host int, vms []int, standby int) bool {
	// Most attempts fail for lack of room, which is found without the simulator.
	if r.spread(host, vms, func(int, int) bool { return true }) && r.spread(host, vms, r.withstands) {
		if after, fatal := r.s.standby(r.Packing, r.Z); fatal == nil && len(after) <= standby {
			reason := "empties " + r.s.Hosts[host].Name + r.s.saving(host)
			for _, vm := range vms {
				r.took[r.HostOf(vm)], r.reasons[r.s.VMs[vm].Name] = true, reason
			}
			r.gave[host], r.budget = true, r.budget-len(vms)
			return true
		}
	}
	for _, vm := range vms {
		r.Put(vm, host)
	}
	return false
}

// spread puts the VMs of a host on others, and reports whether all have found one and that pays.
func (r *repacker) spread(host int, vms []int, withstands func(vm, host int) bool) bool {
	for _, vm := range vms {
		r.Put(vm, host)
	}
	gain := 0.0
	for _, vm := range vms {
		r.Take(vm)
		gain += r.Added(vm, host)
	}
	for _, vm := range vms {
		target := r.choose(vm, host, r.waste[host], withstands)
		if target == plan.Nowhere {
			return false
		}
		gain -= r.Added(vm, target)
		r.Put(vm, target)
	}
	return gain > 0
}

func (r *repacker) movableOn(host int) []int {
	return slices.DeleteFunc(slices.Clone(r.VMsOn(host)), func(vm int) bool { return !r.Movable(vm) })
}

func (r *repacker) largestFirst(vms []int) []int {
	return sortedBy(vms, func(vm int) float64 { return -knapsack.LargestShare(r.Demand(vm, 0).Mean, r.largest) })
}

// sortedBy orders indices in place by a rising key, and leaves out those whose key is infinite.
func sortedBy(indices []int, key func(int) float64) []int {
	type keyed struct {
		key   float64
		index int
	}
	all := make([]keyed, 0, len(indices))
	for _, index := range indices {
		if key := key(index); !math.IsInf(key, 1) {
			all = append(all, keyed{key, index})
		}
	}
	slices.SortFunc(all, func(a, b keyed) int { return cmp.Or(cmp.Compare(a.key, b.key), a.index-b.index) })
	for i := range all {
		indices[i] = all[i].index
	}
	return indices[:len(all)]
}
