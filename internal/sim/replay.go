package sim

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/snugvm/snug/internal/cluster"
)

// Recording is what a real cluster's VMs used over a stretch of time.
type Recording struct {
	// Now is the cluster as it is. A VM that has gone since is sized by its peaks.
	Now   cluster.Cluster
	Until time.Time
	// Series have a point for each Step.
	Step   cluster.Seconds
	Series []cluster.Series
}

// RecordedMetrics are those that a [Recording] needs.
func RecordedMetrics() []string {
	return []string{cluster.MetricCPU.String(), cluster.MetricMemory.String()}
}

// Scenario plays the recording again on today's hosts, from its first sample. The VMs
// that ran then begin where they were, and later ones are left to the controller to place.
func (r *Recording) Scenario() Scenario {
	s := Scenario{Cluster: cluster.Cluster{Hosts: slices.Clone(r.Now.Hosts)},
		Settings: Settings{Start: r.Until, Interval: r.Step, UsageInterval: r.Step}}
	hosts, present := map[string]bool{}, map[string]cluster.VM{}
	for i := range s.Cluster.Hosts {
		s.Cluster.Hosts[i].State, hosts[s.Cluster.Hosts[i].Name] = cluster.HostUp, true
	}
	for _, vm := range r.Now.VMs {
		present[vm.Name] = vm
	}
	histories := map[string][]*cluster.Series{}
	for i := range r.Series {
		if series := &r.Series[i]; series.VM != "" && len(series.Times) > 0 {
			histories[series.VM] = append(histories[series.VM], series)
			if series.Times[0].Before(s.Start) {
				s.Start = series.Times[0]
			}
		}
	}
	s.Duration = cluster.Seconds(r.Until.Sub(s.Start).Seconds())
	for _, name := range slices.Sorted(maps.Keys(histories)) {
		vm, isPresent := present[name]
		attempt, isTask := cluster.ParseAttempt(name)
		if !isPresent {
			// What kind of VM a finished task was is not on record, and a process cannot move.
			vm = cluster.VM{Name: name, Attempt: attempt, Pinned: isTask}
		}
		life := s.relive(&vm, histories[name])
		if isPresent {
			life.Leaves = 0
		}
		if !hosts[vm.Host] || life.Arrives > 0 && (isTask || !vm.Pinned) {
			vm.Host = ""
		}
		s.Cluster.VMs, s.Lives = append(s.Cluster.VMs, vm), append(s.Lives, life)
	}
	return s
}

func (s *Settings) stepAt(at time.Time) int {
	return int(math.Round(at.Sub(s.Start).Seconds() / float64(s.UsageInterval)))
}

// relive joins a VM's series, and gives it its first host and any size that it lacks.
func (s *Settings) relive(vm *cluster.VM, history []*cluster.Series) Life {
	first, last := math.MaxInt, 0
	for _, series := range history {
		if step := s.stepAt(series.Times[0]); step < first {
			first, vm.Host = step, series.Host
		}
		last = max(last, s.stepAt(series.Times[len(series.Times)-1]))
	}
	life := Life{Arrives: cluster.Seconds(first) * s.UsageInterval, Leaves: cluster.Seconds(last+1) * s.UsageInterval, Usage: map[string][]float64{}}
	// Each of the metrics is named after its dimension.
	for _, dimension := range RecordedMetrics() {
		amounts, peak := make([]cluster.Maybe, last-first+1), 0.0
		for _, series := range history {
			for i, mean := range series.Mean[dimension] {
				if mean.IsKnown() {
					amounts[s.stepAt(series.Times[i])-first], peak = mean, max(peak, mean.Or(0))
				}
			}
			for _, highest := range series.Peak[dimension] {
				peak = max(peak, highest.Or(0))
			}
		}
		if vm.Demand[dimension] == 0 {
			vm.Demand = vm.Demand.With(cluster.Resources{dimension: peak})
		}
		if size := vm.Demand[dimension]; size > 0 {
			life.Usage[dimension] = percents(amounts, size)
		}
	}
	return life
}

// percents bridges a gap with the sample before it, or with the whole size if there is none.
func percents(amounts []cluster.Maybe, size float64) []float64 {
	shares, held := make([]float64, len(amounts)), size
	for i, amount := range amounts {
		held = amount.Or(held)
		shares[i] = 100 * held / size
	}
	return shares
}
