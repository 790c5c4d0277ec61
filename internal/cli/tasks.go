package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format"
)

func taskCommands() []*cobra.Command {
	return []*cobra.Command{runCommand(), upCommand(), submitCommand(), tasksCommand(), logsCommand(), fetchCommand(), cancelCommand(), extendCommand(), consoleCommand()}
}

func tasksCommand() *cobra.Command {
	var query api.TaskQuery
	var limit int
	command := &cobra.Command{
		Use:   "tasks [TASK]",
		Short: "List tasks, or describe one by its ID or name",
		Args:  cobra.MaximumNArgs(1),
		RunE: online(askExistingStore, func(command *cobra.Command, args []string, client *api.Client) error {
			if len(args) == 1 {
				task, err := findTask(command, client, args[0])
				if err != nil {
					return err
				}
				return show(command, task, func(w io.Writer) { describeTask(w, task) })
			}
			list, err := listTasks(command, client, query, limit)
			if err != nil {
				return err
			}
			return show(command, list, func(w io.Writer) {
				slices.Reverse(list.Tasks)
				if printTasks(w, list.Tasks); list.Next != "" {
					fmt.Fprintf(w, "These are the newest %d; --limit shows more.\n", len(list.Tasks))
				}
			})
		}),
	}
	flags := command.Flags()
	flags.StringSliceVar(&query.States, "state", nil, "only tasks in these `states`, such as waiting,running")
	flags.StringVar(&query.User, "user", "", "only this `user`'s tasks")
	flags.StringVar(&query.Image, "image", "", "only tasks of this `image`")
	flags.StringVar(&query.Search, "search", "", "only tasks with this `text` in their ID, name or image")
	flags.IntVar(&limit, "limit", 100, "show the newest `N`")
	return command
}

func listTasks(command *cobra.Command, client *api.Client, query api.TaskQuery, limit int) (list api.Tasks, err error) {
	for list.Tasks = []cluster.Task{}; ; query.Cursor = list.Next {
		query.Limit = min(limit-len(list.Tasks), api.MaxPage)
		page, err := api.ListTasks.Call(command.Context(), client, query)
		list.Tasks, list.Next = append(list.Tasks, page.Tasks...), page.Next
		if err != nil || list.Next == "" || len(list.Tasks) >= limit {
			return list, err
		}
	}
}

// findTask returns the task with this ID, or else the caller's own newest task of this name.
func findTask(command *cobra.Command, client *api.Client, idOrName string) (task cluster.Task, err error) {
	if err := cluster.ValidateName(idOrName); err != nil {
		return task, fmt.Errorf("the task's ID or name %w", err)
	}
	if (cluster.Attempt{Task: idOrName, Number: 1}).Valid() {
		task, err = api.GetTask.Call(command.Context(), client, api.TaskPath{ID: idOrName})
		if _, answered := errors.AsType[*api.Error](err); !answered {
			return task, err
		}
	}
	me, err := api.WhoAmI.Call(command.Context(), client, api.None{})
	if err != nil {
		return task, err
	}
	named, err := api.ListTasks.Call(command.Context(), client, api.TaskQuery{User: me.User, Name: idOrName, Paging: api.Paging{Limit: 1}})
	if err != nil || len(named.Tasks) == 0 {
		return task, cmp.Or(err, fmt.Errorf("there is no task %q", idOrName))
	}
	return named.Tasks[0], nil
}

func printTasks(w io.Writer, tasks []cluster.Task) {
	if len(tasks) == 0 {
		fmt.Fprintln(w, "No tasks. Queue some with snug submit FILE or snug run FILE.")
		return
	}
	table := newTable(w, "id", "name", "user", "state", "host", "memory", "submitted", "note")
	alignRight(table, 6)
	for _, task := range tasks {
		memory := unknown
		if task.Attempts > 0 {
			memory = formatBytes(cluster.Known(task.Allocated.MemoryBytes))
		}
		table.AppendRow([]any{task.ID, task.Name, task.User, task.State, cmp.Or(task.Host, unknown), memory, formatAge(task.SubmittedAt), taskNote(task)})
	}
	table.Render()
}

func taskNote(task cluster.Task) string {
	notes := []string{task.Reason, task.Connect}
	if task.EstimatedStart.After(time.Now().Add(time.Second)) {
		notes = append(notes, "should start "+formatAge(task.EstimatedStart))
	}
	if task.State == cluster.TaskRunning && !task.LeaseEndsAt.IsZero() {
		notes = append(notes, "lease ends "+formatAge(task.LeaseEndsAt))
	}
	return strings.Join(slices.DeleteFunc(notes, func(note string) bool { return note == "" }), "; ")
}

func describeTask(w io.Writer, task cluster.Task) {
	fmt.Fprintf(w, "%s (%s), a %s of image %s (%s) for %s: %s.\n", task.Name, task.ID, task.Kind, task.Image, task.Category, task.User, task.State)
	if note := taskNote(task); note != "" {
		fmt.Fprintln(w, note)
	}
	if task.Attempts > 0 {
		fmt.Fprintln(w)
		printResults(w, []cluster.Task{task})
	}
	fmt.Fprintln(w)
	history := newTable(w, "time", "state", "attempt", "host", "why")
	for _, step := range task.History {
		history.AppendRow([]any{formatMoment(step.At), step.State, step.Attempt, cmp.Or(step.Host, unknown), step.Reason})
	}
	history.Render()
}

func cancelCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "cancel TASK...",
		Short: "End tasks, with every process that they started",
		Args:  cobra.MinimumNArgs(1),
		RunE: online(askExistingStore, func(command *cobra.Command, args []string, client *api.Client) error {
			var cancelled []cluster.Task
			var errs []error
			for _, arg := range args {
				task, err := findTask(command, client, arg)
				if err == nil {
					task, err = api.Cancel.Call(command.Context(), client, api.TaskPath{ID: task.ID})
				}
				if errs = append(errs, err); err == nil {
					cancelled = append(cancelled, task)
				}
			}
			if len(cancelled) > 0 {
				errs = append(errs, show(command, api.Tasks{Tasks: cancelled}, func(w io.Writer) { printTasks(w, cancelled) }))
			}
			return errors.Join(errs...)
		}),
	}
}

func extendCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "extend TASK TIME",
		Short:   "Lengthen a task's lease",
		Example: "  snug extend my-vm 2h",
		Args:    cobra.ExactArgs(2),
		RunE: online(askExistingStore, func(command *cobra.Command, args []string, client *api.Client) error {
			by, err := format.ParseIn(format.Seconds, args[1])
			if err != nil {
				return err
			}
			task, err := findTask(command, client, args[0])
			if err != nil {
				return err
			}
			extension := api.ExtendInput{TaskPath: api.TaskPath{ID: task.ID}, Body: api.Extension{By: cluster.Seconds(by)}}
			if task, err = api.Extend.Call(command.Context(), client, extension); err != nil {
				return err
			}
			return show(command, task, func(w io.Writer) { printTasks(w, []cluster.Task{task}) })
		}),
	}
}
