package cli

import (
	"fmt"
	"io"
	"mime"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format/chart"
	"github.com/snugvm/snug/internal/sim"
	"github.com/snugvm/snug/internal/web"
)

func addHTMLFlag(command *cobra.Command) {
	command.Flags().String("html", "", "also write a self-contained web page, with charts, to this `file`")
}

// showWithReport is [show], and then writes the report if --html asks for it.
func showWithReport(command *cobra.Command, report web.Report, answer any, forPeople func(io.Writer)) error {
	path := command.Flag("html").Value.String()
	if err := show(command, answer, forPeople); err != nil || path == "" {
		return err
	}
	if err := spareOtherFiles(path); err != nil {
		return err
	}
	page, err := report()
	if err != nil {
		return fmt.Errorf("draw the report: %w", err)
	}
	return os.WriteFile(path, page, 0o666)
}

// spareOtherFiles keeps a slip such as "--html hosts.csv vms.csv" from costing the user a file.
func spareOtherFiles(path string) error {
	info, err := os.Stat(path)
	if err == nil && info.Mode().IsRegular() && info.Size() > 0 && !strings.HasPrefix(mime.TypeByExtension(filepath.Ext(path)), "text/html") {
		return fmt.Errorf("--html would overwrite %s, which is not named as a web page", path)
	}
	return nil
}

func simulationReport(result *sim.Result) web.Report {
	var shown []web.Figure
	for _, f := range figures {
		if value := f.value(&result.Summary); value != 0 && (f.brief || f.key == "duration_s" || f.key == "tasks_finished") || f.key == "overload" {
			shown = append(shown, web.Figure{Name: f.label, Text: f.format(value)})
		}
	}
	return web.SimulationReport(result, shown)
}

func contendersReport(contenders []contender, seeds int) web.Report {
	var charts []chart.Bars
	for _, f := range figures {
		bars := chart.Bars{Title: f.label}
		for _, c := range contenders {
			text := f.format(c.Mean[f.key])
			if deviation := c.Deviation[f.key]; deviation > 0 {
				text += " ± " + f.format(twoDigits(deviation))
			}
			bars.Bars = append(bars.Bars, chart.Bar{Name: c.Name, Tone: chart.Strong, Amount: c.Mean[f.key], Text: text})
		}
		if f.brief {
			charts = append(charts, bars)
		}
	}
	note := "One seed each."
	if seeds > 1 {
		note = fmt.Sprintf("Mean ± standard deviation over %d seeds.", seeds)
	}
	return web.ComparisonReport("simulate", note, slices.DeleteFunc(charts, allZero))
}

func (c planComparison) report() web.Report {
	var charts []chart.Bars
	add := func(title string, write func(float64) string, amount func(comparedPlan) float64) {
		bars := chart.Bars{Title: title}
		for _, row := range c.Algorithms {
			bars.Bars = append(bars.Bars, chart.Bar{Name: string(row.Algorithm), Tone: chart.Strong, Amount: amount(row), Text: write(amount(row))})
		}
		charts = append(charts, bars)
	}
	add("objective", planNumber, func(p comparedPlan) float64 { return p.Objective })
	add("VMs left out, and faults not mended", planNumber, func(p comparedPlan) float64 { return float64(p.Unplaced + p.Unmet) })
	add("hosts on", planNumber, func(p comparedPlan) float64 { return float64(p.Hosts) })
	add("watts", planNumber, func(p comparedPlan) float64 { return p.Watts })
	add("moves", planNumber, func(p comparedPlan) float64 { return float64(p.Moves) })
	add("time", func(s float64) string { return formatSeconds(cluster.Known(s)) }, func(p comparedPlan) float64 { return p.Seconds })
	return web.ComparisonReport("plan", "No complete plan has an objective below "+planNumber(c.LowerBound)+".", slices.DeleteFunc(charts, allZero))
}

func allZero(bars chart.Bars) bool {
	return !slices.ContainsFunc(bars.Bars, func(bar chart.Bar) bool { return bar.Amount != 0 })
}
