package clusterfile

import (
	"maps"
	"slices"
	"strings"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format"
	"github.com/snugvm/snug/internal/sim"
)

// MaxTasks is the most tasks in a scenario, once counts are written out.
const MaxTasks = 5_000_000

// Scenario is a cluster file as the simulator sees it. One that names traces is complete only from [ReadScenario].
type Scenario struct {
	sim.Scenario
	// Path is that of its file, or of its settings.
	Path string
	// Variants are other settings, to be compared with each other.
	Variants []Variant
	// Notes say what was left out of the traces.
	Notes []string

	// rest reads the traces and all that may refer to them. It is nil if the file names none.
	rest func(TraceReader) error
}

// Locate puts an error at a line of the scenario's file, or with 0 at the file as a whole.
func (s *Scenario) Locate(line int, err error) error {
	if err == nil || s.Path == "" {
		return err
	}
	return format.Position{File: s.Path, Line: line}.Errorf("%w", err)
}

// scenarioKeys are the top-level keys of a scenario.
type scenarioKeys struct {
	Tasks      format.Value `json:"tasks"`
	Script     format.Value `json:"script"`
	Traces     format.Value `json:"traces"`
	Workload   format.Value `json:"workload"`
	Simulation format.Value `json:"simulation"`
	Compare    format.Value `json:"compare"`
}

// scenarioVMKeys are the keys that a scenario adds to a VM.
type scenarioVMKeys struct {
	Usage   format.Value `json:"usage"`
	Arrives format.Value `json:"arrives"`
	Leaves  format.Value `json:"leaves"`
	Speed   format.Value `json:"speed"`
	Sharing format.Value `json:"sharing"`
	Spare   bool         `json:"spare"`
}

// readScenarioVMs is given each item's keys, and the VMs that the item stands for.
func (r *reader) readScenarioVMs(keys *scenarioVMKeys, vms []cluster.VM) {
	if *keys == (scenarioVMKeys{}) || len(vms) == 0 {
		return
	}
	life := sim.Life{
		Usage:   readUsage(keys.Usage, &vms[0]),
		Arrives: cluster.Seconds(keys.Arrives.In(format.Seconds)),
		Leaves:  cluster.Seconds(keys.Leaves.In(format.Seconds)),
		Speed:   keys.Speed.Number(),
		Sharing: choice(keys.Sharing, "sharing", sim.SpaceShared, sim.TimeShared),
		Spare:   keys.Spare,
	}
	if keys.Leaves.IsSet() && life.Leaves <= life.Arrives {
		keys.Leaves.Failf("the VM must leave after it arrives, at %g s", life.Arrives)
	}
	requirePositive(keys.Speed, life.Speed)
	r.addLives(life, len(vms))
}

// addLives gives a life to the last so many VMs of the cluster.
func (r *reader) addLives(life sim.Life, count int) {
	lives := slices.Grow(r.Scenario.Lives, cap(r.Cluster.VMs)-len(r.Scenario.Lives))[:len(r.Cluster.VMs)]
	for i := range count {
		lives[len(lives)-1-i] = life
	}
	r.Scenario.Lives = lives
}

func readUsage(value format.Value, vm *cluster.VM) map[string][]float64 {
	if !value.IsSet() {
		return nil
	}
	demanded := vm.Demand
	for _, demand := range vm.DemandOn {
		demanded = demanded.With(demand)
	}
	usage := make(map[string][]float64, value.Len())
	for name, samples := range value.Entries() {
		dimension := format.Dimension(name)
		if _, known := demanded[dimension]; !known {
			samples.Failf("usage is percent of demand, and the VM has a demand only for %s", strings.Join(demanded.Dimensions(), ", "))
		}
		if !samples.IsList() {
			usage[dimension] = []float64{samples.Number()}
			continue
		}
		percents := make([]float64, samples.Len())
		for i, sample := range samples.Items() {
			percents[i] = sample.Number()
		}
		if usage[dimension] = percents; len(percents) == 0 {
			samples.Failf("there are no samples")
		}
	}
	return usage
}

// readScenario runs once the rest of the file has been read without error.
func (r *reader) readScenario(keys *scenarioKeys) {
	s := &r.Scenario
	s.Migration.PerHost = r.Cluster.Limits.MovesPerHost
	r.readSettings(keys.Simulation, &s.Settings)
	tasks := make(map[string]int)
	if keys.Traces.Len() == 0 {
		keys.Traces.Decode(new([]traceEntry)) // refuses what is not a list
		r.readAfterTraces(keys, tasks)
		return
	}
	s.rest = func(read TraceReader) error {
		r.readTraces(keys.Traces, read, tasks)
		r.readAfterTraces(keys, tasks)
		return keys.Traces.Err()
	}
}

func (r *reader) readAfterTraces(keys *scenarioKeys, tasks map[string]int) {
	r.readTasks(keys.Tasks, tasks)
	r.readWorkload(keys.Workload, tasks)
	r.readScript(keys.Script)
	r.readVariants(keys.Compare)
	r.Scenario.Cluster = r.Cluster
}

func (r *reader) readTasks(list format.Value, index map[string]int) {
	s := &r.Scenario
	s.Tasks = slices.Grow(s.Tasks, total(list, MaxTasks-len(s.Tasks)))
	var entry taskEntry
	for _, item := range list.Items() {
		entry = taskEntry{Task: sim.Task{Cores: 1}, Count: 1}
		item.Decode(&entry)
		task := r.checkTask(item, &entry)
		for task.Name = range names(item, task.Name, entry.Count, index) {
			s.Tasks = append(s.Tasks, task)
		}
	}
}

type taskEntry struct {
	sim.Task
	Count    int          `json:"count"`
	Length   format.Value `json:"length"`
	Runtime  format.Value `json:"runtime"`
	Runtimes format.Value `json:"runtimes"`
}

func (r *reader) checkTask(item format.Value, entry *taskEntry) sim.Task {
	task := entry.Task
	task.Line = item.Position().Line
	if countTrue(entry.Length.IsSet(), entry.Runtime.IsSet(), entry.Runtimes.IsSet()) != 1 {
		item.Failf("task %.60q needs exactly one of length, runtime and runtimes", task.Name)
	}
	task.Length, task.Runtime = entry.Length.Number(), cluster.Seconds(entry.Runtime.In(format.Seconds))
	if entry.Runtimes.IsSet() {
		task.Runtimes = make(map[string]float64, entry.Runtimes.Len())
		for vm, seconds := range entry.Runtimes.Entries() {
			task.Runtimes[requireName(seconds, "VM", vm, r.vms)] = seconds.In(format.Seconds)
		}
	}
	if task.VM != "" {
		task.VM = requireName(item.At("vm"), "VM", task.VM, r.vms)
	}
	if task.Cores == 0 {
		item.At("cores").Failf("must be above 0")
	}
	if task.Deadline > 0 && task.Deadline < task.Arrives {
		item.At("deadline").Failf("a deadline counts from the start of the simulation, and this one is before the task arrives")
	}
	return task
}

func (r *reader) readScript(list format.Value) {
	for _, item := range list.Items() {
		var action sim.Action
		item.Decode(&action)
		switch {
		case countTrue(action.Move != "", action.Remove != "", action.Fail != "", action.Drain != "") != 1:
			item.Failf("an action needs exactly one of move, remove, fail and drain")
		case item.At("at") == item:
			item.Failf("an action needs a time, under at")
		case (action.Move != "") != (action.To != ""):
			item.Failf("move and to go together")
		case action.Repair > 0 && action.Fail == "":
			item.At("repair").Failf("only a host that fails is repaired")
		case action.Move != "":
			action.Move, action.To = requireName(item.At("move"), "VM", action.Move, r.vms), requireName(item.At("to"), "host", action.To, r.hosts)
		case action.Remove != "":
			action.Remove = requireName(item.At("remove"), "VM", action.Remove, r.vms)
		case action.Fail != "":
			action.Fail = requireName(item.At("fail"), "host", action.Fail, r.hosts)
		default:
			action.Drain = requireName(item.At("drain"), "host", action.Drain, r.hosts)
		}
		r.Scenario.Script = append(r.Scenario.Script, action)
	}
}

func requireName(at format.Value, what, name string, index map[string]int) string {
	name = strings.TrimSpace(name)
	if _, known := index[name]; !known {
		at.Fail(unknownName(what, name, index))
	}
	return name
}

func requirePositive[T ~float64 | ~int](value format.Value, number T) {
	if value.IsSet() && number <= 0 {
		value.Failf("must be above 0")
	}
}

// choice reads one of some words, in any letter case. It is empty if the value is not there.
func choice[T ~string](value format.Value, what string, words ...T) T {
	known := map[string]T{}
	for _, word := range words {
		known[string(word)] = word
	}
	word, ok := known[strings.ToLower(strings.TrimSpace(value.Text()))]
	if !ok && value.IsSet() {
		value.Fail(format.Unknown(what, value.Text(), slices.Collect(maps.Keys(known))))
	}
	return word
}

func countTrue(conditions ...bool) (count int) {
	for _, condition := range conditions {
		if condition {
			count++
		}
	}
	return count
}
