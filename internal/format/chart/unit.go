package chart

import (
	"math"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// Unit says how amounts are written, and which of them are round.
type Unit int

// The units.
const (
	Number    Unit = iota
	Count          // whole numbers
	Share          // of 1
	Bytes          // in powers of two
	Doublings      // the base-2 logarithm of bytes
	Watts          // in powers of ten
	Seconds        // a span
	Ago            // seconds from now, so at most 0
)

// Format writes an amount for people. NaN is an amount that is not known.
func (u Unit) Format(amount float64) string {
	if !finite(amount) {
		return "–"
	}
	switch u {
	case Share:
		return brief(100*amount) + "%"
	case Bytes:
		return strings.Replace(humanize.IBytes(uint64(min(max(amount, 0), 1<<63))), ".0 ", " ", 1)
	case Doublings:
		return Bytes.Format(math.Exp2(amount))
	case Watts:
		if amount < 1 {
			return brief(amount) + " W"
		}
		scaled, prefix := humanize.ComputeSI(amount)
		return brief(scaled) + " " + prefix + "W"
	case Seconds:
		return span(amount)
	case Ago:
		if amount > -0.5 {
			return "now"
		}
		return "−" + span(math.Round(-amount))
	}
	return brief(amount)
}

// brief keeps three significant digits, and every digit before the point.
func brief(amount float64) string {
	if math.Abs(amount) >= 100 {
		return humanize.Commaf(math.Round(amount))
	}
	return strconv.FormatFloat(amount, 'g', 3, 64)
}

const minute, hour, day = 60, 60 * 60, 24 * 60 * 60

func span(seconds float64) string {
	two := func(large float64, largeName string, small float64, smallName string) string {
		rounded := math.Round(seconds/small) * small
		text := brief(math.Floor(rounded/large)) + largeName
		if rest := math.Mod(rounded, large) / small; rest > 0 {
			text += " " + brief(rest) + smallName
		}
		return text
	}
	switch {
	case seconds < 10:
		return strconv.FormatFloat(seconds, 'g', 2, 64) + "s"
	case seconds < minute-0.5:
		return brief(math.Round(seconds)) + "s"
	case seconds < hour-0.5:
		return two(minute, "m", 1, "s")
	case seconds < 2*day:
		return two(hour, "h", minute, "m")
	}
	return two(day, "d", hour, "h")
}

// step returns the smallest round amount that is at least least.
func (u Unit) step(least float64) float64 {
	switch {
	case u == Bytes:
		return max(math.Exp2(math.Ceil(math.Log2(least))), 1)
	case u == Count || u == Doublings:
		least = max(least, 1)
	case (u == Seconds || u == Ago) && least > 10:
		for _, step := range []float64{15, 30, minute, 2 * minute, 5 * minute, 10 * minute, 15 * minute, 30 * minute, hour, 2 * hour, 3 * hour, 6 * hour, 12 * hour} {
			if step >= least {
				return step
			}
		}
		return day * Count.step(least/day)
	}
	power := math.Pow(10, math.Floor(math.Log10(least)))
	for _, factor := range []float64{1, 2, 5} {
		if factor*power >= least {
			return factor * power
		}
	}
	return 10 * power
}

func finite(amount float64) bool { return !math.IsNaN(amount) && !math.IsInf(amount, 0) }

// axis maps amounts to percentages of a chart's width or height.
type axis struct {
	unit            Unit
	low, high, step float64
}

func newAxis(unit Unit, low, high float64) axis {
	const mostSteps, narrowest = 4, 1e-9
	if unit == Doublings {
		low, high = math.Floor(low), math.Floor(high)+1
	}
	if !(high-low > narrowest*max(math.Abs(high), 1)) {
		high = low + max(math.Abs(low)/2, 1)
	}
	return axis{unit, low, high, unit.step((high - low) / mostSteps)}
}

// rounded extends the axis up to its next tick.
func (a axis) rounded() axis {
	if a.unit != Doublings {
		a.high = math.Ceil(a.high/a.step) * a.step
	}
	return a
}

func (a axis) at(amount float64) float64 { return round(100 * (amount - a.low) / (a.high - a.low)) }

func round(percentage float64) float64 { return math.Round(100*percentage) / 100 }

type tick struct {
	At    float64
	Label string
}

func (a axis) ticks() (ticks []tick) {
	for n := math.Ceil(a.low / a.step); n*a.step <= a.high+a.step/1e6; n++ {
		ticks = append(ticks, tick{a.at(n * a.step), a.unit.Format(n * a.step)})
	}
	return ticks
}
