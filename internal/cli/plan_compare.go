package cli

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/spf13/cobra"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format/clusterfile"
	"github.com/snugvm/snug/internal/plan"
)

// planComparison is one cluster planned by several algorithms.
type planComparison struct {
	Algorithms []comparedPlan `json:"algorithms"`
	// LowerBound is the highest that came with a complete plan.
	LowerBound float64 `json:"lower_bound"`
}

type comparedPlan struct {
	Algorithm plan.Algorithm `json:"algorithm"`
	plan.Figures
	Unplaced int     `json:"unplaced"`
	Unmet    int     `json:"unmet"`
	Seconds  float64 `json:"seconds"`
}

// compareAlgorithms runs one at a time, so that each has all cores for all of its time.
func (f *planFlags) compareAlgorithms(command *cobra.Command, file *clusterfile.File) error {
	algorithms := plan.Algorithms()
	if !slices.Equal(f.compare, []string{"all"}) {
		algorithms = nil
		for _, name := range f.compare {
			algorithms = append(algorithms, plan.Algorithm(name))
			if err := plan.Algorithm(name).Check(); err != nil {
				return err
			}
		}
	}
	var comparison planComparison
	progress := newProgress(len(algorithms), "planning")
	for _, f.Algorithm = range algorithms {
		start := time.Now()
		found, err := f.solve(command.Context(), file)
		if err != nil {
			return err
		}
		comparison.Algorithms = append(comparison.Algorithms,
			comparedPlan{f.Algorithm, found.After, len(found.Unplaced), len(found.Unmet), time.Since(start).Seconds()})
		if found.Complete() {
			comparison.LowerBound = max(comparison.LowerBound, found.LowerBound)
		}
		if _ = progress.Add(1); command.Context().Err() != nil {
			break
		}
	}
	return showWithReport(command, comparison.report(), comparison, comparison.print)
}

func (c planComparison) print(w io.Writer) {
	rows := newTable(w, "algorithm", "hosts", "cost", "watts", "moves", "left out", "unmet", "objective", "gap", "time")
	for _, row := range c.Algorithms {
		gap := unknown
		if row.Unplaced+row.Unmet == 0 {
			gap = fmt.Sprintf("%.2f%%", 100*plan.Gap(row.Objective, c.LowerBound))
		}
		rows.AppendRow(table.Row{
			row.Algorithm, row.Hosts, planNumber(row.Cost), planNumber(row.Watts), row.Moves, row.Unplaced, row.Unmet,
			planNumber(row.Objective), gap, formatSeconds(cluster.Known(row.Seconds)),
		})
	}
	rows.Render()
	fmt.Fprintf(w, "\nThe gap is to the lower bound, %s.\n", planNumber(c.LowerBound))
}
