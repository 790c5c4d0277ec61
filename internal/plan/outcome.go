package plan

import (
	"slices"
	"sort"
	"sync"

	"github.com/snugvm/snug/internal/cluster"
)

// outcome is what comes of trying to reach a packing. It is always safe to carry out.
type outcome struct {
	reached        *Packing
	waves          [][]move
	standby, fatal []int
	refused        []int // new VMs that would take the spare room
	figures        Figures

	// Outcomes are ranked by these three, in this order.
	breaches float64
	leftOut  int
	score    float64
}

// settle orders the moves to a packing, then starts its new VMs.
func (p *Packing) settle() *outcome {
	o := &outcome{}
	o.waves, o.reached = p.sequence()
	var started, displaced []int
	for vm, host := range p.hostOf {
		if host == Nowhere || p.origin[vm] != Nowhere {
			continue
		}
		if started = append(started, vm); o.reached.Admits(vm, host) {
			o.reached.Put(vm, host)
		} else { // a VM that could not leave is in its place
			displaced = append(displaced, vm)
		}
	}
	o.reached.insertAll(displaced)
	if o.standby, o.fatal = o.reached.Standby(); o.fatal != nil && len(started) > 0 {
		o.refuseSome(started)
	}
	moves := 0
	for _, wave := range o.waves {
		moves += len(wave)
	}
	o.figures = o.reached.figures(moves, o.standby)
	o.breaches, o.leftOut, o.score = o.sumBreaches(), len(o.reached.waiting()), p.score(o.figures)
	return o
}

// refuseSome leaves out the largest new VMs, as few as will keep the spare room.
func (o *outcome) refuseSome(started []int) {
	p := o.reached
	hostOf := slices.Clone(p.hostOf)
	p.largestFirst(started, p.least)
	refuse := func(count int) (enough bool) {
		for i, vm := range started {
			if p.Take(vm); i >= count {
				p.Put(vm, hostOf[vm])
			}
		}
		o.refused = started[:count]
		o.standby, o.fatal = p.Standby()
		return o.fatal == nil
	}
	refuse(sort.Search(len(started), refuse))
}

// sumBreaches counts what is still wrong, so that less overload counts for less.
func (o *outcome) sumBreaches() (breaches float64) {
	p := o.reached
	for _, host := range p.overloadedHosts() {
		breaches += 2 - 1/p.Risk(host, p.Z)
	}
	if o.fatal != nil {
		breaches++
	}
	return breaches + float64(len(p.misplacedVMs()))
}

// overloadedHosts leaves out those that are lost, of which nothing is known.
func (p *Packing) overloadedHosts() []int {
	return where(len(p.hosts), func(host int) bool { return p.Overloaded(host, p.Z) && p.hosts[host].State != cluster.HostLost })
}

func (p *Packing) misplacedVMs() []int { return where(len(p.vms), p.Misplaced) }

func (o *outcome) complete() bool { return o.breaches == 0 && o.leftOut == 0 }

func (o *outcome) betterThan(other *outcome) bool {
	const rounding = 1e-9
	switch {
	case o.breaches < other.breaches-rounding || o.breaches > other.breaches+rounding:
		return o.breaches < other.breaches
	case o.leftOut != other.leftOut:
		return o.leftOut < other.leftOut
	}
	return o.score < other.score-o.reached.tolerance()
}

// record holds the best outcome so far, for searches that run side by side.
type record struct {
	bound float64
	mutex sync.Mutex
	held  *outcome
}

func (r *record) best() *outcome {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.held
}

// offer settles a packing and keeps the outcome if it is the best.
func (r *record) offer(p *Packing) *outcome {
	o := p.settle()
	r.keep(o)
	return o
}

func (r *record) keep(o *outcome) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if o.betterThan(r.held) {
		r.held = o
	}
}

// raise takes note of a lower bound.
func (r *record) raise(bound float64) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.bound = max(r.bound, bound)
}

// unbeatable reports whether the best outcome has reached the lower bound.
func (r *record) unbeatable() bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.held.complete() && r.held.score <= r.bound+r.held.reached.tolerance()
}
