package knapsack_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/snugvm/snug/internal/knapsack"
)

func greatestGain(items []knapsack.Item, cpu, memory float64) (best float64) {
	if len(items) == 0 {
		return 0
	}
	for n := 0.0; n <= float64(items[0].Count); n++ {
		if cpu, memory := cpu-n*items[0].Demand[0], memory-n*items[0].Demand[1]; cpu >= 0 && memory >= 0 {
			best = max(best, n*items[0].Gain+greatestGain(items[1:], cpu, memory))
		}
	}
	return best
}

func TestChooserAgainstBruteForce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		number := func(low, high int) float64 { return float64(rapid.IntRange(low, high).Draw(t, "number")) }
		items := make([]knapsack.Item, rapid.IntRange(1, 7).Draw(t, "items"))
		for i := range items {
			items[i] = knapsack.Item{Demand: []float64{number(0, 9), number(1, 9)}, Gain: number(0, 20), Count: int(number(0, 3))}
		}
		var chooser knapsack.Chooser
		chooser.Reset(items, []float64{number(1, 5), number(1, 5)})
		chosen, exhaustive := chooser.Choose([]float64{20, 25}, nil, 0, math.MaxInt32)
		gain := 0.0
		for _, item := range chosen {
			gain += items[item].Gain
		}
		require.True(t, exhaustive)
		require.InDelta(t, greatestGain(items, 20, 25), gain, 1e-9)
	})
}
