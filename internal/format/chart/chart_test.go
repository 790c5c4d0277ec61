package chart

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestFormat(t *testing.T) {
	for _, c := range []struct {
		unit   Unit
		amount float64
		want   string
	}{
		{Number, 12345.6, "12,346"}, {Number, 0.12345, "0.123"}, {Number, math.NaN(), "–"}, {Share, 0.25, "25%"},
		{Bytes, 2 << 30, "2 GiB"}, {Doublings, 30, "1 GiB"}, {Watts, 2250, "2.25 kW"}, {Ago, -90, "−1m 30s"}, {Ago, 0, "now"},
		{Seconds, 9.99, "10s"}, {Seconds, 59.7, "1m"}, {Seconds, 7199, "2h"}, {Seconds, 3 * day, "3d"},
	} {
		require.Equal(t, c.want, c.unit.Format(c.amount))
	}
}

func TestAnyPointsMakeAPlot(t *testing.T) {
	unit := rapid.SampledFrom([]Unit{Number, Count, Share, Bytes, Watts, Seconds})
	amount := rapid.OneOf(rapid.Float64Range(0, 1e15), rapid.Just(math.NaN()))
	point := rapid.Custom(func(t *rapid.T) Point { return Point{amount.Draw(t, "x"), amount.Draw(t, "y")} })
	rapid.Check(t, func(t *rapid.T) {
		series := Series{Mark: rapid.SampledFrom([]Mark{Area, Dots}).Draw(t, "mark"), Points: rapid.SliceOf(point).Draw(t, "points")}
		drawn, err := Plot{X: unit.Draw(t, "unit of x"), Y: unit.Draw(t, "unit of y"), Series: []Series{series}}.Draw()
		require.NoError(t, err)
		require.NotRegexp(t, `NaN|Inf`, drawn)
		require.LessOrEqual(t, strings.Count(string(drawn), "<text"), 12)
	})
}

func TestAGapBreaksALine(t *testing.T) {
	drawn, err := Plot{Series: []Series{{Mark: Line, Points: []Point{{0, 0}, {1, 4}, {2, math.NaN()}, {4, 2}}}}}.Draw()
	require.NoError(t, err)
	require.Contains(t, drawn, `d="M 0 100 25 0h0M 100 50h0"`)
}

func TestAStripMarksItsCapacityOnceThatIsPassed(t *testing.T) {
	drawn, err := Strip{Capacity: 6, Blocks: []Block{{Size: 2, Used: 1}, {Size: 6}}}.Draw()
	require.NoError(t, err)
	require.Contains(t, drawn, `<rect x="0%" y="50%" width="25%" height="50%"/>`)
	require.Contains(t, drawn, `class="limit" x1="75%"`)
}

func TestStretchesThatOverlapGetLanesOfTheirOwn(t *testing.T) {
	lanes, count := Row{Stretches: []Stretch{{Start: 0, End: 5}, {Start: 1, End: 2}, {Start: 2, End: 9}, {Start: 5, End: 6}}}.lanes()
	require.Equal(t, []int{0, 1, 1, 0}, lanes)
	require.Equal(t, 2, count)
}
