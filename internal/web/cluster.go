package web

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/control"
	"github.com/snugvm/snug/internal/format/chart"
)

const hostsPerPage = 24

type clusterView struct {
	api.Overview
	Query  api.OverviewQuery
	Charts []chart.Plot
	Cards  []hostCard
	// Map has a tile for each page of hosts, if there are several.
	Map            []tile
	Last           int
	Previous, Next string
}

type tile struct {
	Link, Text string
	Current    bool
	Cells      chart.Cells
}

func (v *visit) clusterPage() (page, error) {
	offset, _ := strconv.Atoi(v.FormValue("offset"))
	query := api.OverviewQuery{Search: v.FormValue("search"), State: v.FormValue("state"), Order: v.FormValue("order"), Offset: max(offset, 0), Limit: hostsPerPage}
	overview, err := call(v, api.GetOverview, query)
	view := clusterView{Overview: overview, Query: query, Charts: totalCharts(overview), Last: query.Offset + len(overview.Hosts)}
	for _, host := range overview.Hosts {
		view.Cards = append(view.Cards, hostCard{host})
	}
	from := func(offset int) string { return v.withQuery("offset", offset, "search", "state", "order") }
	if query.Offset > 0 {
		view.Previous = from(max(query.Offset-hostsPerPage, 0))
	}
	if view.Last < len(overview.Glances) {
		view.Next = from(view.Last)
	}
	if len(overview.Glances) > hostsPerPage {
		for hosts := range slices.Chunk(overview.Glances, hostsPerPage) {
			first := len(view.Map) * hostsPerPage
			t := tile{Link: from(first), Text: hosts[0].Name + " to " + hosts[len(hosts)-1].Name, Current: first == query.Offset}
			for _, host := range hosts {
				t.Cells = append(t.Cells, toneOf(host))
			}
			view.Map = append(view.Map, t)
		}
	}
	return page{template: "cluster", Title: "Cluster", Section: "Cluster", Live: true, Data: view}, err
}

func toneOf(host control.Glance) chart.Tone {
	return chart.Tone(cmp.Or(string(host.State), "full"+strconv.Itoa(min(host.Full/25, 3))))
}

func totalCharts(overview api.Overview) []chart.Plot {
	history := append(overview.History, overview.Totals)
	series := func(name string, tone chart.Tone, mark chart.Mark, amount func(control.Totals) any) chart.Series {
		return chart.Series{Name: name, Tone: tone, Mark: mark, Points: chart.Points(history, func(t control.Totals) (x, y float64) {
			return t.At.Sub(overview.Totals.At).Seconds(), float(amount(t))
		})}
	}
	occupancy := func(title string, unit chart.Unit, of func(control.Totals) control.Occupancy) chart.Plot {
		return chart.Plot{Title: title, X: chart.Ago, Y: unit, Series: []chart.Series{
			series("on", chart.Muted, chart.Dashed, func(t control.Totals) any { return of(t).Capacity }),
			series("allocated", chart.Soft, chart.Area, func(t control.Totals) any { return of(t).Allocated }),
			series("used", chart.Strong, chart.Area, func(t control.Totals) any { return of(t).Used }),
		}}
	}
	return []chart.Plot{
		occupancy("Cores", chart.Number, func(t control.Totals) control.Occupancy { return t.CPU }),
		occupancy("Memory", chart.Bytes, func(t control.Totals) control.Occupancy { return t.Memory }),
		{
			Title: "Power", X: chart.Ago, Y: chart.Watts, Empty: "No host measures its watts. State them under monitor.power.",
			Series: []chart.Series{series("drawn", chart.Strong, chart.Area, func(t control.Totals) any { return t.Watts })},
		},
		{Title: "Tasks", X: chart.Ago, Y: chart.Count, Series: []chart.Series{
			series("running", chart.Strong, chart.Area, func(t control.Totals) any { return t.Placed }),
			series("waiting", chart.Warn, chart.Line, func(t control.Totals) any { return t.Waiting }),
		}},
	}
}

type hostCard struct{ control.HostStatus }

// IsOn reports whether the host's use is known.
func (h hostCard) IsOn() bool { return h.State == cluster.HostUp || h.State == cluster.HostDrain }

// Strip draws the host's VMs to their size in one dimension.
func (h hostCard) Strip(dimension string) chart.Strip {
	const mostBlocks = 64
	unit := unitOf(dimension)
	strip := chart.Strip{Label: fmt.Sprintf("%s of %s, by VM", dimension, h.Name), Capacity: h.Capacity[dimension]}
	for i, vm := range h.VMs {
		block := chart.Block{Tone: chart.Strong, Size: vm.Demand[dimension], Used: vm.Use[dimension]}
		if i >= mostBlocks {
			rest := &strip.Blocks[mostBlocks-1]
			*rest = chart.Block{Tone: chart.Strong, Text: plural(i+2-mostBlocks, "more VM"), Size: rest.Size + block.Size, Used: rest.Used + block.Used}
			continue
		}
		block.Text = fmt.Sprintf("%s\nuses %s of %s", cmp.Or(vm.Name, "Another user's VM"), unit.Format(block.Used), unit.Format(block.Size))
		if vm.Attempt.Task != "" {
			block.Link, block.Tone = taskURL(vm.Attempt.Task), "task"
		} else if vm.Name == "" { // whether it is a guest or a task is withheld too
			block.Tone = chart.Muted
		}
		if vm.MovingTo != "" {
			block.Tone, block.Text = chart.Warn, block.Text+"\nmoving to "+vm.MovingTo
		}
		strip.Blocks = append(strip.Blocks, block)
	}
	return strip
}

type hostView struct {
	Card   hostCard
	VMs    excerpt[control.VMStatus]
	Charts []chart.Plot
}

func (v *visit) hostPage() (page, error) {
	host, err := call(v, api.GetHost, api.HostPath{Name: v.PathValue("name")})
	view := hostView{Card: hostCard{host}, VMs: excerptOf(host.VMs, mostRows)}
	if err == nil && v.caller.Role == api.Operator {
		now := time.Now()
		window := api.SeriesWindow{From: now.Add(-time.Hour), Step: 15, Metrics: []string{"cpu", "memory", "watts"}}
		samples, trouble := call(v, api.GetSeries, api.SeriesQuery{Host: host.Name, SeriesWindow: window})
		plot := func(title string, metric cluster.Metric, unit chart.Unit) chart.Plot {
			return chart.Plot{Title: title, X: chart.Ago, Y: unit, Empty: whyNoSamples(trouble), Series: []chart.Series{measured(samples, metric, now)}}
		}
		view.Charts = []chart.Plot{
			plot("Cores used", cluster.MetricCPU, chart.Number), plot("Memory used", cluster.MetricMemory, chart.Bytes), plot("Power", cluster.MetricWatts, chart.Watts),
		}
	}
	return page{template: "host", Title: host.Name, Section: "Cluster", Live: true, Data: view}, err
}

// measured returns a metric's samples by their seconds from origin: the peaks of memory, and the means of anything else.
func measured(samples cluster.SeriesPage, metric cluster.Metric, origin time.Time) chart.Series {
	used := chart.Series{Name: "used", Tone: chart.Strong, Mark: chart.Area}
	for _, series := range samples.Series {
		amounts := series.Mean[metric.String()]
		if metric == cluster.MetricMemory {
			amounts = series.Peak[metric.String()]
		}
		for i, amount := range amounts {
			used.Points = append(used.Points, chart.Point{X: series.Times[i].Sub(origin).Seconds(), Y: float(amount)})
		}
	}
	slices.SortFunc(used.Points, func(a, b chart.Point) int { return cmp.Compare(a.X, b.X) })
	return used
}

func whyNoSamples(trouble error) string {
	if trouble != nil {
		return sentence(trouble.Error())
	}
	return "No samples yet."
}
