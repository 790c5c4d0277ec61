package cli

import (
	"fmt"
	"io"
	"math"
	"strconv"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/sim"
)

// figure is one of a simulation's totals.
type figure struct {
	key, label string // in JSON, and for people
	value      func(*sim.Summary) float64
	format     func(float64) string
	// brief figures make up the table of a comparison.
	brief bool
}

var figures = []figure{
	{"duration_s", "simulated time", func(s *sim.Summary) float64 { return s.Duration }, timeFigure, false},
	{"energy_kwh", "kWh", func(s *sim.Summary) float64 { return s.EnergyKWh }, plainFigure, true},
	{"cost", "cost", func(s *sim.Summary) float64 { return s.Cost }, plainFigure, true},
	{"mean_hosts_on", "hosts on", func(s *sim.Summary) float64 { return s.HostsOn }, plainFigure, true},
	{"move_count", "moves", func(s *sim.Summary) float64 { return float64(s.MoveCount) }, plainFigure, true},
	{"overload", "overload", func(s *sim.Summary) float64 { return s.Overload }, shareFigure, true},
	{"memory_overload", "memory overload", func(s *sim.Summary) float64 { return s.MemoryOverload }, shareFigure, true},
	{"unmet_demand", "unmet demand", func(s *sim.Summary) float64 { return s.Unmet }, shareFigure, false},
	{"slatah", "SLATAH", func(s *sim.Summary) float64 { return s.SLATAH }, shareFigure, false},
	{"pdm", "PDM", func(s *sim.Summary) float64 { return s.PDM }, shareFigure, false},
	{"slav", "SLAV", func(s *sim.Summary) float64 { return s.SLAV }, shareFigure, false},
	{"unplaced_vms", "VMs never placed", func(s *sim.Summary) float64 { return float64(s.Unplaced) }, plainFigure, true},
	{"vm_downtime_s", "VM downtime (s)", func(s *sim.Summary) float64 { return s.Downtime }, plainFigure, true},
	{"boots", "boots", func(s *sim.Summary) float64 { return float64(s.Boots) }, plainFigure, false},
	{"failures", "host failures", func(s *sim.Summary) float64 { return float64(s.Failures) }, plainFigure, false},
	{"tasks_finished", "tasks finished", func(s *sim.Summary) float64 { return float64(s.Finished) }, plainFigure, false},
	{"tasks_unfinished", "tasks unfinished", func(s *sim.Summary) float64 { return float64(s.TaskCount - s.Finished) }, plainFigure, true},
	{"makespan_s", "makespan (s)", func(s *sim.Summary) float64 { return s.Makespan }, plainFigure, true},
	{"mean_flow_time_s", "flow time (s)", func(s *sim.Summary) float64 { return s.FlowTime }, plainFigure, true},
	{"mean_response_time_s", "response time (s)", func(s *sim.Summary) float64 { return s.ResponseTime }, plainFigure, false},
	{"tasks_per_s", "tasks a second", func(s *sim.Summary) float64 { return s.Throughput }, plainFigure, false},
	{"deadlines_met", "deadlines met", func(s *sim.Summary) float64 { return float64(s.DeadlinesMet) }, plainFigure, true},
	{"deadlines_missed", "deadlines missed", func(s *sim.Summary) float64 { return float64(s.Deadlines - s.DeadlinesMet) }, plainFigure, false},
	{"restarts", "task restarts", func(s *sim.Summary) float64 { return float64(s.Restarts) }, plainFigure, false},
	{"work_lost_s", "work lost (s)", func(s *sim.Summary) float64 { return s.WorkLost }, plainFigure, true},
	{"checkpoint_time_s", "checkpoint time (s)", func(s *sim.Summary) float64 { return s.WorkSaving }, plainFigure, false},
}

// plainFigure keeps four significant digits, and every digit before the point.
func plainFigure(value float64) string {
	if math.Abs(value) >= 1000 {
		return fmt.Sprintf("%.0f", value)
	}
	return strconv.FormatFloat(value, 'g', 4, 64)
}

func shareFigure(share float64) string { return strconv.FormatFloat(100*share, 'g', 3, 64) + "%" }

func timeFigure(seconds float64) string { return formatSeconds(cluster.Known(seconds)) }

// printSimulation leaves out the figures that are 0, except those whose absence would puzzle.
func printSimulation(w io.Writer, result *sim.Result) {
	table := newTable(w, "figure", "value")
	for _, f := range figures {
		if value := f.value(&result.Summary); value != 0 || f.key == "move_count" || f.key == "overload" {
			table.AppendRow([]any{f.label, f.format(value)})
		}
	}
	table.Render()
}
