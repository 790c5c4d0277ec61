package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/spf13/cobra"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/control"
	"github.com/snugvm/snug/internal/format"
	"github.com/snugvm/snug/internal/format/clusterfile"
	"github.com/snugvm/snug/internal/plan"
)

func consolidationCommands() []*cobra.Command {
	consolidation := &cobra.Command{
		Use:   "consolidation",
		Short: "Show the cluster's current plan, the moves under way and the energy saved",
		Args:  cobra.NoArgs,
		RunE:  online(needServer, showConsolidation),
	}
	consolidation.Flags().Bool("all", false, "list every host and move")
	consolidation.AddCommand(
		pauseCommand("pause", "Start no more moves, and switch no host off", true),
		pauseCommand("resume", "Undo pause", false),
	)
	return []*cobra.Command{consolidation, {
		Use:   "apply PLAN",
		Short: "Carry out the plan that snug consolidation shows, unless it has gone stale",
		Args:  cobra.ExactArgs(1),
		RunE: online(needServer, func(command *cobra.Command, args []string, client *api.Client) error {
			if _, err := api.ApplyPlan.Call(command.Context(), client, api.PlanPath{ID: args[0]}); err != nil {
				return err
			}
			return showConsolidation(command, nil, client)
		}),
	}}
}

func pauseCommand(verb, short string, on bool) *cobra.Command {
	return &cobra.Command{
		Use:   verb,
		Short: short,
		Args:  cobra.NoArgs,
		RunE: online(needServer, func(command *cobra.Command, _ []string, client *api.Client) error {
			if _, err := api.Pause.Call(command.Context(), client, api.PauseSwitch{Body: api.Switch{On: on}}); err != nil {
				return err
			}
			return showConsolidation(command, nil, client)
		}),
	}
}

func showConsolidation(command *cobra.Command, _ []string, client *api.Client) error {
	status, err := api.GetConsolidation.Call(command.Context(), client, api.None{})
	if err != nil {
		return err
	}
	all, _ := command.Flags().GetBool("all")
	return show(command, status, func(w io.Writer) { printConsolidation(w, status, all) })
}

func printConsolidation(w io.Writer, status control.ConsolidationStatus, all bool) {
	fmt.Fprintf(w, "Level: %s. Moves left in this hour: %d.\n", status.Level, status.MovesLeft)
	if status.Paused {
		fmt.Fprintln(w, "Paused: no move starts and no host is switched off until snug consolidation resume.")
	}
	fmt.Fprintf(w, "Off now: %s. Saved so far: %.1f host hours, and %.2f kWh where the idle watts are known.\n\n",
		cmp.Or(strings.Join(status.Off, ", "), "no host"), status.Saved.HostHours, status.Saved.KWh)

	units := map[string]format.Unit{cluster.Memory: format.Bytes, cluster.Disk: format.Bytes, cluster.Network: format.BytesPerSecond}
	printer := planPrinter{w: w, file: &clusterfile.File{Units: units}, all: all}
	printSome(printer, status.Moving, moveRows, "moving", "from", "to", "why")
	printSome(printer, status.Queued, moveRows, "queued", "from", "to", "why")
	current := status.Plan
	if current == nil {
		fmt.Fprintln(w, "There is no plan: the next round has yet to come, or there is no guest to move and no host to switch.")
		return
	}
	printer.Plan = plan.Plan{Steps: current.Steps, Hosts: current.Hosts}
	printer.printHosts()
	printer.printMoves()
	printSome(printer, current.Blocked, reasonRows, "blocked", "why")
	printSome(printer, current.KeptOn, reasonRows, "kept on", "why")
	fmt.Fprintf(w, "%s: %s\n", formatMoment(current.At), fateOf(current, status))
}

// fateOf says what becomes of a plan.
func fateOf(current *control.Plan, status control.ConsolidationStatus) string {
	verdict := current.Verdict
	switch {
	case current.ID == "":
		return "nothing is to move."
	case !verdict.Accepted:
		return fmt.Sprintf("plan %s is dropped, because %s.", current.ID, verdict.Reason)
	}
	fate := fmt.Sprintf("plan %s holds against recent use", current.ID)
	if verdict.WattsBefore > 0 {
		fate += fmt.Sprintf(", and takes these hosts from %.0f W to %.0f W", verdict.WattsBefore, verdict.WattsAfter)
	}
	switch {
	case status.Level == control.Advise:
		return fate + ". It is advice, as consolidation.level is advise."
	case current.Level == control.Advise:
		return fate + ". It is advice, as it moves guests that consolidation.opt_in does not list."
	case current.Level == control.Approve:
		return fate + ". Carry it out with: snug apply " + current.ID
	}
	return fate + "."
}

func moveRows(move cluster.Move) []table.Row {
	return oneRow(table.Row{move.VM, move.From, move.To, move.Reason})
}

func reasonRows(said control.HostReason) []table.Row {
	return oneRow(table.Row{said.Host, said.Reason})
}

func hostPowerCommands() []*cobra.Command {
	return []*cobra.Command{
		hostSwitch("allow-power", "Let snug switch a host off when it is not needed, once it has passed a wake test", api.AllowPower, true),
		hostSwitch("forbid-power", "Undo allow-power, which wakes the host if it is off", api.AllowPower, false),
		hostAction("wake", "Switch on a host that snug has switched off", api.WakeHost),
		{
			Use:   "wake-test HOST",
			Short: "Switch an empty host off and on again, and wait until it reports",
			Args:  cobra.ExactArgs(1),
			RunE:  online(needServer, testWake),
		},
	}
}

func testWake(command *cobra.Command, args []string, client *api.Client) error {
	ctx, name := command.Context(), api.HostPath{Name: args[0]}
	if _, err := api.TestWake.Call(ctx, client, name); err != nil {
		return err
	}
	fmt.Fprintf(command.ErrOrStderr(), "Switching %s off and on again. The test goes on if you stop waiting.\n", name.Name)
	for ticks := time.Tick(time.Second); ; {
		host, err := api.GetHost.Call(ctx, client, name)
		switch {
		case err != nil:
			return err
		case host.Policy.WakeTest == control.WakeTestFailed:
			return fmt.Errorf("%s failed its wake test: %s", name.Name, host.Policy.Fault)
		case host.Policy.WakeTest == control.WakeTestPassed:
			return show(command, host, func(w io.Writer) { fmt.Fprintf(w, "%s passed its wake test.\n", name.Name) })
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
