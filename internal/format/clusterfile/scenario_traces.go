package clusterfile

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format"
	"github.com/snugvm/snug/internal/sim"
)

const swf = "swf"

// Trace is the content of a published trace: VMs or tasks.
type Trace struct {
	// VMs have a Demand only if the trace records sizes. Lives gives each its usage, with a sample each Interval.
	VMs      []cluster.VM
	Lives    []sim.Life
	Interval cluster.Seconds
	Tasks    []sim.Task
	// Skipped counts the jobs that were left out.
	Skipped int
}

// TraceReader reads the trace of the given format at a path.
type TraceReader func(kind, path string) (Trace, error)

// ReadScenario reads a cluster file, and the traces that it names.
func ReadScenario(path string, read TraceReader) (*Scenario, error) {
	file, err := Read(path)
	if err == nil && file.Scenario.rest != nil {
		err = file.Scenario.rest(read)
	}
	if err != nil {
		return nil, err
	}
	file.Scenario.Path, file.Scenario.rest = path, nil
	return &file.Scenario, nil
}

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

func (r *reader) readTraces(list format.Value, read TraceReader, tasks map[string]int) {
	for _, item := range list.Items() {
		var entry traceEntry
		item.Decode(&entry)
		kind := choice(entry.Format, "format", "planetlab", "bitbrains", "google", swf)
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
		switch trace, err := read(kind, entry.Path); {
		case err != nil:
			item.At("path").Fail(err)
		case kind == swf:
			r.addJobs(item, &entry, &trace, tasks)
		case len(trace.VMs) > 0:
			r.addTracedVMs(item, &entry, &trace)
		}
	}
}

func firstOf[T any](items []T, count int) []T {
	if count > 0 && count < len(items) {
		return items[:count]
	}
	return items
}

func (r *reader) addTracedVMs(item format.Value, entry *traceEntry, trace *Trace) {
	s, vms := &r.Scenario, firstOf(trace.VMs, entry.Count)
	if s.UsageInterval = cmp.Or(s.UsageInterval, trace.Interval); s.UsageInterval != trace.Interval {
		item.Failf("its samples are %g s apart, and the scenario's %g s", trace.Interval, s.UsageInterval)
	}
	var sizes []cluster.Resources
	if entry.Sizes.IsSet() || vms[0].Demand == nil {
		sizes = r.readSizes(item, entry.Sizes)
	} else if r.Units[cluster.Memory] != format.Bytes {
		item.Failf("the trace gives memory in bytes, so the hosts need a capacity of memory with a unit, such as 256GiB")
	}
	r.Cluster.VMs = slices.Grow(r.Cluster.VMs, len(vms))
	for i, vm := range vms {
		if len(sizes) > 0 {
			// Equal blocks, as in CloudSim's PlanetLab benchmark.
			vm.Demand = sizes[i/((len(vms)+len(sizes)-1)/len(sizes))]
		}
		for vm.Name = range names(item, entry.Prefix+vm.Name, 1, r.vms) {
			r.Cluster.VMs = append(r.Cluster.VMs, vm)
			r.addLives(trace.Lives[i], 1)
		}
	}
}

func (r *reader) addJobs(item format.Value, entry *traceEntry, trace *Trace, index map[string]int) {
	s, tasks := &r.Scenario, firstOf(trace.Tasks, entry.Count)
	if len(s.Tasks)+len(tasks) > MaxTasks {
		item.Failf("a scenario has at most %d tasks", MaxTasks)
		return
	}
	if trace.Skipped > 0 {
		s.Notes = append(s.Notes, fmt.Sprintf("%s: %d jobs without a run time or processors were left out", entry.Path, trace.Skipped))
	}
	s.Tasks = slices.Grow(s.Tasks, len(tasks))
	for _, task := range tasks {
		task.Line = item.Position().Line
		if entry.Speed > 0 {
			task.Length, task.Runtime = float64(task.Runtime)*entry.Speed, 0
		}
		for task.Name = range names(item, entry.Prefix+task.Name, 1, index) {
			s.Tasks = append(s.Tasks, task)
		}
	}
}
