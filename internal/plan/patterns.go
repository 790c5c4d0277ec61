package plan

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/snugvm/snug/internal/knapsack"
)

const (
	// mostRows bounds the shapes of VM and classes of host, since a pivot takes their number squared.
	mostRows = 1200
	// fewPerHost is how many VMs may share a host for patterns to pay even if no two VMs are alike.
	fewPerHost = 4.2
	// margin is the share by which a pattern must be worth more than it costs.
	margin = 1e-6
)

// patterns is column generation (Gilmore and Gomory). A pattern is the VMs of
// one host, by shape. A linear program buys fractions of patterns, and its
// duals tell a knapsack which new pattern would pay. The patterns that it buys
// most of are then fixed, a few at a time, and the rest is solved again.
type patterns struct {
	*lane
	*Packing
	random *rand.Rand

	// The program has a row for each shape and then one for each class. These hold what is not yet fixed.
	shapes  [][]int
	classes []hostClass
	program *simplex

	prices  []float64
	items   []knapsack.Item
	chooser knapsack.Chooser
}

// hostClass is hosts with equal room, and equal cost as a share of the typical one.
type hostClass struct {
	hosts []int
	room  []float64
	cost  float64
}

// packByPatterns does nothing unless the VMs come in few shapes, or few share a host.
func (l *lane) packByPatterns(prices []float64) {
	best := l.record.best().reached
	vms := where(len(best.vms), best.Movable)
	if l.done() || len(best.rules) > 0 || slices.ContainsFunc(vms, func(vm int) bool { return best.choosy[vm] || best.origin[vm] != Nowhere }) {
		return
	}
	if len(best.group(vms[:min(len(vms), 4*mostRows)])) > mostRows { // spares grouping them all
		return
	}
	g := &patterns{lane: l, Packing: best.packing(best.origin, 0), random: rand.New(rand.NewPCG(l.seed, 2)), shapes: best.group(vms)}
	g.classify()
	if len(g.classes) == 0 || len(g.shapes)+len(g.classes) > mostRows || len(vms) < 2*len(g.shapes) && float64(len(vms)) > fewPerHost*float64(best.hostsOn) {
		return
	}
	g.start(best, prices)
	if g.solve(0.003, 6) && g.weights.Watts == 0 {
		l.record.raise(g.bound())
	}
	for g.fixSome() {
		g.solve(0.03, 1)
	}
	g.build(prices)
	l.record.offer(g.Packing)
}

func (g *patterns) classify() {
	grains, amounts := slices.Clone(g.none), make([]float64, len(g.shapes))
	for d := range grains {
		for shape, vms := range g.shapes {
			amounts[shape] = g.least.row(vms[0])[d]
		}
		grains[d] = commonDivisor(amounts)
	}
	index := map[string]int{}
	for _, host := range where(len(g.hosts), g.available) {
		class := hostClass{room: floats.SubTo(slices.Clone(g.none), g.usable.row(host), g.load.row(host)), cost: g.fullCost(host) / g.typical}
		for d, grain := range grains {
			if grain > 0 { // no VMs add up to the rest
				class.room[d] = grain * math.Floor((class.room[d]+g.usable.row(host)[d]*knapsack.Slack)/grain)
			}
		}
		if g.On(host) {
			class.cost -= g.opening[host] / g.typical
		}
		key := string(appendVector(appendVector(nil, class.room), []float64{class.cost}))
		if _, known := index[key]; !known {
			index[key], g.classes = len(g.classes), append(g.classes, class)
		}
		g.classes[index[key]].hosts = append(g.classes[index[key]].hosts, host)
	}
}

// start sets the program up with the patterns of a first packing.
func (g *patterns) start(first *Packing, prices []float64) {
	g.prices = slices.Clone(prices)
	for d, largest := range g.largest {
		if largest > 0 {
			g.prices[d] += 0.01 * floats.Dot(prices, g.largest) / largest
		}
	}
	var targets []float64
	shapeOf, dearest := make([]int, len(g.vms)), 1.0
	for shape, vms := range g.shapes {
		// A little noise keeps the simplex from stalling on ties.
		targets = append(targets, float64(len(vms))-1e-4*g.random.Float64())
		g.items = append(g.items, knapsack.Item{Demand: g.least.row(vms[0])})
		for _, vm := range vms {
			shapeOf[vm] = shape
		}
	}
	for _, class := range g.classes {
		targets, dearest = append(targets, -float64(len(class.hosts))), max(dearest, class.cost)
	}
	g.program = newSimplex(targets, 10*dearest)
	seen := map[string]bool{}
	for class := range g.classes {
		for _, host := range g.classes[class].hosts {
			var contents []int
			for _, vm := range first.vmsOn[host] {
				if !g.fixed[vm] {
					contents = append(contents, shapeOf[vm])
				}
			}
			if len(contents) > 0 {
				g.addOnce(class, contents, seen)
			}
		}
	}
}

// addOnce adds a pattern as a column, whose last entry is for its class.
func (g *patterns) addOnce(class int, contents []int, seen map[string]bool) {
	slices.Sort(contents)
	key := fmt.Sprint(class, contents)
	if seen[key] {
		return
	}
	seen[key] = true
	c := &column{cost: g.classes[class].cost}
	for i, shape := range contents {
		if i == 0 || shape != contents[i-1] {
			c.entries = append(c.entries, entry{row: shape})
		}
		c.entries[len(c.entries)-1].value++
	}
	c.entries = append(c.entries, entry{len(g.shapes) + class, -1})
	g.program.add(c)
}

// read returns a column's class and its VMs that are not yet fixed, of which there are none if it is no pattern.
func (g *patterns) read(c *column) (class int, contents []int) {
	last := len(c.entries) - 1
	for _, e := range c.entries[:last] {
		for range min(int(e.value), len(g.shapes[e.row])) {
			contents = append(contents, e.row)
		}
	}
	return c.entries[last].row - len(g.shapes), contents
}

// solve adds patterns until the program has gained less than a share of a host
// in so many rounds of rising effort. It reports whether it has shown that no pattern would pay.
func (g *patterns) solve(share float64, rounds int) (proved bool) {
	for last, stalls := math.Inf(1), 0; ; {
		for pivots := 0; pivots < 20*len(g.program.basis) && !g.spent() && g.program.step(); {
			pivots++
		}
		objective := g.program.objective()
		if stalls++; last-objective >= share {
			stalls /= 4
		}
		if last = objective; g.spent() || stalls >= rounds {
			return false
		}
		g.program.prune(3 * len(g.program.basis))
		if g.generate(1 << (2 * stalls)) {
			return true
		}
	}
}

// spent passes the work done on to the lane, and reports whether that is done.
func (g *patterns) spent() bool {
	g.work += g.program.work + g.chooser.Work/2
	g.program.work, g.chooser.Work = 0, 0
	return g.done()
}

// fixSome fills hosts with the patterns that are bought whole, or else with the one that comes closest. It reports whether there was any.
func (g *patterns) fixSome() (fixed bool) {
	amounts := slices.Clone(g.program.amounts)
	for _, row := range sortBy(where(len(amounts), always), func(row int) float64 { return -amounts[row] }) {
		times := int(amounts[row] + 0.1)
		if !fixed && amounts[row] > smallestPivot || g.done() && amounts[row] > 0.5 {
			times = max(times, 1)
		}
		for range times {
			class, contents := g.read(g.program.basis[row])
			if len(contents) == 0 || len(g.classes[class].hosts) == 0 {
				break
			}
			host := pop(&g.classes[class].hosts)
			for _, shape := range contents {
				g.Put(pop(&g.shapes[shape]), host)
			}
			g.program.lower(g.program.basis[row], 1)
			fixed = true
		}
	}
	return fixed && !g.done()
}

func pop(list *[]int) int {
	first := (*list)[0]
	*list = (*list)[1:]
	return first
}
