package clusterfile

import (
	"strings"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format"
	"github.com/snugvm/snug/internal/sim"
)

// maxGeneratedSamples bounds the usage samples that a workload draws.
const maxGeneratedSamples = 100_000_000

func (r *reader) readWorkload(value format.Value, tasks map[string]int) {
	var entry struct {
		VMs   format.Value `json:"vms"`
		Tasks format.Value `json:"tasks"`
	}
	value.Decode(&entry)
	s := &r.Scenario
	total(entry.VMs, MaxVMs)
	for _, item := range entry.VMs.Items() {
		s.Workload.VMs = append(s.Workload.VMs, r.readVMGroup(item))
	}
	r.checkGeneratedVMs(entry.VMs, &s.Settings)
	total(entry.Tasks, MaxTasks-len(s.Tasks))
	for _, item := range entry.Tasks.Items() {
		s.Workload.Tasks = append(s.Workload.Tasks, readTaskGroup(item, tasks))
	}
}

// checkGeneratedVMs refuses settings under which the workload would be too large.
func (r *reader) checkGeneratedVMs(at format.Value, settings *sim.Settings) {
	vms, samples := float64(len(r.Cluster.VMs)), 0.0
	for _, group := range r.Scenario.Workload.VMs {
		vms += group.Expected(settings.Duration)
		samples += group.Samples(*settings)
	}
	switch {
	case len(r.Scenario.Workload.VMs) == 0:
	case settings.Duration == 0:
		at.Failf("generated VMs need simulation.duration")
	case vms > MaxVMs:
		at.Failf("this makes about %.0f VMs over the simulation, and there may be at most %d", vms, MaxVMs)
	case samples > maxGeneratedSamples:
		at.Failf("this makes %.0f usage samples, and there may be at most %d", samples, maxGeneratedSamples)
	}
}

// claimGroup refuses a group whose numbered names might be taken, and marks them as taken.
func claimGroup(item format.Value, name string, index map[string]int) {
	if err := cluster.ValidateName(name); err != nil {
		item.Failf("the name %w", err)
	}
	for taken := range index {
		if number, ok := strings.CutPrefix(taken, name+"-"); ok && strings.Trim(number, "0123456789") == "" {
			item.At("name").Failf("names such as %s-1 are in use", name)
		}
	}
	// No file can name the entry, and the next group of this name finds it.
	index[name+"-"] = -1
}

func (r *reader) readVMGroup(item format.Value) sim.VMGroup {
	entry := struct {
		sim.VMGroup
		Sizes format.Value `json:"sizes"`
		Usage format.Value `json:"usage"`
	}{VMGroup: sim.VMGroup{Count: 1}}
	item.Decode(&entry)
	group := entry.VMGroup
	claimGroup(item, group.Name, r.vms)
	group.Sizes, group.Usage = r.readSizes(item, entry.Sizes), map[string]sim.Pattern{}
	for name, value := range entry.Usage.Entries() {
		var pattern struct {
			Mean  format.Value `json:"mean"`
			Daily format.Share `json:"daily"`
			Noise format.Share `json:"noise"`
		}
		value.Decode(&pattern)
		dimension := format.Dimension(name)
		if len(group.Sizes) > 0 && group.Sizes[0][dimension] == 0 {
			value.Fail(format.Unknown("dimension", name, group.Sizes[0].Dimensions()))
		} else if !pattern.Mean.IsSet() {
			value.Failf("needs a mean, in percent of the VM's size")
		}
		group.Usage[dimension] = sim.Pattern{Mean: readRange(pattern.Mean, format.Plain), Daily: float64(pattern.Daily), Noise: float64(pattern.Noise)}
	}
	return group
}

func (r *reader) readSizes(item, list format.Value) (sizes []cluster.Resources) {
	for _, size := range list.Items() {
		sizes = append(sizes, r.amounts.read(size))
	}
	if len(sizes) == 0 {
		item.Failf("needs sizes: a list of demands such as {cpu: 2, memory: 4GiB}")
	}
	return sizes
}

func readTaskGroup(item format.Value, tasks map[string]int) sim.TaskGroup {
	entry := struct {
		sim.TaskGroup
		Length   format.Value `json:"length"`
		Runtime  format.Value `json:"runtime"`
		Deadline format.Value `json:"deadline"`
	}{TaskGroup: sim.TaskGroup{Count: 1}}
	item.Decode(&entry)
	group := entry.TaskGroup
	group.Line = item.Position().Line
	claimGroup(item, group.Name, tasks)
	if entry.Length.IsSet() == entry.Runtime.IsSet() {
		item.Failf("tasks %.60q need exactly one of length and runtime", group.Name)
	}
	requirePositive(under(item, "cores"), group.Cores)
	group.Length, group.Runtime = readRange(entry.Length, format.Plain), readRange(entry.Runtime, format.Seconds)
	group.Deadline = readRange(entry.Deadline, format.Seconds)
	return group
}

// readRange reads one amount, or a list of the lowest and the highest.
func readRange(value format.Value, unit format.Unit) sim.Range {
	if !value.IsList() {
		return sim.Range{Low: value.In(unit), High: value.In(unit)}
	}
	var ends []float64
	for _, end := range value.Items() {
		ends = append(ends, end.In(unit))
	}
	if len(ends) != 2 || ends[0] > ends[1] {
		value.Failf("a range is [lowest, highest]")
		return sim.Range{}
	}
	return sim.Range{Low: ends[0], High: ends[1]}
}
