package cli

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/snugvm/snug/internal/api"
)

func logsCommand() *cobra.Command {
	var query api.OutputQuery
	var keepUp bool
	command := &cobra.Command{
		Use:   "logs TASK",
		Short: "Print what a task wrote to its standard output and error",
		Args:  cobra.ExactArgs(1),
		RunE: online(askExistingStore, func(command *cobra.Command, args []string, client *api.Client) error {
			task, err := findTask(command, client, args[0])
			if server, _ := findServer(command); err == nil && server == nil && keepUp && !task.State.Final() {
				return errNoServer
			}
			for err == nil && keepUp && task.Attempts == 0 && !task.State.Final() {
				if err = pause(command.Context(), client, task.ID); err == nil {
					task, err = findTask(command, client, task.ID)
				}
			}
			if err != nil {
				return err
			}
			query.ID = task.ID
			if asJSON, _ := command.Flags().GetBool("json"); !asJSON {
				return copyOutput(command.Context(), command.OutOrStdout(), client, query, keepUp)
			}
			var output strings.Builder
			if err := copyOutput(command.Context(), &output, client, query, keepUp); err != nil {
				return err
			}
			return show(command, map[string]string{"id": task.ID, "output": output.String()}, nil)
		}),
	}
	command.Flags().IntVar(&query.Attempt, "attempt", 0, "print attempt `N` instead of the latest")
	command.Flags().BoolVarP(&keepUp, "follow", "f", false, "go on printing until the attempt ends")
	return command
}

func copyOutput(ctx context.Context, w io.Writer, client *api.Client, query api.OutputQuery, keepUp bool) error {
	for {
		piece, err := api.GetOutput.Call(ctx, client, query)
		switch {
		case err != nil:
		case len(piece.Data) > 0:
			_, err = w.Write(piece.Data)
		case piece.Ended || !keepUp:
			return nil
		default:
			err = pause(ctx, client, query.ID)
		}
		if err != nil {
			return err
		}
		query.Attempt, query.Offset = piece.Attempt, query.Offset+int64(len(piece.Data))
	}
}

// pause waits a moment, or until the task ends.
func pause(ctx context.Context, client *api.Client, id string) error {
	_, err := api.WaitTasks.Call(ctx, client, api.WaitInput{Body: api.Wait{IDs: []string{id}, Timeout: 0.25}})
	return err
}

func consoleCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "console TASK ROUTER COMMAND...",
		Short:   "Run commands on a router of a lab",
		Example: `  snug console my-lab r1 "show ip route"`,
		Args:    cobra.MinimumNArgs(3),
		RunE: online(needServer, func(command *cobra.Command, args []string, client *api.Client) error {
			task, err := findTask(command, client, args[0])
			if err != nil {
				return err
			}
			input := api.ConsoleInput{TaskPath: api.TaskPath{ID: task.ID}, Body: api.ConsoleCommand{Router: args[1], Input: strings.Join(args[2:], "\n")}}
			reply, err := api.Console.Call(command.Context(), client, input)
			if err != nil {
				return err
			}
			return show(command, reply, func(w io.Writer) { fmt.Fprint(w, reply.Output) })
		}),
	}
}
