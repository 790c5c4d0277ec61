package sim

import (
	"github.com/snugvm/snug/internal/cluster"
)

const joulesPerKWh = 3.6e6

// Result is the outcome of a simulation. Times are seconds from its start.
type Result struct {
	Summary
	Moves    []MoveRecord `json:"moves"`
	Tasks    []TaskRecord `json:"tasks"`
	Hosts    []HostRecord `json:"hosts"`
	VMs      []VMRecord   `json:"vms"`
	Series   []Point      `json:"series"`
	Warnings []string     `json:"warnings,omitempty"`
	// Spans are the stretches in which tasks ran, in the order in which they ended.
	Spans []Span `json:"-"`
}

// Summary holds a simulation's totals.
type Summary struct {
	Duration  float64 `json:"duration_s"`
	EnergyKWh float64 `json:"energy_kwh"`
	// Cost is that of energy, of hosts and of the VMs' resources, at the scenario's [Prices].
	Cost      float64 `json:"cost"`
	HostsOn   float64 `json:"mean_hosts_on"`
	MoveCount int     `json:"move_count"`
	Boots     int     `json:"boots"`
	Failures  int     `json:"failures"`
	// Unplaced counts the VMs that arrived and never ran.
	Unplaced int `json:"unplaced_vms"`
	// Downtime adds up the seconds that VMs waited to run: for room, for a boot, or after a failure.
	Downtime float64 `json:"vm_downtime_s"`

	// Overload is the share of switched-on host time in which a host was short of anything. SLATAH
	// counts only CPU, and MemoryOverload only what cannot be shared out, such as memory.
	Overload        float64 `json:"overload"`
	OverloadSeconds float64 `json:"overload_s"`
	MemoryOverload  float64 `json:"memory_overload"`
	SLATAH          float64 `json:"slatah"`
	// Unmet is the share of the CPU asked for that was not given.
	Unmet float64 `json:"unmet_demand"`
	// PDM is the CPU that a VM's moves took over the CPU that it asked for, averaged over the VMs.
	PDM  float64 `json:"pdm"`
	SLAV float64 `json:"slav"` // SLATAH times PDM

	TaskSummary
}

// TaskSummary holds the totals of the tasks. The times are those of the tasks that finished.
type TaskSummary struct {
	TaskCount int `json:"task_count"`
	Finished  int `json:"tasks_finished"`
	// Makespan runs from the first arrival to the last finish.
	Makespan float64 `json:"makespan_s"`
	// FlowTime runs from arrival to finish, and ResponseTime from arrival to first start.
	FlowTime     float64 `json:"mean_flow_time_s"`
	ResponseTime float64 `json:"mean_response_time_s"`
	Throughput   float64 `json:"tasks_per_s"`
	Deadlines    int     `json:"deadlines"`
	DeadlinesMet int     `json:"deadlines_met"`
	Restarts     int     `json:"restarts"`
	// WorkLost had to be done again, and WorkSaving went into checkpoints.
	WorkLost   float64 `json:"work_lost_s"`
	WorkSaving float64 `json:"checkpoint_time_s"`
}

// MoveRecord is a move that started.
type MoveRecord struct {
	cluster.Move
	At   float64       `json:"at"`
	Done cluster.Maybe `json:"done"`
	// Failed says why it was broken off.
	Failed string `json:"failed,omitempty"`
}

// TaskRecord is what became of a task.
type TaskRecord struct {
	Name     string        `json:"name"`
	VM       string        `json:"vm"` // where it last ran
	Arrives  float64       `json:"arrives"`
	Start    cluster.Maybe `json:"start"`
	Finish   cluster.Maybe `json:"finish"`
	Deadline float64       `json:"deadline,omitempty"`
	Restarts int           `json:"restarts,omitempty"`
	// Ran is the seconds of full service that it had. Of them, Lost were in vain and Saving went into checkpoints.
	Ran    float64 `json:"-"`
	Lost   float64 `json:"-"`
	Saving float64 `json:"-"`
}

// Span is a stretch of time in which a task ran on a VM.
type Span struct {
	Task, VM   string
	Start, End float64
	// Finished is false if a failure, a departure or the end of the simulation cut it short.
	Finished bool
}

// HostRecord holds a host's totals.
type HostRecord struct {
	Name            string  `json:"name"`
	EnergyKWh       float64 `json:"energy_kwh"`
	OnSeconds       float64 `json:"on_s"`
	OverloadSeconds float64 `json:"overload_s"`
}

// VMRecord holds a VM's totals.
type VMRecord struct {
	Name string `json:"name"`
	Host string `json:"host,omitempty"` // where it last ran
	// EnergyKWh is its part of its hosts': of their idle watts by its size, and of the rest by its load.
	EnergyKWh float64 `json:"energy_kwh"`
	Cost      float64 `json:"cost,omitempty"`
	Downtime  float64 `json:"downtime_s,omitempty"`
}

func (e *engine) summarise() *Result {
	e.billAll()
	e.closeRecords()
	r := e.result
	r.Duration, r.MoveCount = e.now, len(r.Moves)

	var total tally
	r.Hosts = make([]HostRecord, len(e.hosts))
	for i, h := range e.hosts {
		total.add(&h.tally)
		r.Cost += e.Prices.Host * h.Cost * h.onSeconds / secondsPerHour
		r.Hosts[i] = HostRecord{h.Name, h.joules / joulesPerKWh, h.onSeconds, h.overloaded}
	}
	r.EnergyKWh, r.HostsOn, r.OverloadSeconds = total.joules/joulesPerKWh, ratio(total.onSeconds, e.now), total.overloaded
	r.Cost += r.EnergyKWh * e.Prices.KWh
	r.Overload, r.MemoryOverload = ratio(total.overloaded, total.onSeconds), ratio(total.rigidShort, total.onSeconds)
	r.SLATAH, r.Unmet = ratio(total.cpuShort, total.onSeconds), ratio(total.cpuUnmet, total.cpuAsked)

	e.summariseVMs()
	r.SLAV = r.SLATAH * r.PDM
	e.summariseTasks()
	return r
}

func (e *engine) summariseVMs() {
	r := e.result
	r.VMs = make([]VMRecord, len(e.vms))
	ran := 0.0
	for i := range e.vms {
		v := &e.vms[i]
		kWh := v.joules / joulesPerKWh
		if v.waits() && v.since < e.now {
			v.downtime += e.now - v.since
			e.warn("VM %s was not running at the end: it had waited for a host since %.0f s", v.Name, v.since)
		}
		r.VMs[i] = VMRecord{Name: v.Name, EnergyKWh: kWh, Cost: v.rent + kWh*e.Prices.KWh, Downtime: v.downtime}
		r.Cost += v.rent
		r.Downtime += v.downtime
		if v.last != nil {
			r.VMs[i].Host = v.last.Name
			r.PDM += ratio(v.cpuMoving, v.cpuAsked)
			ran++
		} else if v.downtime > 0 {
			r.Unplaced++
		}
	}
	r.PDM = ratio(r.PDM, ran)
}

func (e *engine) summariseTasks() {
	r := e.result
	for _, w := range e.workers {
		for _, t := range w.running {
			r.Spans = append(r.Spans, Span{Task: t.Name, VM: t.record.VM, Start: t.started, End: e.now})
		}
	}
	first, last := e.now, 0.0
	for i := range r.Tasks {
		t := &r.Tasks[i]
		first = min(first, t.Arrives)
		r.Restarts += t.Restarts
		if t.Restarts > 0 {
			r.WorkLost += t.Lost
		}
		r.WorkSaving += t.Saving
		finish, finished := t.Finish.Get()
		if t.Deadline > 0 {
			r.Deadlines++
			if finished && finish <= t.Deadline*(1+tolerance) {
				r.DeadlinesMet++
			}
		}
		if finished {
			r.Finished++
			last = max(last, finish)
			r.FlowTime += finish - t.Arrives
			r.ResponseTime += t.Start.Or(0) - t.Arrives
		}
	}
	finished := float64(r.Finished)
	r.TaskCount, r.Makespan = len(r.Tasks), max(last-first, 0)
	r.FlowTime, r.ResponseTime, r.Throughput = ratio(r.FlowTime, finished), ratio(r.ResponseTime, finished), ratio(finished, r.Makespan)
}

func ratio(part, whole float64) float64 {
	if whole == 0 {
		return 0
	}
	return part / whole
}
