package search_test

import (
	"context"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/snugvm/snug/internal/search"
)

// landscape is a walk along a row of heights. A move is the place to go to.
type landscape struct {
	heights          []float64
	at, kept, lowest int
}

func (l *landscape) Propose(random *rand.Rand) (int, float64) {
	to := l.at + 2*random.IntN(2) - 1
	if to < 0 || to >= len(l.heights) {
		return to, math.Inf(1)
	}
	return to, l.heights[to] - l.heights[l.at]
}

func (l *landscape) Apply(to int) {
	l.at = to
	if l.heights[to] < l.heights[l.lowest] {
		l.lowest = to
	}
}

func (l *landscape) Touches(to int) (int, int) { return min(l.at, to), min(l.at, to) }
func (l *landscape) KeepBest()                 { l.kept = l.at }

func options(method search.Method, steps int) search.Options {
	return search.Options{Method: method, Steps: steps, Sample: 20, Hot: 5, Cold: 0.1}
}

func TestKeepsTheBestAndRepeats(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		heights := rapid.SliceOfN(rapid.Map(rapid.IntRange(0, 9), func(h int) float64 { return float64(h) }), 1, 30).Draw(t, "heights")
		chosen := options(rapid.SampledFrom(search.Methods()).Draw(t, "method"), rapid.IntRange(0, 2000).Draw(t, "steps"))
		chosen.Seed = rapid.Uint64().Draw(t, "seed")
		first, second := &landscape{heights: heights, kept: -1}, &landscape{heights: heights, kept: -1}
		result := search.Run(t.Context(), first, chosen)
		require.Equal(t, heights[first.lowest], heights[first.kept])
		require.Equal(t, search.Result{Gain: heights[0] - heights[first.kept], Steps: chosen.Steps}, result)
		search.Run(t.Context(), second, chosen)
		require.Equal(t, first, second)
	})
}

func TestOnlyHillClimbingStaysInADip(t *testing.T) {
	for _, method := range search.Methods() {
		walk := &landscape{heights: []float64{9, 3, 4, 5, 0}}
		search.Run(t.Context(), walk, options(method, 5000))
		require.Equal(t, method == search.HillClimbing, walk.kept == 1, method)
		require.Equal(t, method != search.HillClimbing, walk.kept == 4, method)
	}
}

func TestStopsEarly(t *testing.T) {
	endless := options(search.LateAcceptance, math.MaxInt)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	require.Zero(t, search.Run(ended, &landscape{heights: []float64{2, 1}}, endless))
	endless.Enough = 1
	require.Equal(t, 1.0, search.Run(t.Context(), &landscape{heights: []float64{2, 1}}, endless).Gain)
}

func BenchmarkStep(b *testing.B) {
	for _, method := range search.Methods() {
		b.Run(string(method), func(b *testing.B) {
			b.ReportAllocs()
			search.Run(b.Context(), &landscape{heights: []float64{9, 3, 4, 5, 0}}, options(method, b.N))
		})
	}
}
