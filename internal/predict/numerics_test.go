package predict

import (
	"cmp"
	"math"
	goruntime "runtime"
	"slices"
	"testing"
	"weak"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// The graph is checked against the plain nets that predictions use, and their finite differences.
func TestTheGraphsLossAndGradient(t *testing.T) {
	random := seeded(1)
	var records []*record
	for i, run := range measuredRuns(1, 30) {
		if i%7 == 0 {
			run = killed(run.Workload, 500*mib)
		}
		r, _ := recordOf(&run)
		r.fold = uint8(i % folds)
		records = append(records, &r)
	}
	l, rows := plainFit(records, memory, nil).lessonOf(append(records, records[:3]...), memory)
	g, err := newGraph(l, 3)
	require.NoError(t, err)
	for _, weights := range [][]float64{g.weights, g.readout} {
		for i := range weights {
			weights[i] = random.NormFloat64()
		}
	}
	g.active = [folds]bool{true, true, true, true, true}
	require.NoError(t, g.run())

	for fold := range folds {
		n, gradient := g.net(fold), g.gradient(fold)
		loss := func() (total float64) {
			for _, example := range l.examples {
				if difference := n.output(rows[example.point]) - example.target; int(example.fold) != fold && (!example.atLeast || difference < 0) {
					total += math.Hypot(knee, difference) - knee
				}
			}
			return total
		}
		require.InDelta(t, loss(), g.losses[fold], 1e-9)
		for _, pair := range [][2][]float64{{n.Weights, gradient.Weights}, {n.Readout, gradient.Readout}} {
			for i, slope := range pair[1] {
				const step = 1e-7
				before := loss()
				pair[0][i] += step
				require.InDelta(t, (loss()-before)/step, slope, 1e-3)
				pair[0][i] -= step
			}
		}
	}
}

func TestTrainingLeavesNothingBehind(t *testing.T) {
	run := measuredRuns(1, 1)[0]
	r, _ := recordOf(&run)
	records := []*record{&r}
	l, _ := plainFit(records, memory, nil).lessonOf(records, memory)
	_, err := train(t.Context(), l, 2, 2, seeded(1))
	require.NoError(t, err)
	held := weak.Make(l)
	for range 3 { // gorgonia's pools are emptied over two collections
		goruntime.GC()
	}
	require.Nil(t, held.Value())
}

func TestQuantileAgreesWithSorting(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// Whole weights add up without rounding.
		all := scenarios(rapid.SliceOfN(rapid.Custom(func(t *rapid.T) scenario {
			return scenario{value: float64(rapid.IntRange(-5, 5).Draw(t, "value")), weight: float64(rapid.IntRange(1, 4).Draw(t, "weight"))}
		}), 1, 40).Draw(t, "scenarios"))
		share := float64(rapid.IntRange(0, 100).Draw(t, "share"))
		var want, below float64
		for _, s := range slices.SortedFunc(slices.Values(all), func(a, b scenario) int { return cmp.Compare(a.value, b.value) }) {
			if want, below = s.value, below+s.weight; below >= share {
				break
			}
		}
		require.InDelta(t, want, all.quantile(share), 0)
	})
}

func TestTheLadderWeighsARarePeakAgainstItsCharge(t *testing.T) {
	chances := survivalOf(scenarios{{value: 0, weight: 0.95}, {value: math.Log(4), weight: 0.05}}, 0, 1e-4)
	cheap := chances.ladder(1)
	requireSnug(t, cheap[0], 1, 1.02)
	requireSnug(t, cheap[1], 4, 1.1)
	requireSnug(t, chances.ladder(100)[0], 4, 1.1)
}
