package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"golang.org/x/term"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format/taskfile"
)

func runCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "run FILE",
		Short: "Run the tasks of a file, and print predicted beside used",
		Long: `Submit the tasks of a file, wait for them, and print what each was predicted
to need beside what it used. With no placer running, the whole system runs in
this process, and what it learns stays in the data directory.

Ctrl-C cancels the tasks. The exit status is 3 if any did not succeed.`,
		Example: "  snug run examples/sort.yaml",
		Args:    cobra.ExactArgs(1),
		RunE:    run,
	}
	addOutputsFlag(command)
	return command
}

func run(command *cobra.Command, args []string) error {
	requests, err := taskfile.Read(args[0])
	if err != nil {
		return err
	}
	var tasks []cluster.Task
	var unsaved error
	err = connect(command, runTasks, func(ctx context.Context, client *api.Client) (err error) {
		if tasks, err = submit(ctx, client, requests, filepath.Dir(args[0])); err != nil {
			return errors.Join(fmt.Errorf("%s: %w", args[0], err), cancelUnfinished(client, tasks))
		}
		printHostNotes(ctx, command.ErrOrStderr(), client)
		if err = follow(ctx, command.ErrOrStderr(), client, tasks); ctx.Err() != nil {
			return errors.Join(err, cancelUnfinished(client, tasks))
		} else if err != nil {
			return fmt.Errorf("%w; the tasks were not cancelled: see snug tasks", err)
		}
		unsaved = saveAllOutputs(command, client, tasks)
		return nil
	})
	if err != nil {
		return err
	}
	if err := show(command, api.Tasks{Tasks: tasks}, func(w io.Writer) { printResults(w, tasks) }); err != nil {
		return err
	}
	return errors.Join(failures(tasks), unsaved)
}

// printHostNotes passes on a lone host's caveats, such as that it enforces no limits.
func printHostNotes(ctx context.Context, w io.Writer, client *api.Client) {
	if list, err := api.ListHosts.Call(ctx, client, api.HostQuery{Paging: api.Paging{Limit: 2}}); err == nil && len(list.Hosts) == 1 {
		for _, note := range list.Hosts[0].Notes {
			fmt.Fprintf(w, "%s: %s\n", list.Hosts[0].Name, note)
		}
	}
}

// follow waits until every task has ended, updating each as it does.
func follow(ctx context.Context, progress io.Writer, client *api.Client, tasks []cluster.Task) error {
	bar, onTerminal := newProgress(len(tasks), "running"), term.IsTerminal(int(os.Stderr.Fd()))
	defer bar.Close()
	index, pending := make(map[string]int, len(tasks)), make([]string, len(tasks))
	for i := range tasks {
		index[tasks[i].ID], pending[i] = i, tasks[i].ID
	}
	for done := 0; len(pending) > 0; {
		wait := api.WaitInput{Body: api.Wait{IDs: pending[:min(len(pending), api.MaxPage)], Timeout: 2}}
		ended, err := persist(ctx, func() (api.Tasks, error) { return api.WaitTasks.Call(ctx, client, wait) })
		if err != nil && ctx.Err() == nil && mayPass(err) {
			fmt.Fprintf(progress, "%v; still waiting, since the tasks go on without it\n", err)
			continue
		}
		if err != nil {
			return err
		}
		for _, task := range ended.Tasks {
			tasks[index[task.ID]] = task
			if done++; !onTerminal {
				fmt.Fprintf(progress, "[%d/%d] %s %s\n", done, len(tasks), task.Name, task.State)
			}
		}
		_ = bar.Set(done)
		pending = slices.DeleteFunc(pending, func(id string) bool { return tasks[index[id]].State.Final() })
		if bar.Describe("running"); len(ended.Tasks) == 0 && onTerminal {
			if first, err := api.GetTask.Call(ctx, client, api.TaskPath{ID: pending[0]}); err == nil && first.State == cluster.TaskWaiting {
				bar.Describe(first.Name + " " + first.Reason)
			}
		}
	}
	return nil
}

// cancelUnfinished goes from the back, so that no waiting task starts in the room of a cancelled one.
func cancelUnfinished(client *api.Client, tasks []cluster.Task) error {
	ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
	defer cancel()
	var calls errgroup.Group
	calls.SetLimit(32)
	for _, task := range slices.Backward(tasks) {
		if task.State.Final() {
			continue
		}
		calls.Go(func() error {
			_, err := persist(ctx, func() (cluster.Task, error) { return api.Cancel.Call(ctx, client, api.TaskPath{ID: task.ID}) })
			if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Status == http.StatusUnprocessableEntity {
				return nil // it has ended meanwhile
			}
			return err
		})
	}
	return calls.Wait()
}

func printResults(w io.Writer, tasks []cluster.Task) {
	table := newTable(w, "task", "state", "tries", "model", "memory", "used", "filled", "cpu", "used", "run time", "took")
	alignRight(table, 3, 5, 6, 7, 8, 9, 10, 11)
	for _, task := range tasks {
		if task.Attempts == 0 {
			table.AppendRow([]any{task.Name, task.State, 0})
			continue
		}
		used, seconds := task.Used, task.Used.RuntimeSeconds.Or(0)
		table.AppendRow([]any{
			task.Name, task.State, task.Attempts, fmt.Sprintf("%s (%d)", task.Model, task.ModelRuns),
			formatBytes(cluster.Known(task.Spec.MemoryBytes)), formatBytes(used.PeakMemoryBytes),
			formatPercent(ratio(used.PeakMemoryBytes, task.Spec.MemoryBytes)),
			formatCores(cluster.Known(task.Spec.CPU)), formatCores(ratio(used.CPUSeconds, seconds)),
			formatRuntime(task.Spec), formatSeconds(used.RuntimeSeconds),
		})
	}
	table.Render()
}

// failures names the first few tasks that did not succeed.
func failures(tasks []cluster.Task) error {
	const shown = 10
	var failed []error
	for _, task := range tasks {
		// The end of its lease is how a guest or a lab finishes, but it cuts a process short.
		if task.State != cluster.TaskSucceeded && (task.State != cluster.TaskExpired || task.Kind == cluster.KindProcess) {
			failed = append(failed, fmt.Errorf("  %s (snug logs %s): %s", task.Name, task.ID, task.Reason))
		}
	}
	if len(failed) == 0 {
		return nil
	}
	return incompleteError{fmt.Errorf("%d of %d tasks did not succeed:\n%w", len(failed), len(tasks), errors.Join(failed[:min(len(failed), shown)]...))}
}
