package sim

import (
	"cmp"
	"slices"
	"time"

	"gonum.org/v1/gonum/floats"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/sched"
)

// Scenario is a cluster and what happens to it. [Run] does not change it, so runs may share one.
type Scenario struct {
	Cluster cluster.Cluster
	// Lives says what each of Cluster.VMs does, by index. VMs past its end do nothing special.
	Lives  []Life
	Tasks  []Task
	Script []Action
	// Workload adds VMs and tasks that are drawn from the seed.
	Workload Workload
	Settings
}

// Life is what a VM does over time.
type Life struct {
	// Usage is percent of the VM's demand, for each dimension that varies. The first sample is for
	// the sampling time at or before its arrival. Usage is linear between samples, and stays at the last.
	Usage map[string][]float64
	// UsageFromStart makes the first sample that of time 0, whenever the VM arrives.
	UsageFromStart bool
	// Arrives and Leaves count from the start. A Leaves of 0 is never.
	Arrives, Leaves cluster.Seconds

	// Speed is the instructions a second of each of its cores.
	Speed   float64
	Sharing Sharing
	// Spare makes it a hot reserve, which takes only tasks that a failure interrupted.
	Spare bool
}

// Sharing is how a VM divides its cores among tasks.
type Sharing string

// The ways of sharing. A VM that names neither is space-shared.
const (
	// SpaceShared starts any waiting task that fits, in order of arrival.
	SpaceShared Sharing = "space"
	// TimeShared starts every task at once, and divides its cores evenly among the cores asked for.
	TimeShared Sharing = "time"
)

// Task is a piece of work for a VM. It has one of Length, Runtime and Runtimes.
type Task struct {
	Name string `json:"name"`
	// Length is the instructions that each of its cores runs.
	Length float64
	// Runtime is its seconds on any VM that runs tasks.
	Runtime cluster.Seconds
	// Runtimes gives its seconds on each VM that can run it.
	Runtimes map[string]float64
	// Cores is 1 if left out.
	Cores   float64         `json:"cores"`
	Arrives cluster.Seconds `json:"arrives"`
	// Deadline counts from the start. 0 is none.
	Deadline cluster.Seconds `json:"deadline"`
	// VM binds the task. If it is empty, the scheduler chooses.
	VM string `json:"vm"`
	// Line is where the scenario's file asks for it.
	Line int
}

// Action is one scripted event. It has one of Move, Remove, Fail and Drain.
type Action struct {
	At cluster.Seconds `json:"at"`
	// Move and Remove name a VM; To, Fail and Drain name a host.
	Move   string `json:"move"`
	To     string `json:"to"`
	Remove string `json:"remove"`
	Fail   string `json:"fail"`
	Drain  string `json:"drain"`
	// Repair replaces [Failures.Repair] for this failure.
	Repair cluster.Seconds `json:"repair"`
}

// Settings are the laws of a simulation. The zero value gives the defaults.
type Settings struct {
	Seed uint64 `json:"seed"`
	// Start is what the controller's clock shows at time 0.
	Start time.Time
	// Duration is 0 to run until the last task ends or, without tasks, until nothing more happens.
	Duration cluster.Seconds `json:"duration"`
	// Interval is the time between the controller's rounds.
	Interval cluster.Seconds `json:"interval"`
	// UsageInterval is the time between usage samples. The default is Interval.
	UsageInterval cluster.Seconds `json:"usage_interval"`

	Migration  Migration
	Power      Power `json:"power"`
	Prices     Prices
	Failures   Failures
	Scheduling Scheduling
	// Policy is for whoever makes the controller. The simulator does not read it.
	Policy Policy
}

// Migration says how VMs move. A move takes the VM's memory over Bandwidth.
type Migration struct {
	Bandwidth float64 // bytes a second
	// PerHost is how many moves a host takes part in at once. Others wait their turn.
	PerHost int
}

// Power is what hosts draw besides their tables, and how quickly they switch.
type Power struct {
	Boot cluster.Seconds `json:"boot"`
	// BootWatts is drawn while booting. The default is the host's watts at full load.
	BootWatts float64         `json:"boot_watts"`
	MinOn     cluster.Seconds `json:"min_on"`
	MinOff    cluster.Seconds `json:"min_off"`
	// Storage and Network are the watts that a host adds when its disk or its network is full.
	Storage float64 `json:"storage"`
	Network float64 `json:"network"`
	// Cooling is the watts of cooling for each watt of the hosts.
	Cooling float64 `json:"cooling"`
}

// Instant reports whether hosts switch freely. The simulator then turns an empty host
// off and a target on by itself; otherwise only the controller turns hosts off.
func (p Power) Instant() bool { return p.Boot == 0 && p.MinOn == 0 && p.MinOff == 0 }

// Prices are in any one currency.
type Prices struct {
	KWh float64
	// Host is paid for each hour that a host is on, times the host's cost.
	Host float64
	// Resources are paid for each hour that a VM holds one unit of its demand.
	Resources cluster.Resources
}

// Failures says how hosts fail and tasks recover.
type Failures struct {
	// Probability is that of a running host failing within one Interval.
	Probability float64
	// Detection is how long a failure goes unnoticed.
	Detection cluster.Maybe
	// Repair is how long a host stays down.
	Repair cluster.Seconds `json:"repair"`
	// Restart is how long a VM takes to run tasks again once it has a new host.
	Restart    cluster.Seconds `json:"restart"`
	Checkpoint Checkpoint
}

// Checkpoint says how often tasks save their state. With neither Every nor Rule they never do.
type Checkpoint struct {
	Every cluster.Seconds
	Rule  CheckpointRule
	// Cost is how long a task stands still to save.
	Cost cluster.Seconds
}

// CheckpointRule derives the interval from a checkpoint's cost and the rate of failures.
type CheckpointRule string

// The rules of Young (1974) and Daly (2006).
const (
	Young CheckpointRule = "young"
	Daly  CheckpointRule = "daly"
)

// Scheduling says how tasks without a VM are given one.
type Scheduling struct {
	sched.Options
	// Every collects tasks into a batch for so long. With 0 a batch is the tasks that arrive together.
	Every cluster.Seconds
}

// WithDefaults fills in what was left out.
func (s Settings) WithDefaults() Settings {
	if s.Start.IsZero() {
		s.Start = time.Date(2024, time.January, 1, 0, 0, 0, 0, time.UTC)
	}
	s.Interval = cmp.Or(s.Interval, 300)
	s.UsageInterval = cmp.Or(s.UsageInterval, s.Interval)
	s.Migration.Bandwidth = cmp.Or(s.Migration.Bandwidth, 1e9/8)
	s.Migration.PerHost = cmp.Or(s.Migration.PerHost, 2)
	s.Failures.Detection = cluster.Known(s.Failures.Detection.Or(30))
	s.Failures.Repair = cmp.Or(s.Failures.Repair, secondsPerHour)
	return s
}

func (s *Scenario) life(vm int) *Life {
	if vm < len(s.Lives) {
		return &s.Lives[vm]
	}
	return &Life{}
}

// Recent returns the usage of the VMs that have any, for a [Trial].
func (s *Scenario) Recent() map[string]Recent {
	usage := map[string]Recent{}
	for i, life := range s.Lives {
		if len(life.Usage) == 0 {
			continue
		}
		vm, recent := &s.Cluster.VMs[i], Recent{}
		for dimension, percents := range life.Usage {
			recent[dimension] = floats.ScaleTo(make([]float64, len(percents)), vm.Demand[dimension]/100, percents)
		}
		usage[vm.Name] = recent
	}
	return usage
}

// NeedsScheduler reports whether any task is left to the scheduler.
func (s *Scenario) NeedsScheduler() bool {
	return len(s.Workload.Tasks) > 0 || slices.ContainsFunc(s.Tasks, func(t Task) bool { return t.VM == "" })
}
