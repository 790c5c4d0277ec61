package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format/runs"
)

func historyCommands() []*cobra.Command { return []*cobra.Command{importCommand(), exportCommand()} }

// importedFile says what became of one file's rows.
type importedFile struct {
	File   string      `json:"file"`
	Source runs.Source `json:"source"`
	Runs   int         `json:"runs"`
	New    int         `json:"new"`
	// Skipped counts the tasks that had not ended, or never started.
	Skipped int `json:"skipped"`
	// KilledUnsized counts the runs that ran out of memory, but do not say how much they had.
	KilledUnsized int `json:"killed_unsized"`

	content []cluster.Run
}

func importCommand() *cobra.Command {
	var options runs.Options
	command := &cobra.Command{
		Use:   "import FILE...",
		Short: "Learn from past runs: a runs CSV, a Nextflow trace or Slurm's sacct -P",
		Long: `Import stores the runs of each file, so that snug sizes their images from the start.
It tells the kind of file from its header, and stores nothing if any file is faulty.
Runs that are already stored are not added again. A FILE of - is standard input.`,
		Example: `  snug import results/pipeline_info/execution_trace_*.txt
  sacct -P -S now-30days -o JobID,JobName,Partition,State,End,Elapsed,TotalCPU,AllocCPUS,NNodes,ReqMem,MaxRSS | snug import -`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, paths []string) error {
			files, total, err := readImports(paths, options)
			if err != nil {
				return err
			}
			err = connect(command, askStore, func(ctx context.Context, client *api.Client) error { return storeImports(ctx, client, files, total) })
			if err != nil {
				return err
			}
			return show(command, map[string]any{"files": files}, func(w io.Writer) { printImports(w, files) })
		},
	}
	flags := command.Flags()
	flags.StringVar((*string)(&options.Category), "category", "", "`category` of the runs that name none (default scientific)")
	flags.StringVar(&options.HostType, "host-type", "", "host `type` of the runs that name none")
	flags.StringVar(&options.ImagePrefix, "prefix", "", "put this `text` before each image's name, as in rnaseq/")
	return command
}

func readImports(paths []string, options runs.Options) (files []importedFile, total int, err error) {
	categories := map[string]cluster.Category{}
	for _, path := range paths {
		history, err := runs.ReadHistory(path, options)
		if err != nil {
			return nil, 0, err
		}
		file := importedFile{File: path, Source: history.Source, Runs: len(history.Runs), Skipped: history.Skipped, content: history.Runs}
		for i := range history.Runs {
			run := &history.Runs[i]
			if earlier, ok := categories[run.Image]; ok && earlier != run.Category {
				return nil, 0, fmt.Errorf("%s: an earlier file put image %q in category %s, and an image has only one", path, run.Image, earlier)
			}
			categories[run.Image] = run.Category
			if run.Outcome == cluster.OutcomeOutOfMemory && !run.RequestedMemoryBytes.IsKnown() {
				file.KilledUnsized++
			}
		}
		files, total = append(files, file), total+file.Runs
	}
	return files, total, nil
}

func storeImports(ctx context.Context, client *api.Client, files []importedFile, total int) error {
	progress := newProgress(total, "importing")
	defer progress.Close()
	for i := range files {
		for chunk := range bus.Chunks(files[i].content) {
			imported, err := api.ImportRuns.Call(ctx, client, api.ImportInput{Body: api.Runs{Runs: chunk}})
			if err != nil {
				return fmt.Errorf("%s: %w", files[i].File, err)
			}
			files[i].New += imported.New
			_ = progress.Add(len(chunk))
		}
	}
	return nil
}

func printImports(w io.Writer, files []importedFile) {
	table, killed := newTable(w, "file", "kind", "runs", "new", "unfinished"), 0
	for _, file := range files {
		table.AppendRow([]any{file.File, file.Source, file.Runs, file.New, file.Skipped})
		killed += file.KilledUnsized
	}
	table.Render()
	if killed > 0 {
		fmt.Fprintf(w, "\nRuns killed for memory that do not say how much they had: %d. For snug to learn from such runs,\n"+
			"record the request: memory in Nextflow's trace.fields, or ReqMem in sacct.\n", killed)
	}
}
