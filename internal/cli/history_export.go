package cli

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format"
	"github.com/snugvm/snug/internal/format/nextflow"
	"github.com/snugvm/snug/internal/format/runs"
)

type exportFlags struct {
	format string
	scope  cluster.Scope
	prefix string
}

func exportCommand() *cobra.Command {
	var flags exportFlags
	command := &cobra.Command{
		Use:   "export [FILE...]",
		Short: "Write runs as CSV, or sizes for each process as a Nextflow config",
		Long: `Export writes the stored runs to standard output. Given files, of any kind that
import takes, it uses their runs instead, and needs and changes no stored data.`,
		Example: "  snug export > runs.csv\n  snug export --format nextflow trace.txt > snug.config",
		RunE:    flags.export,
	}
	command.Flags().StringVar(&flags.format, "format", "csv", "csv or nextflow")
	command.Flags().StringVar((*string)(&flags.scope.Category), "category", "", "only this `category`")
	command.Flags().StringVar(&flags.scope.Image, "image", "", "only this `image`")
	command.Flags().StringVar(&flags.prefix, "prefix", "", "only images that start with this `text`, which a Nextflow config leaves off")
	return command
}

func (f *exportFlags) export(command *cobra.Command, paths []string) (err error) {
	if formats := []string{"csv", "nextflow"}; !slices.Contains(formats, f.format) {
		return format.Unknown("format", f.format, formats)
	}
	if err := f.scope.Category.Validate(); err != nil && f.scope.Category != "" {
		return err
	}
	var selected []cluster.Run
	if len(paths) > 0 {
		selected, err = distinctRuns(paths)
	} else {
		selected, err = f.storedRuns(command)
	}
	if err != nil {
		return err
	}
	selected = slices.DeleteFunc(selected, f.leavesOut)
	if f.format == "nextflow" {
		return f.writeConfig(command, selected)
	}
	return showOrFail(command, api.Runs{Runs: selected}, func() error { return runs.WriteCSV(command.OutOrStdout(), selected) })
}

// showOrFail is show for output that users keep, where a full disk must not pass unnoticed.
func showOrFail(command *cobra.Command, answer any, write func() error) error {
	var failure error
	err := show(command, answer, func(io.Writer) { failure = write() })
	return errors.Join(err, failure)
}

func (f *exportFlags) leavesOut(run cluster.Run) bool {
	return !strings.HasPrefix(run.Image, f.prefix) ||
		f.scope.Image != "" && run.Image != f.scope.Image || f.scope.Category != "" && run.Category != f.scope.Category
}

// distinctRuns joins the runs of files as importing them would, taking each run once.
func distinctRuns(paths []string) ([]cluster.Run, error) {
	all, seen := []cluster.Run{}, map[string]bool{}
	for _, path := range paths {
		some, err := runs.Read(path, runs.Options{})
		if err != nil {
			return nil, err
		}
		for _, run := range some {
			if !seen[run.ID] {
				all, seen[run.ID] = append(all, run), true
			}
		}
	}
	return all, nil
}

func (f *exportFlags) storedRuns(command *cobra.Command) (stored []cluster.Run, err error) {
	err = connect(command, askStore, func(ctx context.Context, client *api.Client) error {
		stored, err = allPages(func(cursor string) ([]cluster.Run, string, error) {
			page, err := api.ExportRuns.Call(ctx, client, api.ScopeQuery{Category: f.scope.Category, Image: f.scope.Image, Cursor: cursor})
			return page.Items, page.Next, err
		})
		return err
	})
	// The store also holds images that are no Nextflow processes.
	if f.format == "nextflow" && f.prefix == "" && f.scope.Image == "" {
		stored = slices.DeleteFunc(stored, func(run cluster.Run) bool { return !runs.SourceNextflow.Gave(&run) })
	}
	return stored, err
}

func (f *exportFlags) writeConfig(command *cobra.Command, selected []cluster.Run) error {
	if len(selected) == 0 {
		return errors.New("there are no runs to size processes from: name a Nextflow trace, or import one first")
	}
	for i := range selected {
		selected[i].Image = strings.TrimPrefix(selected[i].Image, f.prefix)
	}
	progress := newProgress(len(selected), "sizing")
	processes, err := nextflow.Size(command.Context(), selected, func(done, total int) {
		progress.ChangeMax(total)
		_ = progress.Set(done)
	})
	_ = progress.Close()
	if err != nil {
		return err
	}
	return showOrFail(command, map[string]any{"processes": processes}, func() error { return nextflow.WriteConfig(command.OutOrStdout(), processes) })
}
