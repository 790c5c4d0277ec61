package monitor

import (
	"time"

	"github.com/snugvm/snug/internal/cluster"
)

// tally is what the readings have shown of an attempt, since a hypervisor
// forgets a guest's counters when it ends or moves. Its run time is the time that they cover.
type tally cluster.Usage

// A guest's tally is saved when its memory or the time that it covers has grown by so much.
const memoryGrowth, timeGrowth = 1.05, 2

// sum is a field of a usage, and the rates that add up to it.
type sum struct {
	total *cluster.Maybe
	rates []cluster.Metric
}

func (t *tally) sums() [6]sum {
	return [...]sum{
		{&t.CPUSeconds, []cluster.Metric{cluster.MetricCPU}},
		{&t.CPUWaitSeconds, []cluster.Metric{cluster.MetricCPUPressure}},
		{&t.DiskReadBytes, []cluster.Metric{cluster.MetricDiskRead}},
		{&t.DiskWriteBytes, []cluster.Metric{cluster.MetricDiskWrite}},
		{&t.DiskOperations, []cluster.Metric{cluster.MetricDiskOperations}},
		{&t.NetworkBytes, []cluster.Metric{cluster.MetricNetworkIn, cluster.MetricNetworkOut}},
	}
}

func raise(peak *cluster.Maybe, value float64, known bool) {
	if known {
		*peak = cluster.Known(max(peak.Or(0), value))
	}
}

// add takes in values that held for so many seconds.
func (t *tally) add(values cluster.Values, seconds float64) {
	memory, known := values.Get(cluster.MetricMemory)
	raise(&t.PeakMemoryBytes, memory, known)
	cores, known := values.Get(cluster.MetricCPU)
	if raise(&t.PeakCPU, cores, known); !known || seconds <= 0 {
		return
	}
	t.RuntimeSeconds = cluster.Known(t.RuntimeSeconds.Or(0) + seconds)
	for _, sum := range t.sums() {
		for _, metric := range sum.rates {
			if rate, known := values.Get(metric); known {
				*sum.total = cluster.Known(sum.total.Or(0) + rate*seconds)
			}
		}
	}
}

// complete adds to what the driver knows of an exit. The time that no reading covers is taken to be like the rest.
func (t *tally) complete(exit *cluster.Exit) {
	used := (*tally)(&exit.Used)
	raise(&used.PeakMemoryBytes, t.PeakMemoryBytes.Or(0), t.PeakMemoryBytes.IsKnown())
	if !used.PeakCPU.IsKnown() {
		used.PeakCPU = t.PeakCPU
	}
	covered := t.RuntimeSeconds.Or(0)
	if used.CPUSeconds.IsKnown() || covered == 0 {
		return
	}
	scale, seen := max(exit.FinishedAt.Sub(exit.StartedAt).Seconds()/covered, 1), t.sums()
	for i, sum := range used.sums() {
		if total, known := seen[i].total.Get(); known && !sum.total.IsKnown() {
			*sum.total = cluster.Known(scale * total)
		}
	}
}

// count adds a reading to the attempt's tally. One whose start is unknown
// has none, since its peak may be past. The caller holds the mutex.
func (m *Monitor) count(a *attempt, values cluster.Values, at time.Time) {
	if a.AcceptedAt.IsZero() || a.Exit != nil || !a.ClosedAt.IsZero() {
		return
	}
	seconds := 0.0
	if !a.countedAt.IsZero() {
		seconds = at.Sub(a.countedAt).Seconds()
	}
	a.countedAt = at
	a.Tally.add(values, seconds)
	// A process's supervisor keeps its own account.
	if a.Order.Request.KindOrDefault() != cluster.KindProcess && a.Tally.hasOutgrown(&a.savedTally) {
		a.savedTally = a.Tally
		m.saveSoon(a)
	}
}

func (t *tally) hasOutgrown(saved *tally) bool {
	return t.PeakMemoryBytes.Or(0) > memoryGrowth*saved.PeakMemoryBytes.Or(0) || t.RuntimeSeconds.Or(0) > timeGrowth*saved.RuntimeSeconds.Or(0)
}
