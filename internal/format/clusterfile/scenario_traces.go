package clusterfile

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format"
	"github.com/snugvm/snug/internal/format/trace"
	"github.com/snugvm/snug/internal/sim"
)

const swf = "swf"

type traceEntry struct {
	Format format.Value `json:"format"`
	Path   string       `json:"path"`
	// Prefix goes before each name, so that two traces can be mixed.
	Prefix string `json:"prefix"`
	// Count takes only the first so many VMs or jobs.
	Count int          `json:"count"`
	Sizes format.Value `json:"sizes"`
	// Speed is that of the cores on which a log's jobs ran.
	Speed float64 `json:"speed"`
}

func (r *reader) readTraces(list format.Value, tasks map[string]int) {
	for _, item := range list.Items() {
		var entry traceEntry
		item.Decode(&entry)
		kind := choice(entry.Format, "format", append(trace.UsageKinds(), swf)...)
		requirePositive(under(item, "count"), entry.Count)
		switch {
		case kind == "" || entry.Path == "":
			item.Failf("a trace needs a format and a path")
		case kind == swf && entry.Sizes.IsSet():
			entry.Sizes.Failf("a log of jobs has no VMs to size")
		case kind != swf && entry.Speed > 0:
			item.At("speed").Failf("only a log of jobs has a speed")
		}
		if item.Err() != nil {
			return
		}
		if !filepath.IsAbs(entry.Path) {
			entry.Path = filepath.Join(filepath.Dir(item.Position().File), entry.Path)
		}
		if kind == swf {
			r.readJobs(item, &entry, tasks)
		} else {
			r.readUsageTrace(item, kind, &entry)
		}
	}
}

func firstOf[T any](items []T, count int) []T {
	if count > 0 && count < len(items) {
		return items[:count]
	}
	return items
}

func (r *reader) readUsageTrace(item format.Value, kind string, entry *traceEntry) {
	traced, err := trace.ReadUsage(kind, entry.Path)
	if item.At("path").Fail(err); err != nil || len(traced) == 0 {
		return
	}
	traced = firstOf(traced, entry.Count)
	var sizes []cluster.Resources
	if entry.Sizes.IsSet() || traced[0].Demand == nil {
		sizes = r.readSizes(item, entry.Sizes)
	}
	s := &r.Scenario
	r.Cluster.VMs = slices.Grow(r.Cluster.VMs, len(traced))
	for i, vm := range traced {
		if s.UsageInterval == 0 {
			s.UsageInterval = vm.Interval
		} else if s.UsageInterval != vm.Interval {
			item.Failf("its samples are %g s apart, and the scenario's %g s", vm.Interval, s.UsageInterval)
		}
		if len(sizes) > 0 {
			// Equal blocks, as in CloudSim's PlanetLab benchmark.
			vm.Demand = sizes[i/((len(traced)+len(sizes)-1)/len(sizes))]
		} else if r.Units[cluster.Memory] != format.Bytes {
			item.Failf("the trace gives memory in bytes, so the hosts need a capacity of memory with a unit, such as 256GiB")
		}
		for name := range names(item, entry.Prefix+vm.Name, 1, r.vms) {
			r.Cluster.VMs = append(r.Cluster.VMs, cluster.VM{Name: name, Demand: vm.Demand})
			r.addLives(sim.Life{Usage: vm.Usage, Arrives: vm.Start}, 1)
		}
	}
}

func (r *reader) readJobs(item format.Value, entry *traceEntry, index map[string]int) {
	log, err := trace.ReadSWF(entry.Path)
	if item.At("path").Fail(err); err != nil {
		return
	}
	s, jobs := &r.Scenario, firstOf(log.Jobs, entry.Count)
	if len(s.Tasks)+len(jobs) > MaxTasks {
		item.Failf("a scenario has at most %d tasks", MaxTasks)
		return
	}
	if log.Skipped > 0 {
		s.Notes = append(s.Notes, fmt.Sprintf("%s: %d jobs without a run time or processors were left out", entry.Path, log.Skipped))
	}
	s.Tasks = slices.Grow(s.Tasks, len(jobs))
	for _, job := range jobs {
		task := sim.Task{Arrives: job.Arrives, Cores: float64(job.Cores), Runtime: job.Runtime}
		if entry.Speed > 0 {
			task.Length, task.Runtime = float64(job.Runtime)*entry.Speed, 0
		}
		for task.Name = range names(item, entry.Prefix+job.Name, 1, index) {
			s.Tasks = append(s.Tasks, task)
		}
	}
}
