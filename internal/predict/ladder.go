package predict

import "math"

// The candidate sizes: a grid that is finest near the median, and then a tail of wider steps.
const (
	gridSizes = 56
	tailSizes = 12
	sizes     = gridSizes + tailSizes
)

// survival is the chance that a task needs more than each candidate size.
type survival struct {
	size, chance [sizes]float64
}

// survivalOf smooths scenarios with a heavy-tailed kernel of the given width: Student's t with two degrees of freedom.
func survivalOf(all scenarios, median, width float64) *survival {
	highest := median
	for _, scenario := range all {
		highest = max(highest, scenario.value)
	}
	span := highest - median + 6*width

	// Scenarios between two grid points act as one, at their mean. So do all those below the median.
	var bins [gridSizes + 1]scenario
	for _, scenario := range all {
		bin, above := &bins[gridSizes], scenario.value-median
		if above >= 0 {
			bin = &bins[int(math.Sqrt(above/span)*(gridSizes-1))]
		}
		bin.value += scenario.weight * above
		bin.weight += scenario.weight
	}
	var s survival
	var above [sizes]float64
	step := span * 2 / gridSizes
	stretch := math.Pow(max(0.7/step, 1), 1.0/tailSizes)
	for i := range above {
		if i < gridSizes {
			above[i] = span * float64(i*i) / ((gridSizes - 1) * (gridSizes - 1))
		} else {
			step *= stretch
			above[i] = above[i-1] + step
		}
		s.size[i] = math.Exp(median + above[i])
	}
	for _, bin := range bins {
		if bin.weight == 0 {
			continue
		}
		centre, scale := bin.value/bin.weight, 1/width
		for i := range above {
			t := (above[i] - centre) * scale
			s.chance[i] += bin.weight * (0.5 - 0.5*t/math.Sqrt(2+t*t))
		}
	}
	return &s
}

// ladder returns the sizes to try in turn that waste least on average. An attempt that
// fails wastes all that it was given, and pays the charge besides.
func (s *survival) ladder(charge float64) []float64 {
	// cost[i] is what is still to pay, over all scenarios, once size i has been given.
	var cost [sizes]float64
	var next [sizes]int
	cheapest := func(from int, chance float64) (best int, least float64) {
		least = math.Inf(1)
		for i := from; i < sizes; i++ {
			if total := chance*s.size[i] + cost[i]; total < least {
				best, least = i, total
			}
		}
		return best, least
	}
	cost[sizes-1] = s.chance[sizes-1] * (charge + 2*s.size[sizes-1])
	for i := sizes - 2; i >= 0; i-- {
		next[i], cost[i] = cheapest(i+1, s.chance[i])
		cost[i] += s.chance[i] * charge
	}
	at, _ := cheapest(0, 1)
	rungs := append(make([]float64, 0, attempts), s.size[at])
	for at = next[at]; at != 0 && len(rungs) < attempts; at = next[at] {
		rungs = append(rungs, s.size[at])
	}
	return rungs
}
