package calib

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

// timingsOn runs a program whose time grows with its input, on host types of the given speeds.
func timingsOn(random *rand.Rand, speeds []float64, input func(hostType int) float64) []Timing {
	timings := make([]Timing, 60)
	for i := range timings {
		hostType := i % len(speeds)
		size := input(hostType)
		timings[i] = Timing{string(rune('a' + hostType)), []float64{size}, 3 + size + 0.02*random.NormFloat64() - math.Log(speeds[hostType])}
	}
	return timings
}

func TestSpeedsStartFromTheBenchmark(t *testing.T) {
	speeds := LearnSpeeds(map[string]float64{"a": 100, "b": 400}, nil)
	require.InDelta(t, 0.5, math.Exp(speeds["a"]), 1e-9)
	require.InDelta(t, 2, math.Exp(speeds["b"]), 1e-9)
	require.Empty(t, LearnSpeeds(nil, nil))
}

func TestRealRunsOutweighTheBenchmark(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var comparisons []Comparison
	for range 20 {
		// The faster types get the larger inputs, which must not make them look slow.
		input := func(hostType int) float64 { return random.NormFloat64() + float64(hostType) }
		comparisons = append(comparisons, Compare(timingsOn(random, []float64{1, 1.5, 3}, input)))
	}
	speeds := LearnSpeeds(map[string]float64{"a": 100, "b": 100, "unused": 200}, comparisons)
	require.InEpsilon(t, 1.5, math.Exp(speeds["b"]-speeds["a"]), 0.02)
	require.InEpsilon(t, 3, math.Exp(speeds["c"]-speeds["a"]), 0.02)
	require.Greater(t, speeds["unused"], speeds["b"])
}

func TestHostTypesThatNeverHadTheSameWorkAreNotCompared(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 0))
	apart := Compare(timingsOn(random, []float64{1, 1}, func(hostType int) float64 { return float64(hostType) }))
	speeds := LearnSpeeds(map[string]float64{"a": 100, "b": 200}, []Comparison{apart})
	require.InEpsilon(t, 2, math.Exp(speeds["b"]-speeds["a"]), 0.01)
	require.Zero(t, Compare(timingsOn(random, []float64{1}, func(int) float64 { return 1 })))
}
