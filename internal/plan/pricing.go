package plan

import (
	"cmp"

	"github.com/snugvm/snug/internal/knapsack"
)

// generate looks for patterns that pay, and reports whether it has shown that there are none. Those in
// the basis break even, so it is cheapest to take a few VMs out of one of them and refill it.
func (g *patterns) generate(effort int) (proved bool) {
	for shape, vms := range g.shapes {
		g.items[shape].Gain, g.items[shape].Count = g.program.duals[shape], len(vms)
	}
	g.chooser.Reset(g.items, g.prices)
	seen := map[string]bool{}
	refill := func(class int, kept []int, work int) (exhaustive bool) {
		if len(g.classes[class].hosts) == 0 {
			return true
		}
		contents, exhaustive := g.chooser.Choose(g.classes[class].room, kept, g.breakEven(class)*(1+margin)+margin, work)
		if len(contents) > 0 {
			g.addOnce(class, contents, seen)
		}
		return exhaustive && !g.spent()
	}
	for _, c := range g.program.basis {
		if class, contents := g.read(c); len(contents) > 0 {
			g.random.Shuffle(len(contents), func(i, j int) { contents[i], contents[j] = contents[j], contents[i] })
			refill(class, contents[min(1+g.random.IntN(3+len(contents)/2), len(contents)-1):], 1000*min(effort, 16))
		}
	}
	proved = true
	for class := range g.classes {
		if effort > 1 {
			g.chooser.Reset(g.items, g.scarcity(class))
		}
		proved = refill(class, nil, 2000*effort/(1+len(g.classes)/8)) && proved
	}
	return proved && len(seen) == 0
}

// scarcity prices the dimensions for one class, as the duals of its knapsack with VMs cut at will.
func (g *patterns) scarcity(class int) []float64 {
	targets := make([]float64, len(g.dimensions))
	for d, room := range g.classes[class].room {
		targets[d] = -room / cmp.Or(g.largest[d], 1)
	}
	relaxed := newSimplex(targets, 1e6)
	for _, item := range g.items {
		c := &column{cost: -item.Gain}
		for d, amount := range item.Demand {
			c.entries = append(c.entries, entry{d, -amount / cmp.Or(g.largest[d], 1)})
		}
		if item.Count > 0 && knapsack.Fits(g.classes[class].room, knapsack.Load{Mean: g.none}, knapsack.Load{Mean: item.Demand}, 0) {
			relaxed.add(c)
		}
	}
	for pivots := 0; pivots < 10*len(targets) && relaxed.step(); {
		pivots++
	}
	g.work += relaxed.work + 20*len(g.items)
	for d, dual := range relaxed.duals {
		targets[d] = (max(dual, 0) + negligible) / cmp.Or(g.largest[d], 1)
	}
	return targets
}

// breakEven is what the VMs of a host must be worth, where hosts of its class may be scarce.
func (g *patterns) breakEven(class int) float64 {
	return g.classes[class].cost + max(g.program.duals[len(g.shapes)+class], 0)
}

// bound is the Lagrangian bound of duals under which no pattern pays.
func (g *patterns) bound() float64 {
	bound := 0.0
	for shape, vms := range g.shapes {
		bound += max(g.program.duals[shape], 0) * float64(len(vms)) / (1 + margin)
	}
	for i, class := range g.classes {
		bound -= (g.breakEven(i) - class.cost + margin) * float64(len(class.hosts))
	}
	return g.roundUp(g.figures(0, nil).Objective + bound*g.typical)
}
