package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/dustin/go-humanize"
	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/spf13/cobra"

	"github.com/snugvm/snug/internal/calib"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format/runs"
	"github.com/snugvm/snug/internal/predict"
	"github.com/snugvm/snug/internal/predict/backtest"
	"github.com/snugvm/snug/internal/web"
)

type backtestFlags struct {
	batch   int
	history string
	reading runs.Options
}

func backtestCommands() []*cobra.Command {
	var flags backtestFlags
	command := &cobra.Command{
		Use:   "backtest RUNS",
		Short: "Replay a history of runs, and show the memory that snug would have saved",
		Long: `Backtest replays a history through the predictor and defaults that the agent uses:
it predicts a run, then reveals it. RUNS is a runs CSV, a Nextflow trace or the
output of sacct -P. Nothing is stored.`,
		Example: "  snug backtest trace.txt\n  snug backtest this-month.csv --history last-year.csv --batch 32",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			replayed, result, err := flags.replay(command, args[0])
			if err != nil {
				return err
			}
			return showWithReport(command, web.BacktestReport(replayed, result), result, func(w io.Writer) { printBacktest(w, result) })
		},
	}
	command.Flags().IntVar(&flags.batch, "batch", 1, "reveal an image's outcomes `N` at a time after its first 10; 0 reveals none")
	command.Flags().StringVar(&flags.history, "history", "", "`FILE` of runs that are known from the start")
	command.Flags().StringVar((*string)(&flags.reading.Category), "category", "", "category of the runs that name none (default scientific)")
	addHTMLFlag(command)
	return []*cobra.Command{command}
}

// replay returns the runs of a file, and what was predicted for each.
func (f *backtestFlags) replay(command *cobra.Command, path string) ([]cluster.Run, *backtest.Result, error) {
	if f.batch < 0 {
		return nil, nil, errors.New("--batch must not be negative")
	}
	replayed, err := runs.Read(path, f.reading)
	if err != nil {
		return nil, nil, err
	}
	starter, err := runs.Options{}.Parse("the starter set", bytes.NewReader(calib.StarterCSV))
	if err != nil {
		return nil, nil, err
	}
	options := backtest.Options{Predictor: predict.Options{Starter: starter.Runs}, Batch: f.batch}
	if f.history != "" {
		if options.History, err = runs.Read(f.history, f.reading); err != nil {
			return nil, nil, err
		}
	}
	progress := newProgress(len(replayed), "replaying")
	defer progress.Close()
	options.Progress = func() { _ = progress.Add(1) }
	result, err := backtest.Replay(command.Context(), replayed, options)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", path, err)
	}
	return replayed, result, nil
}

func printBacktest(w io.Writer, result *backtest.Result) {
	summaries := newTable(w, "image", "runs", "snug", "failed", "requested", "failed", "largest+15%", "failed", "time error")
	for _, image := range result.Images {
		summaries.AppendRow(backtestRow(image.Image, &image))
	}
	total := &result.Total
	summaries.AppendRow(backtestRow("in all", total))
	summaries.Render()

	if total.Snug.Scored == 0 {
		fmt.Fprintf(w, "\nNo memory could be judged: that takes runs with a known peak, after the first %d of their image.\n", predict.MinRuns)
		return
	}
	fmt.Fprintf(w, "\nMemory given and not used, in GiB-hours, and first attempts that ran out of it.\nAn image's first %d runs are not judged, which leaves %s.\n",
		predict.MinRuns, humanize.Comma(int64(total.Snug.Scored)))
	switch requested := total.Requested; {
	case requested.Scored == total.Snug.Scored && requested.ByteHours > 0:
		fmt.Fprintf(w, "snug wastes %s of what the requests did.\n", backtestShare(cluster.Known(total.Snug.ByteHours/requested.ByteHours)))
	case requested.Scored > 0 && requested.Scored < total.Snug.Scored:
		fmt.Fprintf(w, "Only %s of them say what was requested.\n", humanize.Comma(int64(requested.Scored)))
	}
}

func backtestRow(name string, summary *backtest.Summary) table.Row {
	row := table.Row{name, summary.Runs}
	for _, waste := range []backtest.Waste{summary.Snug, summary.Requested, summary.Largest} {
		if waste.Scored == 0 {
			row = append(row, unknown, unknown)
			continue
		}
		failed := cluster.Known(float64(waste.Failures) / float64(waste.Scored))
		row = append(row, humanize.FormatFloat("#,###.##", waste.ByteHours/humanize.GiByte), backtestShare(failed))
	}
	return append(row, backtestShare(summary.RuntimeError))
}

func backtestShare(share cluster.Maybe) string {
	if value, ok := share.Get(); ok {
		return fmt.Sprintf("%.1f%%", 100*value)
	}
	return unknown
}
