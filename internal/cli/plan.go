package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/snugvm/snug/internal/format/clusterfile"
	"github.com/snugvm/snug/internal/plan"
	"github.com/snugvm/snug/internal/sim"
	"github.com/snugvm/snug/internal/web"
)

// planFlags are the options of snug plan.
type planFlags struct {
	plan.Options
	time    time.Duration // 0 is no limit
	compare []string
	all     bool
}

// planAnswer is a plan, with the simulator's verdict if the file has usage.
type planAnswer struct {
	plan.Plan
	Verdict *sim.Verdict `json:"verdict,omitempty"`
}

func planCommands() []*cobra.Command {
	var flags planFlags
	command := &cobra.Command{
		Use:   "plan {FILE | HOSTS.csv VMS.csv}",
		Short: "Work out where each VM should be, and the moves that get it there",
		Long: "Work out where each VM should be, and the moves that get it there. Nothing is changed.\n" +
			"Ctrl-C ends the search and prints the best plan so far.\n" +
			"The exit status is 3 if a VM is left out, or an overload, a drain or a broken rule remains.",
		Example: "  snug plan examples/cluster.yaml\n  snug plan hosts.csv vms.csv --mode repair\n  snug plan examples/cluster.yaml --compare snug,tasc,ffd",
		Args:    cobra.RangeArgs(1, 2),
		RunE:    flags.run,
	}
	set := command.Flags()
	set.DurationVar(&flags.time, "time", time.Second, "how long to search at most")
	set.IntVar(&flags.Steps, "steps", 0, "search for so many steps instead, which repeats exactly")
	set.StringVar((*string)(&flags.Algorithm), "algorithm", string(plan.Default), fmt.Sprint("one of ", plan.Algorithms()))
	set.StringSliceVar(&flags.compare, "compare", nil, "run these `algorithms`, or all, and print one table")
	set.StringVar((*string)(&flags.Mode), "mode", string(plan.Replan), fmt.Sprint("what may change, one of ", plan.Modes()))
	set.StringSliceVar(&flags.Waiting, "waiting", nil, "`VMs` that did not fit before, which --mode new leaves out")
	set.Float64Var(&flags.Z, "deviations", 2, "room to leave above the mean load, where VMs have a variance")
	set.Uint64Var(&flags.Seed, "seed", 0, "seed of the search")
	set.BoolVar(&flags.all, "all", false, "list every host and move, however many")
	command.MarkFlagsMutuallyExclusive("algorithm", "compare")
	addHTMLFlag(command)
	return []*cobra.Command{command}
}

func (f *planFlags) run(command *cobra.Command, paths []string) error {
	if f.time <= 0 || f.Steps < 0 || !(f.Z >= 0) {
		return errors.New("--time must be above 0, and --steps and --deviations at least 0")
	}
	if f.Steps > 0 && !command.Flags().Changed("time") {
		f.time = 0
	}
	file, err := readCluster(paths)
	if err != nil {
		return err
	}
	if len(f.compare) > 0 {
		return f.compareAlgorithms(command, file)
	}
	f.Explain = true
	found, err := f.solve(command.Context(), file)
	if err != nil {
		return err
	}
	answer := planAnswer{found, tryPlan(file, found)}
	if err := showWithReport(command, web.PlanReport(file, found, answer.Verdict), answer, func(w io.Writer) { planPrinter{w, file, answer, f.all}.print() }); err != nil {
		return err
	}
	if len(found.Unplaced) > 0 {
		return incompleteError{errors.New(english.Plural(len(found.Unplaced), "VM", "") + " could not be placed")}
	}
	if !found.Complete() {
		return incompleteError{errors.New(english.Plural(len(found.Unmet), "fault", "") + " could not be mended")}
	}
	if len(found.Undrained) > 0 {
		return incompleteError{errors.New("pinned VMs keep " + english.WordSeries(found.Undrained, "and") + " from draining")}
	}
	return nil
}

func readCluster(paths []string) (*clusterfile.File, error) {
	if len(paths) == 2 {
		return clusterfile.ReadTables(paths[0], paths[1])
	}
	return clusterfile.Read(paths[0])
}

func (f *planFlags) solve(ctx context.Context, file *clusterfile.File) (plan.Plan, error) {
	if f.time > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, f.time)
		defer cancel()
	}
	return plan.Solve(ctx, file.Cluster, f.Options)
}

// tryPlan plays a plan against the usage in the file, if there is any.
func tryPlan(file *clusterfile.File, found plan.Plan) *sim.Verdict {
	usage := file.Scenario.Recent()
	if len(usage) == 0 {
		return nil
	}
	return new(sim.Try(sim.Trial{
		Cluster: &file.Cluster, Usage: usage, Steps: found.Steps, Placements: found.Placement,
		Overload: file.Scenario.Policy.Overload.Or(0),
	}))
}
