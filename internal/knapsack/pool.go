package knapsack

import (
	"math"
	"slices"
)

// Item is a number of equal demands.
type Item struct {
	Demand []float64
	// Gain is what placing one of them is worth.
	Gain  float64
	Count int
}

// Pool holds the items that wait for a host, and finds the one that Toyoda's
// heuristic places next: the greatest gain for its penalty, where the penalty
// is the product of its demand and the host's load, as shares of capacity.
//
// That is the least weighted sum of demand per gain, so the pool is a k-d tree
// whose nodes know the least demand and the least demand per gain below them.
// The first prunes what cannot fit, and the second what cannot win.
type Pool struct {
	// Tolerance is the share by which [Pool.Best] may miss the best, to be quicker.
	Tolerance float64

	dimensions int
	counts     []int
	// order lists the items leaf by leaf, and position is its inverse.
	order, position []int32
	// points holds, in that order, each item's demand and then its demand per gain.
	points []float64
	// least holds the least of each coordinate below each node, and earliest the
	// first item there. Node n has the children 2n and 2n+1.
	least    []float64
	earliest []int32
	leaves   int
	query    query
}

const (
	leafSize = 8
	noItem   = math.MaxInt32
)

// query is the state of one search through the tree.
type query struct {
	room, weight []float64
	allowed      func(item int) bool
	best         int32
	penalty      float64
}

// NewPool indexes the items.
func NewPool(items []Item) *Pool {
	p := &Pool{counts: make([]int, len(items)), order: make([]int32, len(items)), position: make([]int32, len(items)), leaves: 1}
	if len(items) > 0 {
		p.dimensions = len(items[0].Demand)
	}
	for p.leaves*leafSize < len(items) {
		p.leaves *= 2
	}
	p.points = make([]float64, 0, 2*p.dimensions*len(items))
	for i, item := range items {
		p.counts[i], p.order[i] = item.Count, int32(i)
		p.points = append(p.points, item.Demand...)
		for _, amount := range item.Demand {
			p.points = append(p.points, amount/max(item.Gain, 1e-100))
		}
	}
	p.arrange()
	for position, item := range p.order {
		p.position[item] = int32(position)
	}
	p.least, p.earliest = make([]float64, 2*p.leaves*2*p.dimensions), make([]int32, 2*p.leaves)
	for node := 2*p.leaves - 1; node > 0; node-- {
		p.summarise(node)
	}
	p.query.room, p.query.weight = make([]float64, p.dimensions), make([]float64, p.dimensions)
	return p
}

// Left returns how many of an item still wait.
func (p *Pool) Left(item int) int { return p.counts[item] }

// Empty reports whether nothing waits.
func (p *Pool) Empty() bool { return p.earliest[1] == noItem }

// Take removes one of an item.
func (p *Pool) Take(item int) {
	if p.counts[item]--; p.counts[item] > 0 {
		return
	}
	for node := p.leaves + int(p.position[item])/leafSize; node > 0; node /= 2 {
		p.summarise(node)
	}
}

// Best returns the item to place next on a host that carries used, among those
// that fit and, unless it is nil, are allowed. Of equally good items it returns
// the earliest.
func (p *Pool) Best(capacity, used []float64, allowed func(item int) bool) (item int, found bool) {
	if p.Empty() {
		return 0, false
	}
	q := &p.query
	empty := !slices.ContainsFunc(used, func(amount float64) bool { return amount > 0 })
	for d, limit := range capacity {
		q.room[d] = limit*(1+Slack) - used[d]
		switch {
		case limit <= 0:
			q.weight[d] = 0
		case empty: // Toyoda counts an empty host as evenly loaded
			q.weight[d] = 1 / limit
		default:
			q.weight[d] = used[d] / limit / limit
		}
	}
	q.allowed, q.best, q.penalty = allowed, noItem, math.MaxFloat64
	p.visit(1, q.rate(p.corner(1)))
	return int(q.best), q.best != noItem
}

// rate returns a point's penalty per gain, or infinity if it does not fit.
func (q *query) rate(point []float64) float64 {
	penalty, perGain := 0.0, point[len(q.room):]
	for d, room := range q.room {
		if point[d] > room {
			return math.Inf(1)
		}
		penalty += q.weight[d] * perGain[d]
	}
	return penalty
}

func (q *query) beaten(penalty float64, item int32) bool {
	return penalty < q.penalty || penalty == q.penalty && item < q.best
}

func (p *Pool) visit(node int, bound float64) {
	q := &p.query
	if !q.beaten(bound*(1+p.Tolerance), p.earliest[node]) {
		return
	}
	if node >= p.leaves {
		for position, end := p.span(node); position < end; position++ {
			item := p.order[position]
			if penalty := q.rate(p.point(position)); q.beaten(penalty, item) && p.counts[item] > 0 && (q.allowed == nil || q.allowed(int(item))) {
				q.best, q.penalty = item, penalty
			}
		}
		return
	}
	near, far := 2*node, 2*node+1
	nearBound, farBound := q.rate(p.corner(near)), q.rate(p.corner(far))
	if farBound < nearBound {
		near, far, nearBound, farBound = far, near, farBound, nearBound
	}
	p.visit(near, nearBound)
	p.visit(far, farBound)
}

// summarise recomputes what a node knows of the items that wait below it.
func (p *Pool) summarise(node int) {
	corner := p.corner(node)
	for c := range corner {
		corner[c] = math.Inf(1)
	}
	p.earliest[node] = noItem
	include := func(point []float64, item int32) {
		for c, value := range point {
			if value < corner[c] {
				corner[c] = value
			}
		}
		p.earliest[node] = min(p.earliest[node], item)
	}
	if node < p.leaves {
		include(p.corner(2*node), p.earliest[2*node])
		include(p.corner(2*node+1), p.earliest[2*node+1])
		return
	}
	for position, end := p.span(node); position < end; position++ {
		if item := p.order[position]; p.counts[item] > 0 {
			include(p.point(position), item)
		}
	}
}

// span returns the positions of a leaf's items.
func (p *Pool) span(leaf int) (start, end int) {
	start = (leaf - p.leaves) * leafSize
	return start, min(start+leafSize, len(p.order))
}

func (p *Pool) point(position int) []float64 {
	return p.points[position*2*p.dimensions:][:2*p.dimensions]
}

func (p *Pool) corner(node int) []float64 { return p.least[node*2*p.dimensions:][:2*p.dimensions] }
