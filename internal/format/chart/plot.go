package chart

import (
	"fmt"
	"html/template"
	"math"
	"slices"
	"strings"
)

// Plot shows amounts against time, or against other amounts.
type Plot struct {
	Title string
	// XLabel says what runs along the bottom, where its unit does not.
	XLabel string
	X, Y   Unit
	Series []Series
	// Empty stands in for a plot with nothing to show.
	Empty string
}

// Series is one set of points, in order of X unless they are dots.
type Series struct {
	Name   string
	Tone   Tone
	Mark   Mark
	Points []Point
}

// Point is a gap in its series if Y is NaN.
type Point struct{ X, Y float64 }

// Mark is how a series is drawn.
type Mark string

// The marks.
const (
	Line   Mark = "line"
	Dashed Mark = "dashed"
	Area   Mark = "area"
	Dots   Mark = "dots"
)

// Points returns a point for each item.
func Points[T any](items []T, point func(T) (x, y float64)) []Point {
	points := make([]Point, len(items))
	for i, item := range items {
		points[i].X, points[i].Y = point(item)
	}
	return points
}

type plotted struct {
	Plot
	XTicks, YTicks []tick
	Paths          []path
	Readings       []reading
}

type path struct {
	Series
	Stroke, Fill string
}

// reading is a column of the plot that tells its values to a pointer.
type reading struct {
	At, Width float64
	Text      string
}

// Draw implements [Chart].
func (p Plot) Draw() (template.HTML, error) {
	left, right, bottom, top := math.Inf(1), math.Inf(-1), math.Inf(1), 0.0
	for _, series := range p.Series {
		for _, point := range series.Points {
			if finite(point.X) && finite(point.Y) {
				left, right, bottom, top = min(left, point.X), max(right, point.X), min(bottom, point.Y), max(top, point.Y)
			}
		}
	}
	drawn := plotted{Plot: p}
	if left > right {
		return draw("plot", drawn)
	}
	if p.X == Ago {
		left, right = min(left, -10), 0
	}
	if p.Y != Doublings {
		bottom = 0
	}
	x, y := newAxis(p.X, left, right), newAxis(p.Y, bottom, top).rounded()
	drawn.XTicks, drawn.YTicks = x.ticks(), y.ticks()
	for _, series := range p.Series {
		if traced := series.trace(x, y); traced.Stroke != "" {
			drawn.Paths = append(drawn.Paths, traced)
		}
	}
	if !slices.ContainsFunc(p.Series, func(s Series) bool { return s.Mark == Dots }) {
		drawn.Readings = p.readings(x)
	}
	return draw("plot", drawn)
}

func (s Series) trace(x, y axis) path {
	var stroke, fill strings.Builder
	var stretch []Point
	end := func() {
		if len(stretch) == 0 {
			return
		}
		var through strings.Builder
		for _, point := range stretch {
			fmt.Fprintf(&through, " %g %g", point.X, point.Y)
		}
		// The last segment has no length, and makes a lone point visible.
		fmt.Fprintf(&stroke, "M%sh0", &through)
		if s.Mark == Area {
			fmt.Fprintf(&fill, "M%g 100%sV100z", stretch[0].X, &through)
		}
		stretch = stretch[:0]
	}
	// Dots that would hide each other are drawn once, which bounds the size of any plot.
	taken := map[Point]bool{}
	for _, point := range s.Points {
		at := Point{x.at(point.X), round(100 - y.at(point.Y))}
		switch cell := (Point{math.Round(2 * at.X), math.Round(at.Y)}); {
		case !finite(point.X) || !finite(point.Y):
			end()
		case s.Mark != Dots:
			stretch = append(stretch, at)
		case !taken[cell]:
			taken[cell], stretch = true, append(stretch, at)
			end()
		}
	}
	end()
	return path{s, stroke.String(), fill.String()}
}

func (p Plot) readings(x axis) (readings []reading) {
	const columns = 25
	for column := range columns {
		at := x.low + (float64(column)+0.5)/columns*(x.high-x.low)
		lines := []string{p.X.Format(at)}
		for _, series := range p.Series {
			if next := slices.IndexFunc(series.Points, func(point Point) bool { return point.X >= at }); next >= 0 {
				lines = append(lines, series.Name+": "+p.Y.Format(series.Points[next].Y))
			}
		}
		readings = append(readings, reading{float64(column) * 100 / columns, 100 / columns, strings.Join(lines, "\n")})
	}
	return readings
}
