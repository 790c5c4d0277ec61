package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/control"
)

func hostCommands() []*cobra.Command {
	host := &cobra.Command{Use: "host", Short: "Drain, fence or forget a host, or say what is allowed on it"}
	host.AddCommand(
		hostSwitch("drain", "Give a host no new work, and move what can be moved off it", api.Drain, true),
		hostSwitch("undrain", "Let a drained host take work again", api.Drain, false),
		hostSwitch("allow-fence", "Let snug cut a host's power when it is lost, so that its guests can restart", api.AllowFence, true),
		hostSwitch("forbid-fence", "Undo allow-fence", api.AllowFence, false),
		hostAction("fenced", "Confirm that a lost host is off, so that its guests can restart elsewhere", api.Fenced),
		hostAction("forget", "Delete a host that is gone for good", api.ForgetHost),
	)
	host.AddCommand(hostPowerCommands()...)
	return []*cobra.Command{hostsCommand(), host, actionsCommand()}
}

func hostsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "hosts [HOST]",
		Short: "List hosts, or one host's VMs",
		Args:  cobra.MaximumNArgs(1),
		RunE: online(askStore, func(command *cobra.Command, args []string, client *api.Client) error {
			if len(args) == 1 {
				host, err := api.GetHost.Call(command.Context(), client, api.HostPath{Name: args[0]})
				if err != nil {
					return err
				}
				return show(command, host, func(w io.Writer) { describeHost(w, host) })
			}
			hosts, err := listHosts(command.Context(), client, false)
			if err != nil {
				return err
			}
			return show(command, api.Hosts{Hosts: hosts}, func(w io.Writer) { printHosts(w, hosts) })
		}),
	}
}

func listHosts(ctx context.Context, client *api.Client, withVMs bool) ([]control.HostStatus, error) {
	return allPages(func(cursor string) ([]control.HostStatus, string, error) {
		page, err := api.ListHosts.Call(ctx, client, api.HostQuery{Paging: api.Paging{Cursor: cursor, Limit: api.MaxPage}, VMs: withVMs})
		return page.Hosts, page.Next, err
	})
}

// allPages joins the pages of a list.
func allPages[T any](fetch func(cursor string) (items []T, next string, err error)) ([]T, error) {
	all := []T{}
	for cursor := ""; ; {
		items, next, err := fetch(cursor)
		if all, cursor = append(all, items...), next; err != nil || next == "" {
			return all, err
		}
	}
}

func printHosts(w io.Writer, hosts []control.HostStatus) {
	if len(hosts) == 0 {
		fmt.Fprintln(w, "No host has reported yet. Start snug-monitor on each.")
		return
	}
	table := newTable(w, "host", "type", "state", "runs", "vms", "cpu", "allocated", "used", "memory", "allocated", "used", "watts", "note")
	alignRight(table, 5, 6, 7, 8, 9, 10, 11, 12)
	for _, host := range hosts {
		kinds := strings.Trim(fmt.Sprint(host.Kinds), "[]")
		row := []any{host.Name, host.Type, cmp.Or(host.State, "up"), cmp.Or(kinds, "nothing"), host.VMCount}
		for _, dimension := range []string{cluster.CPU, cluster.Memory} {
			row = append(row, formatKnown(host.Capacity, dimension), cluster.FormatAmount(dimension, host.Allocated[dimension]), formatKnown(host.Use, dimension))
		}
		table.AppendRow(append(row, formatMaybe("%.0f", 1, host.Watts), strings.Join(host.Notes, "; ")))
	}
	table.Render()
}

func formatKnown(amounts cluster.Resources, dimension string) string {
	if amount, ok := amounts[dimension]; ok {
		return cluster.FormatAmount(dimension, amount)
	}
	return unknown
}

func describeHost(w io.Writer, host control.HostStatus) {
	if printHosts(w, []control.HostStatus{host}); len(host.VMs) == 0 {
		return
	}
	fmt.Fprintln(w)
	table := newTable(w, "vm", "kind", "user", "cpu", "used", "memory", "used", "note")
	alignRight(table, 4, 5, 6, 7)
	for _, vm := range host.VMs {
		note := vm.PinnedBecause
		if vm.MovingTo != "" {
			note = "moving to " + vm.MovingTo
		}
		table.AppendRow([]any{
			cmp.Or(vm.Name, "(another user's)"), vm.Kind, cmp.Or(vm.User, unknown),
			formatKnown(vm.Demand, cluster.CPU), formatKnown(vm.Use, cluster.CPU),
			formatKnown(vm.Demand, cluster.Memory), formatKnown(vm.Use, cluster.Memory), note,
		})
	}
	table.Render()
}

func hostSwitch(verb, short string, route api.Route[api.HostSwitch, api.Done], on bool) *cobra.Command {
	return hostCommand(verb, short, route, func(host api.HostPath) api.HostSwitch {
		return api.HostSwitch{HostPath: host, Body: api.Switch{On: on}}
	})
}

func hostAction(verb, short string, route api.Route[api.HostPath, api.Done]) *cobra.Command {
	return hostCommand(verb, short, route, func(host api.HostPath) api.HostPath { return host })
}

func hostCommand[In any](verb, short string, route api.Route[In, api.Done], input func(api.HostPath) In) *cobra.Command {
	return &cobra.Command{
		Use:   verb + " HOST",
		Short: short,
		Args:  cobra.ExactArgs(1),
		RunE: online(needServer, func(command *cobra.Command, args []string, client *api.Client) error {
			done, err := route.Call(command.Context(), client, input(api.HostPath{Name: args[0]}))
			if err != nil {
				return err
			}
			return show(command, done, func(w io.Writer) { fmt.Fprintf(w, "%s: %s done. See snug hosts %[1]s.\n", args[0], verb) })
		}),
	}
}

func actionsCommand() *cobra.Command {
	var paging api.Paging
	command := &cobra.Command{
		Use:   "actions",
		Short: "Print the log of what was done to hosts and VMs, and why",
		Args:  cobra.NoArgs,
		RunE: online(askStore, func(command *cobra.Command, _ []string, client *api.Client) error {
			log, err := api.ListActions.Call(command.Context(), client, paging)
			if err != nil {
				return err
			}
			return show(command, log, func(w io.Writer) {
				table := newTable(w, "time", "action", "on", "why")
				for _, action := range slices.Backward(log.Actions) {
					table.AppendRow([]any{formatMoment(action.At), action.Verb, action.Subject, action.Reason})
				}
				table.Render()
			})
		}),
	}
	command.Flags().IntVar(&paging.Limit, "limit", 100, "show the newest `N`, up to 1000")
	return command
}
