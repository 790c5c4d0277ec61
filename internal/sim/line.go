package sim

import (
	"math"

	"github.com/snugvm/snug/internal/cluster"
)

// line is a load between two usage samples. Its time counts from the earlier one.
type line struct{ level, slope float64 }

func (l line) at(t float64) float64 { return l.level + l.slope*t }

func (l line) integral(from, to float64) float64 { return l.at((from+to)/2) * (to - from) }

// above returns the part of [from, to] in which the load exceeds a limit. It is empty if start == end.
func (l line) above(limit, from, to float64) (start, end float64) {
	threshold := limit * (1 + tolerance)
	first, last := l.at(from) > threshold, l.at(to) > threshold
	switch {
	case first && last:
		return from, to
	case !first && !last:
		return from, from
	}
	crossing := min(max((limit-l.level)/l.slope, from), to)
	if first {
		return from, crossing
	}
	return crossing, to
}

// served integrates limit/load: the seconds of full service that VMs get while the load exceeds the limit.
func (l line) served(limit, from, to float64) float64 {
	if limit == 0 {
		return 0
	}
	if l.slope == 0 {
		return (to - from) * limit / l.level
	}
	return limit / l.slope * math.Log1p(l.slope*(to-from)/l.at(from))
}

// whenServed returns the time by which VMs will have had the given seconds of
// full service, starting at from. It is past to if they will not have by then.
func (l line) whenServed(seconds, limit, from, to float64) float64 {
	start, end := l.above(limit, from, to)
	if start == end || from+seconds <= start {
		return from + seconds
	}
	seconds -= start - from
	switch served := l.served(limit, start, end); {
	case limit == 0:
		return math.Inf(1)
	case seconds > served:
		return end + seconds - served
	case l.slope == 0:
		return start + seconds*l.level/limit
	}
	return start + l.at(start)/l.slope*math.Expm1(seconds*l.slope/limit)
}

// meanWatts averages a power table over a load that goes evenly from one share of capacity to another.
func meanWatts(table cluster.PowerTable, from, to float64) float64 {
	low, high := max(min(from, to), 0), max(from, to)
	if high <= low || len(table) < 2 {
		return table.Watts(low)
	}
	pieces := float64(len(table) - 1)
	sum, at := 0.0, low
	for knot := math.Floor(low*pieces) + 1; knot <= pieces && knot/pieces < high; knot++ {
		sum += (knot/pieces - at) * table.Watts((at+knot/pieces)/2)
		at = knot / pieces
	}
	return (sum + (high-at)*table.Watts((at+high)/2)) / (high - low)
}
