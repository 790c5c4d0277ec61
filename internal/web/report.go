package web

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/snugvm/snug/internal/advise"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format/chart"
	"github.com/snugvm/snug/internal/format/clusterfile"
	"github.com/snugvm/snug/internal/plan"
	"github.com/snugvm/snug/internal/predict/backtest"
	"github.com/snugvm/snug/internal/sim"
)

// mostReportRows bounds each table of a report.
const mostReportRows = 2000

// Report draws one page that needs no script and no other file. It does no work until it is called.
type Report func() ([]byte, error)

func report(template, command, title string, data func() any) Report {
	return func() ([]byte, error) {
		return page{template: template, Section: command, Title: title, Data: data()}.within("report")
	}
}

// PlanReport shows the plan for a file. The verdict may be nil.
func PlanReport(file *clusterfile.File, found plan.Plan, verdict *sim.Verdict) Report {
	return report("plan-report", "plan", "Placement plan", func() any {
		change := newChangeView(found.Hosts, found.Steps, verdict, mostReportRows)
		change.amount = file.FormatAmount
		var starts []cluster.Move
		for _, vm := range file.Cluster.VMs {
			if host, placed := found.Placement[vm.Name]; placed && vm.Host == "" {
				starts = append(starts, cluster.Move{VM: vm.Name, To: host})
			}
		}
		return struct {
			plan.Plan
			Change changeView
			Starts excerpt[cluster.Move]
			Left   excerpt[plan.Unplaced]
		}{found, change, excerptOf(starts, mostReportRows), excerptOf(found.Unplaced, mostReportRows)}
	})
}

type adviceView struct {
	*advise.Report
	Change        changeView
	Sizes         excerpt[advise.VM]
	Resized, Thin int
	Charts        []chart.Bars
}

// AdviceReport shows what snug advise found.
func AdviceReport(advice *advise.Report) Report {
	return report("advice-report", "advise", "Advice on sizes and hosts", func() any {
		view := adviceView{Report: advice, Change: newChangeView(advice.Plan.Hosts, advice.Plan.Steps, &advice.Verdict, mostReportRows)}
		var resized []advise.VM
		for _, vm := range advice.VMs {
			if len(vm.Changes) > 0 {
				resized = append(resized, vm)
			}
			if vm.Thin {
				view.Thin++
			}
		}
		view.Sizes, view.Resized = excerptOf(resized, mostReportRows), len(resized)
		view.Charts = []chart.Bars{sizeBars("Cores of all VMs", cluster.CPU, advice.VMs), sizeBars("Memory of all VMs", cluster.Memory, advice.VMs)}
		return view
	})
}

func sizeBars(title, dimension string, vms []advise.VM) chart.Bars {
	var now, gained float64
	for _, vm := range vms {
		now += vm.Size[dimension]
		for _, change := range vm.Changes {
			if change.Dimension == dimension {
				gained += change.Suggested - change.Size
			}
		}
	}
	unit := unitOf(dimension)
	return chart.Bars{Title: title, Bars: []chart.Bar{
		{Name: "now", Tone: chart.Soft, Amount: now, Text: unit.Format(now)},
		{Name: "suggested", Tone: chart.Strong, Amount: now + gained, Text: unit.Format(now + gained)},
	}}
}

// BacktestReport shows how the runs would have been sized.
func BacktestReport(runs []cluster.Run, result *backtest.Result) Report {
	return report("backtest-report", "backtest", "Backtest", func() any {
		var trials []cluster.Trial
		for i, prediction := range result.Runs {
			if peak, known := runs[i].Used.PeakMemoryBytes.Get(); known && len(prediction.MemoryBytes) > 0 {
				trials = append(trials, cluster.Trial{PredictedMemoryBytes: prediction.MemoryBytes[0], PeakMemoryBytes: peak})
			}
		}
		var charts []chart.Chart
		if result.Total.Snug.Scored > 0 {
			charts = wasteBars(&result.Total)
		}
		for _, plot := range trialCharts(trials) {
			charts = append(charts, plot)
		}
		return map[string]any{"Total": result.Total, "Images": result.Images, "Charts": charts}
	})
}

func wasteBars(total *backtest.Summary) []chart.Chart {
	wasted, failed := chart.Bars{Title: "Memory given and not used, in GiB-hours"}, chart.Bars{Title: "First attempts that ran out of memory"}
	add := func(name string, tone chart.Tone, waste backtest.Waste) {
		if waste.Scored == 0 {
			return
		}
		if waste.Scored < total.Snug.Scored {
			name += " (" + plural(waste.Scored, "run") + " only)"
		}
		hours, share := waste.ByteHours/humanize.GiByte, float64(waste.Failures)/float64(waste.Scored)
		wasted.Bars = append(wasted.Bars, chart.Bar{Name: name, Tone: tone, Amount: hours, Text: chart.Number.Format(hours)})
		failed.Bars = append(failed.Bars, chart.Bar{Name: name, Tone: tone, Amount: share, Text: percent(share)})
	}
	add("snug", chart.Strong, total.Snug)
	add("as requested", chart.Soft, total.Requested)
	add("largest + 15%", chart.Soft, total.Largest)
	return []chart.Chart{wasted, failed}
}

// Figure is a total, as it is written.
type Figure struct{ Name, Text string }

// SimulationReport shows a simulation's figures, its course and its tasks.
func SimulationReport(result *sim.Result, figures []Figure) Report {
	return report("simulation-report", "simulate", "Simulation", func() any {
		var charts []chart.Chart
		tasks, omitted := gantt(result.Spans)
		if len(tasks.Rows) > 0 {
			charts = append(charts, tasks)
		}
		plot := func(title string, unit chart.Unit, tone chart.Tone, always bool, amount func(sim.Point) float64) {
			points := chart.Points(result.Series, func(p sim.Point) (x, y float64) { return p.At, amount(p) })
			if len(points) > 0 && (always || slices.ContainsFunc(points, func(p chart.Point) bool { return p.Y > 0 })) {
				// A point is the mean since the one before it, so the first holds from the start.
				points = slices.Insert(points, 0, chart.Point{Y: points[0].Y})
				charts = append(charts, chart.Plot{Title: title, X: chart.Seconds, Y: unit, Series: []chart.Series{{Name: title, Tone: tone, Mark: chart.Area, Points: points}}})
			}
		}
		plot("Power", chart.Watts, chart.Strong, false, func(p sim.Point) float64 { return p.Watts })
		plot("Hosts on", chart.Count, chart.Strong, true, func(p sim.Point) float64 { return p.HostsOn })
		plot("Hosts overloaded", chart.Number, chart.Bad, true, func(p sim.Point) float64 { return p.Overloaded })
		plot("CPU asked for", chart.Number, chart.Strong, false, func(p sim.Point) float64 { return p.CPU })
		plot("Moves started", chart.Count, chart.Warn, false, func(p sim.Point) float64 { return float64(p.Moves) })
		return map[string]any{"Warnings": result.Warnings, "Figures": figures, "Charts": charts, "Omitted": omitted}
	})
}

// gantt gives each VM a row, as far as a page can hold them, and counts the stretches left out.
func gantt(spans []sim.Span) (tasks chart.Gantt, omitted int) {
	const mostVMs, mostStretches = 100, 10_000
	tasks.Title = "Tasks on each VM"
	rows := map[string]int{}
	spans = slices.SortedStableFunc(slices.Values(spans), func(a, b sim.Span) int { return cmp.Compare(a.Start, b.Start) })
	for i, span := range spans {
		row, has := rows[span.VM]
		if i-omitted >= mostStretches || !has && len(rows) >= mostVMs {
			omitted++
			continue
		}
		if !has {
			row, rows[span.VM], tasks.Rows = len(rows), len(rows), append(tasks.Rows, chart.Row{Name: span.VM})
		}
		stretch := chart.Stretch{
			Text: fmt.Sprintf("%s: %s to %s", span.Task, chart.Seconds.Format(span.Start), chart.Seconds.Format(span.End)),
			Tone: chart.Strong, Start: span.Start, End: span.End,
		}
		if !span.Finished {
			stretch.Tone, stretch.Text, tasks.Title = chart.Bad, stretch.Text+", cut short", "Tasks on each VM; red ones were cut short"
		}
		tasks.Rows[row].Stretches = append(tasks.Rows[row].Stretches, stretch)
	}
	// Shorter names first puts vm-2 before vm-10.
	slices.SortFunc(tasks.Rows, func(a, b chart.Row) int { return cmp.Or(len(a.Name)-len(b.Name), cmp.Compare(a.Name, b.Name)) })
	return tasks, omitted
}

// ComparisonReport sets the contenders of a command side by side, with a chart for each figure.
func ComparisonReport(command, note string, figures []chart.Bars) Report {
	return report("comparison-report", command, "Side by side", func() any { return map[string]any{"Note": note, "Charts": figures} })
}
