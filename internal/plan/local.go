package plan

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/snugvm/snug/internal/search"
)

// neighbourhood offers a packing's shifts and swaps to the searches of package search.
type neighbourhood struct {
	*Packing
	movable []int
	best    []int
}

// shift sends a VM to a host. In a swap, other goes the opposite way; otherwise it is the same VM.
type shift struct{ vm, other, from, to int }

// workPerProposal is about how many placements could be looked at in the time of one proposal.
const workPerProposal = 20

func (l *lane) searchLocally(method search.Method) {
	if l.done() {
		return
	}
	n := &neighbourhood{Packing: l.record.best().reached.Clone()}
	n.evict()
	n.movable, n.best = where(len(n.vms), n.Movable), slices.Clone(n.hostOf)
	if len(n.hosts) > 0 {
		search.Run(l.ctx, n, search.Options{Method: method, Steps: l.limit / workPerProposal, Seed: l.seed})
		l.record.offer(n.packing(n.best, n.Z))
	}
}

// Propose implements [search.Problem].
func (n *neighbourhood) Propose(random *rand.Rand) (shift, float64) {
	s := shift{vm: pick(random, n.movable), other: pick(random, n.movable)}
	s.from, s.to = n.hostOf[s.vm], n.hostOf[s.other]
	if luck := random.IntN(8); luck == 0 || s.to == Nowhere {
		s.other, s.to = s.vm, random.IntN(len(n.hosts))
	} else if luck < 4 {
		s.other = s.vm
	}
	if s.from == s.to {
		return s, math.Inf(1)
	}
	delta := -n.lift(s.vm)
	if s.other != s.vm {
		delta -= n.lift(s.other)
		delta += n.drop(s.other, s.from)
	}
	delta += n.drop(s.vm, s.to)
	n.Put(s.other, s.to)
	n.Put(s.vm, s.from)
	return s, delta
}

// lift takes a VM off its host and returns what it added there.
func (n *neighbourhood) lift(vm int) float64 {
	host := n.hostOf[vm]
	n.Take(vm)
	return n.charge(vm, host)
}

// drop puts a VM on a host and returns what it adds, which is infinite if it may not go there.
func (n *neighbourhood) drop(vm, host int) float64 {
	if host != Nowhere && !n.Admits(vm, host) {
		return math.Inf(1)
	}
	defer n.Put(vm, host)
	return n.charge(vm, host)
}

// charge is [Packing.Added] with a slight reward for fuller hosts. Without it
// every move would score the same until the one that empties a host.
func (n *neighbourhood) charge(vm, host int) float64 {
	if host == Nowhere {
		return n.penalty(vm)
	}
	reward, load := 0.0, n.load.row(host)
	for d, amount := range n.demand(vm, host) {
		if usable := n.usable.row(host)[d]; usable > 0 {
			reward += amount * (2*load[d] + amount) / (usable * usable)
		}
	}
	return n.Added(vm, host) - 1e-4*n.typical*reward
}

// Apply implements [search.Problem].
func (n *neighbourhood) Apply(s shift) {
	n.Put(s.other, s.from)
	n.Put(s.vm, s.to)
}

// Touches implements [search.Problem].
func (n *neighbourhood) Touches(s shift) (first, second int) { return s.vm, s.other }

// KeepBest implements [search.Problem].
func (n *neighbourhood) KeepBest() { copy(n.best, n.hostOf) }
