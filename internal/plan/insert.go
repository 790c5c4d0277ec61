package plan

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/knapsack"
)

// enoughOffers is how many hosts that admit a VM are compared, of those on and of those off.
const enoughOffers = 48

// inserter finds the host where a VM adds least to the objective.
type inserter struct {
	*Packing
	random *rand.Rand
	// blink is the chance of overlooking a host, which varies a search's choices.
	blink float64
	// invited is a host whose opening counts as paid, or Nowhere.
	invited int
	looked  int // at so many hosts

	counted []int
}

func newInserter(p *Packing, seed uint64) *inserter {
	return &inserter{Packing: p, random: rand.New(rand.NewPCG(seed, 0)), invited: Nowhere}
}

// insertAll puts each VM in turn where it adds least, and leaves out those that
// no host admits. Its mates follow at once, before others take their room.
func (p *Packing) insertAll(vms []int) {
	in := newInserter(p, 0)
	var group []int
	for _, first := range vms {
		group = p.withMates(group[:0], first)
		for _, vm := range group {
			if p.hostOf[vm] == Nowhere && !p.fixed[vm] {
				p.Put(vm, in.cheapestHost(vm))
			}
		}
	}
}

// offer is a host for a VM, with its price.
type offer struct {
	host  int
	price float64
}

// cheapestHost returns a host for a VM that has none, or Nowhere.
func (in *inserter) cheapestHost(vm int) int {
	best := offer{Nowhere, math.Inf(1)}
	for _, host := range [...]int{in.origin[vm], in.invited} {
		if host != Nowhere && !in.On(host) {
			in.consider(vm, host, &best)
		}
	}
	if origin := in.origin[vm]; origin != Nowhere && in.hostsOn > enoughOffers && in.On(origin) {
		in.consider(vm, origin, &best)
	}
	in.considerSome(vm, in.HostsOn(), &best)
	if best.host == Nowhere || !in.On(best.host) && best.host != in.invited || in.weights.Balance != 0 {
		in.considerSome(vm, in.hostsOff(), &best)
	}
	return best.host
}

func (in *inserter) considerSome(vm int, hosts []int, best *offer) {
	if len(hosts) == 0 {
		return
	}
	start, offers := in.random.IntN(len(hosts)), 0
	for _, part := range [...][]int{hosts[start:], hosts[:start]} {
		for _, host := range part {
			if in.consider(vm, host, best) {
				if offers++; offers == enoughOffers {
					return
				}
			}
		}
	}
}

func (in *inserter) consider(vm, host int, best *offer) (admitted bool) {
	if in.looked++; !in.fits(vm, host) {
		return false
	}
	in.looked += 3
	price := in.Added(vm, host) + in.tieBreak(vm, host)
	if host == in.invited && !in.On(host) {
		price -= in.opening[host]
	}
	if price >= best.price {
		return true
	}
	if in.blink > 0 && in.random.Float64() < in.blink || !in.Admits(vm, host) || !in.admitsMates(vm, host) {
		return false
	}
	*best = offer{host, price}
	return true
}

// tieBreak prefers the tightest fit among hosts that are on. Among the others it prefers the largest, if it is awake.
func (in *inserter) tieBreak(vm, host int) float64 {
	usable, load, demand := in.usable.row(host), in.load.row(host), in.demand(vm, host)
	room := 0.0
	for d, largest := range in.largest {
		if largest > 0 {
			room += (usable[d] - load[d] - demand[d]) / largest
		}
	}
	if !in.On(host) {
		if room = -room; in.hosts[host].State == cluster.HostOff {
			room += float64(len(usable))
		}
	}
	return room * in.tolerance()
}

// admitsMates reports whether the VMs that must share the VM's host, and have none yet, can follow it there.
func (in *inserter) admitsMates(vm, host int) bool {
	if len(in.rulesOf[vm]) == 0 {
		return true
	}
	in.counted = append(in.counted[:0], vm)
	in.count(vm, host, 1)
	admitted := true
	for _, r := range in.rulesOf[vm] {
		if rule := &in.rules[r]; rule.together && rule.zones == nil {
			for _, mate := range rule.members {
				if admitted && in.hostOf[mate] == Nowhere && !in.fixed[mate] && !slices.Contains(in.counted, mate) {
					admitted, in.counted = in.Admits(mate, host), append(in.counted, mate)
					in.count(mate, host, 1)
				}
			}
		}
	}
	for _, member := range in.counted {
		in.count(member, host, -1)
	}
	return admitted
}

// evict takes VMs off their hosts until what stays is within every rule, as far as they may move.
func (p *Packing) evict() {
	for _, vm := range slices.Backward(p.largestFirst(p.misplacedVMs(), p.least)) {
		if !p.fixed[vm] && p.Misplaced(vm) {
			p.takeWithMates(vm)
		}
	}
	for _, host := range p.overloadedHosts() {
		for p.Overloaded(host, p.Z) {
			vm := p.bestToEvict(host)
			if vm == Nowhere {
				break
			}
			p.takeWithMates(vm)
		}
	}
}

func (p *Packing) takeWithMates(vm int) {
	for _, mate := range p.withMates(nil, vm) {
		if !p.fixed[mate] {
			p.Take(mate)
		}
	}
}

// bestToEvict returns the smallest VM whose leaving ends a host's overload, or else the one that eases it most.
func (p *Packing) bestToEvict(host int) int {
	best, bestRank, short := Nowhere, math.Inf(1), p.shortage(host, p.Z)
	for _, vm := range p.vmsOn[host] {
		demand := p.Demand(vm, host)
		if p.fixed[vm] || demand.Mean[short] == 0 && demand.Variance == nil {
			continue
		}
		p.count(vm, host, -1)
		rank := 1 / (1 + knapsack.LargestShare(demand.Mean[short:short+1], p.largest[short:]))
		if !p.Overloaded(host, p.Z) {
			rank = -1 / (1 + p.size(demand.Mean))
		}
		p.count(vm, host, 1)
		if p.hasMates(vm) {
			rank += 2
		}
		if rank < bestRank {
			best, bestRank = vm, rank
		}
	}
	return best
}
