// Package cli holds the snug commands and what they print.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

// Snug returns the snug command.
func Snug() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:     "snug",
		Version: version(),
		Short:   "Size and pack the workloads of a private cloud",
	}
	root.PersistentFlags().Bool("json", false, "write one JSON object to standard output")
	addConfigFlags(root)
	addServerFlags(root)
	addGroup(root, "Run tasks:", taskCommands())
	addGroup(root, "Size them:", modelCommands(), backtestCommands(), historyCommands())
	addGroup(root, "Plan and simulate, changing nothing:", adviseCommands(), planCommands(), simulateCommands())
	addGroup(root, "Operate a cluster:", hostCommands(), consolidationCommands(), tokenCommands(),
		[]*cobra.Command{initCommand(), backupCommand(), restoreCommand(), checkCommand()})
	return root
}

func addGroup(root *cobra.Command, title string, commands ...[]*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, some := range commands {
		for _, command := range some {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
}

// Exit statuses besides 0.
const (
	statusError = 1
	// statusIncomplete means that the answer was printed, and some of the work in it failed or was left out.
	statusIncomplete  = 3
	statusInterrupted = 130
)

// incompleteError ends a command with statusIncomplete.
type incompleteError struct{ error }

// Main runs a command until it ends or is interrupted, and returns its exit status.
func Main(command *cobra.Command) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	// A second interrupt does not wait.
	context.AfterFunc(ctx, stop)
	command.SilenceUsage, command.SilenceErrors = true, true
	err := command.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return statusInterrupted
	}
	fmt.Fprintf(command.ErrOrStderr(), "%s: %v\n", command.Name(), err)
	if _, incomplete := errors.AsType[incompleteError](err); incomplete {
		return statusIncomplete
	}
	return statusError
}
