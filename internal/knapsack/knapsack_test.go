package knapsack_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"pgregory.net/rapid"

	"github.com/snugvm/snug/internal/knapsack"
)

func fixed(amounts ...float64) knapsack.Load { return knapsack.Load{Mean: amounts} }

func TestFitsForgivesRoundingOnly(t *testing.T) {
	require.True(t, knapsack.Fits([]float64{0.3}, fixed(0.1), fixed(0.2), 0))
	require.False(t, knapsack.Fits([]float64{0.3}, fixed(0.1), fixed(0.200001), 0))
	require.Equal(t, 1, knapsack.Shortage([]float64{4, 0}, fixed(0, 0), fixed(1, 1), 0))
}

func TestDeviationsAddAsVariances(t *testing.T) {
	used := knapsack.Load{Mean: []float64{4}, Variance: []float64{9}}
	demand := knapsack.Load{Mean: []float64{6}, Variance: []float64{16}}
	require.True(t, knapsack.Fits([]float64{20}, used, demand, 2))
	require.False(t, knapsack.Fits([]float64{19.9}, used, demand, 2))
	require.True(t, knapsack.Fits([]float64{16}, used, fixed(6), 2))
}

func TestFillPrefersWhatTheHostLacks(t *testing.T) {
	demands := [][]float64{{0.4, 0.1}, {0.1, 0.4}}
	require.Equal(t, []int{1}, knapsack.Fill([]float64{1, 1}, []float64{0.6, 0.3}, demands))
	require.Empty(t, knapsack.Fill([]float64{1, 1}, []float64{0, 0}, nil))
}

func TestFillAlwaysTakesTheBestThatFits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		dimensions := rapid.IntRange(1, 5).Draw(t, "dimensions")
		vector := func(low, high int) *rapid.Generator[[]float64] {
			return rapid.SliceOfN(rapid.Map(rapid.IntRange(low, high), func(n int) float64 { return float64(n) }), dimensions, dimensions)
		}
		capacity, used := vector(50, 400).Draw(t, "capacity"), vector(1, 55).Draw(t, "used")
		demands := rapid.SliceOfN(vector(1, 40), 40, 150).Draw(t, "demands")
		rate := func(demand []float64) (penalty float64) {
			if demand == nil || !knapsack.Fits(capacity, fixed(used...), fixed(demand...), 0) {
				return math.Inf(1)
			}
			for d := range demand {
				penalty += demand[d] / capacity[d] * used[d] / capacity[d]
			}
			return penalty / knapsack.LargestShare(demand, capacity)
		}
		best := func() float64 {
			least := math.Inf(1)
			for _, demand := range demands {
				least = min(least, rate(demand))
			}
			return least
		}
		for _, chosen := range knapsack.Fill(capacity, used, slices.Clone(demands)) {
			require.InEpsilon(t, best(), rate(demands[chosen]), 1e-9)
			floats.Add(used, demands[chosen])
			demands[chosen] = nil
		}
		require.True(t, math.IsInf(best(), 1), "something still fits")
	})
}

func BenchmarkPoolOf100000Shapes(b *testing.B) {
	random, capacity := rand.New(rand.NewPCG(1, 1)), []float64{1, 1}
	items := make([]knapsack.Item, 100_000)
	for i := range items {
		demand := []float64{min(0.03*math.Exp(random.NormFloat64()), 1), min(0.03*math.Exp(random.NormFloat64()), 1)}
		items[i] = knapsack.Item{Demand: demand, Gain: knapsack.LargestShare(demand, capacity), Count: 1}
	}
	for b.Loop() {
		for pool, used := knapsack.NewPool(items), make([]float64, 2); !pool.Empty(); {
			if item, found := pool.Best(capacity, used, nil); found {
				pool.Take(item)
				floats.Add(used, items[item].Demand)
			} else {
				clear(used)
			}
		}
	}
}
