package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"runtime"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"gonum.org/v1/gonum/stat"

	"github.com/snugvm/snug/internal/format/clusterfile"
	"github.com/snugvm/snug/internal/sim"
)

const (
	maxSeeds = 10_000
	// roundingError is a relative difference that is not worth calling a spread.
	roundingError = 1e-9
)

// contender is one variant's outcome over all the seeds.
type contender struct {
	Name string `json:"name"`
	// Mean and Deviation are by the key of a figure.
	Mean      map[string]float64 `json:"mean"`
	Deviation map[string]float64 `json:"deviation"`
	Runs      []seededRun        `json:"runs"`
}

type seededRun struct {
	Seed uint64 `json:"seed"`
	sim.Summary
}

func compare(command *cobra.Command, scenario *clusterfile.Scenario, variants []clusterfile.Variant, seeds int) error {
	if seeds < 1 || seeds > maxSeeds {
		return fmt.Errorf("--seeds must be from 1 to %d", maxSeeds)
	}
	bar := newProgress(len(variants)*seeds, "comparing")
	group, ctx := errgroup.WithContext(command.Context())
	group.SetLimit(runtime.GOMAXPROCS(0))
	contenders := make([]contender, len(variants))
	for i, variant := range variants {
		contenders[i] = contender{Name: cmp.Or(variant.Name, "as written"), Runs: make([]seededRun, seeds)}
		for n := range seeds {
			group.Go(func() error {
				if err := ctx.Err(); err != nil {
					return err
				}
				seeded := *scenario
				seeded.Settings = variant.Settings
				seeded.Seed += uint64(n)
				result, err := runScenario(ctx, &seeded, sim.Options{})
				if err != nil {
					return fmt.Errorf("%w (%s, seed %d)", err, contenders[i].Name, seeded.Seed)
				}
				contenders[i].Runs[n] = seededRun{seeded.Seed, result.Summary}
				return bar.Add(1)
			})
		}
	}
	if err := errors.Join(group.Wait(), bar.Finish()); err != nil {
		return err
	}
	for i := range contenders {
		contenders[i].summarise()
	}
	return showWithReport(command, contendersReport(contenders, seeds), map[string]any{"compared": contenders}, func(w io.Writer) { printComparison(w, contenders, seeds) })
}

func (c *contender) summarise() {
	c.Mean, c.Deviation = map[string]float64{}, map[string]float64{}
	values := make([]float64, len(c.Runs))
	for _, f := range figures {
		for i := range values {
			values[i] = f.value(&c.Runs[i].Summary)
		}
		c.Mean[f.key], c.Deviation[f.key] = values[0], 0
		if highest := slices.Max(values); highest-slices.Min(values) > roundingError*highest {
			c.Mean[f.key], c.Deviation[f.key] = stat.MeanStdDev(values, nil)
		}
	}
}

func printComparison(w io.Writer, contenders []contender, seeds int) {
	shown := slices.DeleteFunc(slices.Clone(figures), func(f figure) bool {
		return !f.brief || !slices.ContainsFunc(contenders, func(c contender) bool { return c.Mean[f.key] != 0 })
	})
	header := []any{""}
	for _, f := range shown {
		header = append(header, f.label)
	}
	table := newTable(w, header...)
	for _, c := range contenders {
		row := []any{c.Name}
		for _, f := range shown {
			cell := f.format(c.Mean[f.key])
			if deviation := c.Deviation[f.key]; deviation > 0 {
				cell += " ± " + f.format(twoDigits(deviation))
			}
			row = append(row, cell)
		}
		table.AppendRow(row)
	}
	table.Render()
	if seeds > 1 {
		fmt.Fprintf(w, "\nMean ± standard deviation over %d seeds.\n", seeds)
	}
}

func twoDigits(value float64) float64 {
	unit := math.Pow(10, math.Floor(math.Log10(value))-1)
	return math.Round(value/unit) * unit
}
