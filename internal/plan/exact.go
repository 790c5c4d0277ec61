package plan

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// tree is branch and bound: it gives each VM in turn, largest first, every host that it may have.
type tree struct {
	*lane
	*Packing
	order []int
	// rest and restFloor hold, for each depth, the demand of the VMs from there on and the least that they add.
	rest      matrix
	restFloor []float64
	// perUnit is the least that opening a host adds for each unit of a dimension.
	perUnit []float64
	twin    []int // an earlier host that can stand in for this one while both are empty, or Nowhere

	// leastLeaf is the least objective of a full placement. It may undercut the
	// record, which also pays for detours and spare hosts.
	leastLeaf float64
}

// provesQuickly spends a moment on branch and bound if there are only a few VMs, and reports whether that settled it.
func (l *lane) provesQuickly(prices []float64) bool {
	const fewVMs, moment = 16, 3000 * workPerStep
	trial := *l
	trial.limit = min(l.limit/2, moment)
	return l.movable() <= fewVMs && trial.branchAndBound(prices)
}

func (l *lane) movable() int {
	p := l.record.best().reached
	return len(where(len(p.vms), p.Movable))
}

// branchAndBound reports whether it has been through the whole tree.
func (l *lane) branchAndBound(prices []float64) (exhausted bool) {
	// The default search finds it a plan to beat.
	warmUp := *l
	warmUp.limit = min(l.limit/2, 2*l.movable()*l.movable()*workPerStep)
	if warmUp.spread(prices); l.done() {
		return false
	}

	t := &tree{lane: l, Packing: l.record.best().reached.Clone(), leastLeaf: math.Inf(1)}
	t.order = t.largestFirst(where(len(t.vms), t.Movable), t.least)
	for _, vm := range t.order {
		t.Take(vm)
	}
	t.prepareBounds()
	t.findTwins()
	t.branch(0, t.score(t.figures(0, nil)))
	best := l.record.best()
	if exhausted = !l.done() && best.complete(); exhausted && (t.perMove == t.weights.Moves || t.freeMoves()) {
		l.record.raise(min(t.leastLeaf, best.figures.Objective))
	}
	return exhausted
}

func (t *tree) prepareBounds() {
	perCore := math.Inf(1)
	t.perUnit = slices.Repeat([]float64{math.MaxFloat64}, len(t.dimensions))
	for _, host := range where(len(t.hosts), t.available) {
		perCore = min(perCore, t.weights.Watts*t.leastSlope(host))
		for d, usable := range t.usable.row(host) {
			if usable > 0 {
				t.perUnit[d] = min(t.perUnit[d], t.opening[host]/usable)
			}
		}
	}
	t.rest, t.restFloor = newMatrix(len(t.order)+1, len(t.dimensions)), make([]float64, len(t.order)+1)
	for depth, vm := range slices.Backward(t.order) {
		floats.AddTo(t.rest.row(depth), t.rest.row(depth+1), t.least.row(vm))
		t.restFloor[depth] = t.restFloor[depth+1]
		if busy := t.busy(t.least.row(vm)); busy > 0 {
			t.restFloor[depth] += perCore * busy
		}
	}
}

// leastSlope returns the fewest watts that one more busy core can add to a host.
func (p *problem) leastSlope(host int) float64 {
	power, slope := p.hosts[host].Power, math.Inf(1)
	if len(power) < 2 || p.busy(p.usable.row(host)) > p.cores[host] {
		slope = 0
	}
	for i := 1; i < len(power); i++ {
		slope = min(slope, (power[i]-power[i-1])*float64(len(power)-1)/cmp.Or(p.cores[host], 1))
	}
	return slope
}

func (t *tree) findTwins() {
	special := map[string]bool{}
	for vm := range t.vms {
		special[t.vms[vm].Host] = true
		for name := range t.vms[vm].Barred {
			special[name] = true
		}
	}
	t.twin = slices.Repeat([]int{Nowhere}, len(t.hosts))
	last := map[string]int{}
	for host, machine := range t.hosts {
		if special[machine.Name] {
			continue
		}
		machine.Name, machine.Address = "", ""
		key := fmt.Sprintf("%#v", machine)
		if twin, known := last[key]; known {
			t.twin[host] = twin
		}
		last[key] = host
	}
}

func (t *tree) branch(depth int, score float64) {
	t.work += 5 * len(t.hosts)
	if best := t.record.best(); t.done() || best.complete() && score+t.floor(depth) >= best.score-t.tolerance() {
		return
	}
	if depth == len(t.order) {
		t.leastLeaf = min(t.leastLeaf, t.figures(t.moves, nil).Objective)
		t.record.offer(t.Packing)
		t.work += 20 * len(t.vms)
		return
	}
	vm := t.order[depth]
	var offers []offer
	for host, twin := range t.twin {
		if (twin == Nowhere || len(t.vmsOn[twin]) > 0) && t.Admits(vm, host) {
			offers = append(offers, offer{host, t.Added(vm, host)})
		}
	}
	slices.SortStableFunc(offers, func(a, b offer) int { return cmp.Compare(a.price, b.price) })
	for _, next := range offers {
		t.Put(vm, next.host)
		t.branch(depth+1, score+next.price)
		t.Take(vm)
	}
}

// floor returns the least that the VMs from a depth on can add to the score.
func (t *tree) floor(depth int) float64 {
	opening := 0.0
	for d, wanted := range t.rest.row(depth) {
		for _, host := range t.HostsOn() {
			wanted -= max(t.usable.row(host)[d]-t.load.row(host)[d], 0)
		}
		opening = max(opening, (wanted-1e-9*t.largest[d])*t.perUnit[d])
	}
	floor := t.restFloor[depth] + opening
	for _, vm := range t.order[depth:] {
		if origin := t.origin[vm]; origin != Nowhere && !t.Admits(vm, origin) {
			floor += t.perMove
		}
	}
	if t.weights.Balance != 0 && depth < len(t.order) { // more load may undo any imbalance so far
		floor -= t.weights.Balance * t.figures(0, nil).Balance
	}
	return floor
}
