package chart

import (
	"fmt"
	"html/template"
	"maps"
	"slices"
)

// Bars sets a few amounts side by side.
type Bars struct {
	Title string
	Bars  []Bar
}

// Bar is one amount, and how it is written.
type Bar struct {
	Name, Text string
	Tone       Tone
	Amount     float64
}

// Draw implements [Chart].
func (b Bars) Draw() (template.HTML, error) {
	longest := 0.0
	for _, bar := range b.Bars {
		longest = max(longest, bar.Amount)
	}
	b.Bars = slices.Clone(b.Bars)
	for i := range b.Bars {
		b.Bars[i].Amount = percentage(b.Bars[i].Amount, longest)
	}
	return draw("bars", b)
}

func percentage(part, whole float64) float64 {
	if share := part / whole; finite(share) {
		return round(100 * max(share, 0))
	}
	return 0
}

// Strip draws things to size within a capacity, such as the VMs of a host. Where they exceed it, a line marks it.
type Strip struct {
	Label    string
	Capacity float64
	Blocks   []Block
}

// Block is one thing of some size, of which a part is in use.
type Block struct {
	Text, Link string
	Tone       Tone
	Size, Used float64
}

// Draw implements [Chart].
func (s Strip) Draw() (template.HTML, error) {
	type placed struct {
		Block
		At, Width, Height float64
	}
	total := 0.0
	for _, block := range s.Blocks {
		total += block.Size
	}
	whole, at := max(total, s.Capacity), 0.0
	var blocks []placed
	for _, block := range s.Blocks {
		blocks = append(blocks, placed{block, percentage(at, whole), percentage(block.Size, whole), min(percentage(block.Used, block.Size), 100)})
		at += block.Size
	}
	return draw("strip", map[string]any{"Label": s.Label, "Blocks": blocks, "Over": total > s.Capacity, "Limit": percentage(s.Capacity, whole)})
}

// Meter shows the shares of something that are allocated and in use.
type Meter struct{ Allocated, Used float64 }

// Draw implements [Chart].
func (m Meter) Draw() (template.HTML, error) {
	return draw("meter", map[string]any{"Allocated": min(percentage(m.Allocated, 1), 100), "Used": min(percentage(m.Used, 1), 100), "Over": m.Used > 1})
}

// Cells is a small grid with a square for each of its tones, six to a row.
type Cells []Tone

// Draw implements [Chart].
func (c Cells) Draw() (template.HTML, error) {
	const columns, pitch = 6, 5
	squares := map[Tone][]byte{}
	for i, tone := range c {
		squares[tone] = fmt.Appendf(squares[tone], "M%d %dh4v4h-4z", pitch*(i%columns), pitch*(i/columns))
	}
	// Thousands of these make up a page, so they are drawn without a template.
	drawn := fmt.Appendf(nil, `<svg class="cells" viewBox="0 0 %d %d">`, columns*pitch, (len(c)+columns-1)/columns*pitch)
	for _, tone := range slices.Sorted(maps.Keys(squares)) {
		drawn = fmt.Appendf(drawn, `<path class="%s" d="%s"/>`, template.HTMLEscapeString(string(tone)), squares[tone])
	}
	return template.HTML(append(drawn, "</svg>"...)), nil
}

// Gantt shows stretches of time, in seconds from 0, on named rows.
type Gantt struct {
	Title string
	Rows  []Row
}

// Row holds the stretches of one thing. Those that overlap are drawn one below the other.
type Row struct {
	Name      string
	Stretches []Stretch
}

// Stretch is a span of time.
type Stretch struct {
	Text       string
	Tone       Tone
	Start, End float64
}

// Draw implements [Chart].
func (g Gantt) Draw() (template.HTML, error) {
	const rowHeight = 22
	type box struct {
		Stretch
		At, Width, Top, Height float64
	}
	last := 0.0
	for _, row := range g.Rows {
		for _, stretch := range row.Stretches {
			last = max(last, stretch.End)
		}
	}
	x := newAxis(Seconds, 0, last)
	var boxes []box
	var names []tick
	for i, row := range g.Rows {
		names = append(names, tick{(float64(i) + 0.5) * rowHeight, row.Name})
		lanes, count := row.lanes()
		height := (rowHeight - 4) / float64(count)
		for j, stretch := range row.Stretches {
			boxes = append(boxes, box{stretch, x.at(stretch.Start), max(x.at(stretch.End-stretch.Start), 0.1), round(float64(i*rowHeight+2) + float64(lanes[j])*height), round(height)})
		}
	}
	return draw("gantt", map[string]any{"Title": g.Title, "Height": len(g.Rows) * rowHeight, "Names": names, "Boxes": boxes, "XTicks": x.ticks()})
}

// lanes gives each stretch the first lane that is free at its start. They must be in order of that.
func (r Row) lanes() (lanes []int, count int) {
	var ends []float64
	for _, stretch := range r.Stretches {
		lane := slices.IndexFunc(ends, func(end float64) bool { return end <= stretch.Start })
		if lane < 0 {
			lane, ends = len(ends), append(ends, 0)
		}
		ends[lane], lanes = stretch.End, append(lanes, lane)
	}
	return lanes, max(len(ends), 1)
}
