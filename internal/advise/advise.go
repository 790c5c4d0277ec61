package advise

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/plan"
	"github.com/snugvm/snug/internal/sim"
)

const (
	// A VM takes the CPU that it stays within for the share busiest of its time, and hosts are filled to cpuFill of theirs.
	busiest, cpuFill = 0.99, 0.8
	// overload is the share of the history in which the plan may leave a host short of CPU.
	overload = 0.01
	// wattsPerMove is low because a move is made once, and the saving goes on.
	wattsPerMove = 0.5
	// The search is bounded by work and not by time, so the same cluster gets the same advice.
	stepsPerVM, mostSteps = 20, 20_000
)

// Inventory is a cluster as its hypervisors describe it. A VM's demand is its size.
type Inventory struct {
	cluster.Cluster
	// Partial names the hosts that may hold VMs which are not listed.
	Partial []string
}

// Options are what only the operator knows.
type Options struct {
	// Power is that of every host. Without it watts are measured if they can be, and else assumed.
	Power       cluster.PowerTable
	PricePerKWh float64
	// MemoryOvercommit multiplies the hosts' memory; default 1.
	MemoryOvercommit float64
}

// adviser holds the cluster as it is planned: each VM demands what it uses.
type adviser struct {
	options Options
	cluster cluster.Cluster
	usage   map[string]sim.Recent
}

// Advise returns the report, and the scenario that it rests on.
func Advise(ctx context.Context, inventory Inventory, history *History, options Options) (Report, sim.Scenario, error) {
	a := adviser{options: options, usage: map[string]sim.Recent{}, cluster: cluster.Cluster{
		Hosts: slices.Clone(inventory.Hosts), VMs: slices.Clone(inventory.VMs), Rules: inventory.Rules,
		Limits:    cluster.Limits{Utilisation: cluster.Resources{cluster.CPU: cpuFill}, MovesPerHost: 2},
		Objective: &cluster.Objective{Watts: 1, Moves: wattsPerMove},
	}}
	if options.MemoryOvercommit > 1 {
		a.cluster.Limits.Overcommit = cluster.Resources{cluster.Memory: options.MemoryOvercommit}
	}
	report := Report{From: history.from, Until: history.until, VMs: a.weighVMs(history)}
	report.Hosts = a.weighHosts(history, inventory.Partial)
	var err error
	if report.Survival, err = survive(a.cluster); err == nil {
		err = a.plan(ctx, &report)
	}
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return Report{}, sim.Scenario{}, err
	}
	report.Saving = a.saving(&report)
	report.Notes = notes(&inventory, &report)
	return report, a.scenario(history), nil
}

// weighVMs reviews each VM's size, and replaces its demand with the room that it must be given.
func (a *adviser) weighVMs(history *History) []VM {
	reviews, unknownOn, knownCores := make([]VM, len(a.cluster.VMs)), map[string][]*cluster.VM{}, map[string]float64{}
	for i := range a.cluster.VMs {
		vm := &a.cluster.VMs[i]
		p := history.profile(vm.Name)
		reviews[i] = review(vm, &p)
		// A VM's page cache can fill all that it has, and its emulator needs some more. A container's is the host's to drop.
		cores, memory := vm.Demand[cluster.CPU], max(vm.Demand[cluster.Memory], p.footprint.Or(0))
		if vm.Kind == cluster.KindLXC {
			memory = memoryFor(vm, &p)
		}
		if p.thin() {
			unknownOn[vm.Host] = append(unknownOn[vm.Host], vm)
		} else {
			cores = max(math.Ceil(100*p.cores(busiest))/100, 0.01)
			knownCores[vm.Host] += cores
			a.usage[vm.Name] = sim.Recent{cluster.CPU: bridge(p.cpu, cores)}
		}
		vm.Demand = cluster.Resources{cluster.CPU: cores, cluster.Memory: math.Ceil(memory)}
	}
	for i := range a.cluster.Hosts {
		host := &a.cluster.Hosts[i]
		squeeze(unknownOn[host.Name], a.cluster.Limits.Usable(host, cluster.CPU)-knownCores[host.Name])
	}
	return reviews
}

// bridge fills the gaps in a series.
func bridge(series []float64, filling float64) []float64 {
	filled := slices.Clone(series)
	for i := range filled {
		if math.IsNaN(filled[i]) {
			filled[i] = filling
		}
	}
	return filled
}

// squeeze lets VMs of unknown load fill their host, but not overload it: that they have more vCPUs than it has is no fault.
func squeeze(vms []*cluster.VM, room float64) {
	total := 0.0
	for _, vm := range vms {
		total += vm.Demand[cluster.CPU]
	}
	for _, vm := range vms {
		if total > room && room > 0 {
			vm.Demand[cluster.CPU] = math.Floor(1000*vm.Demand[cluster.CPU]*room/total) / 1000
		}
	}
}

// weighHosts gives each host its watts, and keeps on those that must be.
func (a *adviser) weighHosts(history *History, partial []string) []Host {
	held := map[string]float64{}
	for _, vm := range a.cluster.VMs {
		if held[vm.Host] += vm.Demand[cluster.Memory]; vm.Pinned {
			held[vm.Host] = math.Inf(1)
		}
	}
	rows, members := make([]Host, len(a.cluster.Hosts)), make([]*cluster.Host, len(a.cluster.Hosts))
	for i := range a.cluster.Hosts {
		host := &a.cluster.Hosts[i]
		rows[i], members[i] = Host{Name: host.Name, State: host.State, Capacity: host.Capacity}, host
		if isOn(host) {
			host.Power, rows[i].WattsFrom = power(host, history.hosts[host.Name], a.options.Power)
			rows[i].IdleWatts = host.Power.Watts(0)
		} else {
			host.Power, host.AlwaysOn = nil, false
		}
		if isOn(host) && !host.AlwaysOn && slices.Contains(partial, host.Name) {
			host.AlwaysOn, host.OnBecause = true, "it may hold VMs that could not be seen"
		}
	}
	slices.SortStableFunc(members, func(x, y *cluster.Host) int { return cmp.Compare(held[y.Name], held[x.Name]) })
	cluster.KeepQuorum(members)
	return rows
}

func (a *adviser) plan(ctx context.Context, report *Report) (err error) {
	if len(a.cluster.Hosts) > 1 {
		a.cluster.Limits.SpareHosts = 1
	}
	steps := min(stepsPerVM*(len(a.cluster.VMs)+10), mostSteps)
	if report.Plan, err = plan.Solve(ctx, a.cluster, plan.Options{Steps: steps, Explain: true}); err != nil {
		return err
	}
	report.Verdict = sim.Try(sim.Trial{Cluster: &a.cluster, Usage: a.usage, Steps: report.Plan.Steps, Overload: overload})
	changes := map[string]plan.HostChange{}
	for _, change := range report.Plan.Hosts {
		changes[change.Name] = change
	}
	for i := range report.Hosts {
		row, host := &report.Hosts[i], &a.cluster.Hosts[i]
		change := changes[row.Name]
		row.Before, row.After, row.OnBecause = change.Before, change.After, change.KeptOn
		switch {
		case !isOn(host):
			row.OnBecause = ""
		case row.OnBecause != "":
		case host.State == cluster.HostDrain:
			row.OnBecause = "it is in maintenance"
		case !report.Verdict.Accepted:
			row.OnBecause = "the plan fails against the history"
		default:
			row.Sleeps = true
		}
	}
	return a.keepSpares(report)
}

// keepSpares leaves hosts on until the plan survives a loss. The planner's own spares are not for
// VMs that are pinned, though many of those, such as containers, can be restarted elsewhere.
func (a *adviser) keepSpares(report *Report) error {
	after := a.cluster
	after.Hosts, after.VMs = slices.Clone(after.Hosts), slices.Clone(after.VMs)
	for i := range after.VMs {
		after.VMs[i].Host = report.Plan.Placement[after.VMs[i].Name]
	}
	var asleep []int
	for i := range report.Hosts {
		if report.Hosts[i].Sleeps {
			asleep, after.Hosts[i].State = append(asleep, i), cluster.HostOff
		}
	}
	slices.SortStableFunc(asleep, func(x, y int) int {
		return cmp.Compare(after.Hosts[y].Capacity[cluster.Memory], after.Hosts[x].Capacity[cluster.Memory])
	})
	for _, i := range asleep {
		if survival, err := survive(after); err != nil || survival.Survives {
			return err
		}
		after.Hosts[i].State = cluster.HostUp
		report.Hosts[i].Sleeps, report.Hosts[i].OnBecause = false, "a spare, should another host be lost"
	}
	return nil
}

func (a *adviser) scenario(history *History) sim.Scenario {
	step := cluster.Seconds(Step.Seconds())
	s := sim.Scenario{Cluster: a.cluster, Lives: make([]sim.Life, len(a.cluster.VMs)),
		Settings: sim.Settings{Duration: cluster.Seconds(history.steps()) * step, Interval: step, UsageInterval: step}}
	for i, vm := range a.cluster.VMs {
		if series := a.usage[vm.Name][cluster.CPU]; series != nil {
			percents := make([]float64, len(series))
			for j, cores := range series {
				percents[j] = math.Round(1000*cores/vm.Demand[cluster.CPU]) / 10
			}
			s.Lives[i].Usage = map[string][]float64{cluster.CPU: percents}
		}
	}
	return s
}
