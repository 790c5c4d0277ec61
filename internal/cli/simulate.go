package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format"
	"github.com/snugvm/snug/internal/format/clusterfile"
	"github.com/snugvm/snug/internal/sched"
	"github.com/snugvm/snug/internal/sim"
)

type simulateFlags struct {
	policies, schedulers []string
	without              []string
	seed                 uint64
	seeds                int
	compare              bool
	history, last        string
}

func simulateCommands() []*cobra.Command {
	var flags simulateFlags
	command := &cobra.Command{
		Use:   "simulate {FILE | --last TIME [SETTINGS]}",
		Short: "Play a scenario against snug's controller, and report energy, overload and task times",
		Example: `  snug simulate day.yaml --policy lr-mmt
  snug simulate day.yaml --compare
  snug simulate jobs.yaml --scheduler fcfs,sjf,search --seeds 10
  snug simulate --last 7d --without pve3,pve4`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, arguments []string) error {
			scenario, err := flags.readScenario(command, arguments)
			if err != nil {
				return err
			}
			return flags.simulate(command, scenario)
		},
	}
	set := command.Flags()
	set.StringSliceVar(&flags.policies, "policy", nil, "how VMs are consolidated: "+strings.Join(policyNames(), ", ")+"; several are compared")
	set.StringSliceVar(&flags.schedulers, "scheduler", nil, "how tasks are given VMs: "+strings.Join(sched.Names(), ", ")+"; several are compared")
	set.StringSliceVar(&flags.without, "without", nil, "hosts to leave out; their VMs are placed at the start")
	set.StringVar(&flags.last, "last", "", "replay what your own cluster did in this much `time`, such as 7d")
	set.Uint64Var(&flags.seed, "seed", 0, "seed of all that is random (default: the file's)")
	set.BoolVar(&flags.compare, "compare", false, "compare the file's variants, or else every scheduler or every policy")
	set.IntVar(&flags.seeds, "seeds", 5, "how many seeds a comparison runs")
	set.StringVar(&flags.history, "history", "", "write hosts.csv, vms.csv, tasks.csv and moves.csv into this `directory`")
	addHTMLFlag(command)
	return []*cobra.Command{command}
}

func (f *simulateFlags) simulate(command *cobra.Command, scenario *clusterfile.Scenario) error {
	for _, note := range scenario.Notes {
		fmt.Fprintln(command.ErrOrStderr(), note)
	}
	if err := leaveOut(&scenario.Scenario, f.without); err != nil {
		return err
	}
	spareMemory(&scenario.Scenario)
	variants, err := f.variants(scenario)
	if err != nil {
		return err
	}
	if command.Flags().Changed("seed") {
		for i := range variants {
			variants[i].Seed = f.seed
		}
	}
	if f.compare || len(variants) > 1 || command.Flags().Changed("seeds") {
		if f.history != "" {
			return errors.New("--history is for one simulation, not a comparison")
		}
		return compare(command, scenario, variants, f.seeds)
	}

	scenario.Settings = variants[0].Settings
	const steps = 100
	bar := newProgress(steps, "simulating")
	options := sim.Options{Progress: func(share float64) { _ = bar.Set(int(share * steps)) }}
	result, err := withHistory(f.history, options, func(options sim.Options) (*sim.Result, error) {
		return runScenario(command.Context(), scenario, options)
	})
	if err = errors.Join(err, bar.Finish()); err != nil {
		return err
	}
	for _, warning := range result.Warnings {
		fmt.Fprintln(command.ErrOrStderr(), "warning:", warning)
	}
	return showWithReport(command, simulationReport(result), result, func(w io.Writer) { printSimulation(w, result) })
}

// spareMemory trades a little speed for memory in a large simulation, most of whose heap lives to its end.
func spareMemory(scenario *sim.Scenario) {
	const manyVMs, gcPercent = 100_000, 40
	vms := len(scenario.Cluster.VMs)
	for _, group := range scenario.Workload.VMs {
		vms += int(group.Expected(scenario.Duration))
	}
	if vms > manyVMs {
		debug.SetGCPercent(gcPercent)
		debug.FreeOSMemory() // the parsed file
	}
}

func runScenario(ctx context.Context, scenario *clusterfile.Scenario, options sim.Options) (*sim.Result, error) {
	if err := checkPolicy(&scenario.Policy); err != nil {
		return nil, scenario.Locate(scenario.Policy.Line, err)
	}
	controller, err := newController(&scenario.Scenario)
	if err != nil {
		return nil, scenario.Locate(0, err)
	}
	result, err := sim.Run(ctx, &scenario.Scenario, controller, options)
	if unrunnable := (sim.UnrunnableError{}); errors.As(err, &unrunnable) {
		return nil, scenario.Locate(unrunnable.Task.Line, err)
	}
	return result, scenario.Locate(0, err)
}

// variants returns each combination of the settings that are asked for.
func (f *simulateFlags) variants(scenario *clusterfile.Scenario) ([]clusterfile.Variant, error) {
	variants := []clusterfile.Variant{{Settings: scenario.Settings}}
	policies, schedulers := f.policies, f.schedulers
	switch {
	case !f.compare:
	case len(scenario.Variants) > 0:
		variants = slices.Clone(scenario.Variants)
	case len(policies) > 1 || len(schedulers) > 1:
	case len(schedulers) == 0 && scenario.NeedsScheduler():
		schedulers = sched.Names()
	case len(policies) == 0:
		policies = policyNames()
	}
	variants, err := vary(variants, "policy", policies, policyNames(), func(s *sim.Settings) *string { return &s.Policy.Name })
	if err != nil {
		return nil, err
	}
	return vary(variants, "scheduler", schedulers, sched.Names(), func(s *sim.Settings) *string { return &s.Scheduling.Name })
}

// vary repeats each variant for each of the chosen values of one setting.
func vary(variants []clusterfile.Variant, what string, chosen, known []string, setting func(*sim.Settings) *string) ([]clusterfile.Variant, error) {
	if len(chosen) == 0 {
		return variants, nil
	}
	var varied []clusterfile.Variant
	for _, variant := range variants {
		for _, value := range chosen {
			if !slices.Contains(known, value) {
				return nil, format.Unknown(what, value, known)
			}
			one := variant
			if *setting(&one.Settings) = value; one.Name == "" {
				one.Name = value
			} else if len(chosen) > 1 {
				one.Name += ", " + value
			}
			varied = append(varied, one)
		}
	}
	return varied, nil
}

// leaveOut takes hosts out of a scenario, with what the script does to them.
func leaveOut(scenario *sim.Scenario, names []string) error {
	c := &scenario.Cluster
	for _, name := range names {
		hosts := make([]string, len(c.Hosts))
		for i := range hosts {
			hosts[i] = c.Hosts[i].Name
		}
		if !slices.Contains(hosts, name) {
			return format.Unknown("host", name, hosts)
		}
		if len(hosts) == 1 {
			return errors.New("--without leaves no hosts")
		}
		c.Hosts = slices.DeleteFunc(c.Hosts, func(host cluster.Host) bool { return host.Name == name })
		scenario.Script = slices.DeleteFunc(scenario.Script, func(a sim.Action) bool { return a.To == name || a.Fail == name || a.Drain == name })
		for i := range c.VMs {
			if vm := &c.VMs[i]; vm.Host == name && vm.Pinned && !vm.Attempt.Valid() {
				return fmt.Errorf("%s cannot be left out: VM %s is pinned to it", name, vm.Name)
			} else if vm.Host == name {
				vm.Host = ""
			}
		}
	}
	return nil
}
