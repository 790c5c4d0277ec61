package advise

import (
	"math"
	"slices"
	"time"

	"gonum.org/v1/gonum/stat"

	"github.com/snugvm/snug/internal/cluster"
)

const (
	// Step is the time between the points that a [History] keeps.
	Step = 30 * time.Minute
	// enough is the least history that shows both a working week and a weekend.
	enough = 6 * 24 * time.Hour
	// stalled is the share of its time that a VM may wait for memory before a point counts against its size.
	stalled = 0.05
)

// Metrics are those that a [History] reads.
func Metrics() (names []string) {
	for _, metric := range []cluster.Metric{cluster.MetricCPU, cluster.MetricMemory, cluster.MetricFootprint, cluster.MetricMemoryPressure, cluster.MetricWatts} {
		names = append(names, metric.String())
	}
	return names
}

// History is a digest of series, which takes about 3 kB for each VM and week.
type History struct {
	from, until time.Time
	vms         map[string]*usage
	hosts       map[string]*draw
}

// usage is what one VM used.
type usage struct {
	// cpu has the mean cores in each step, and NaN in a gap.
	cpu                            []float64
	peakCPU, peakMemory, footprint cluster.Maybe
	// needSeen is the time for which its need of memory is known, and stalledFor that in which it waited for memory.
	needSeen, stalledFor time.Duration
}

// draw holds a host's watts beside its busy cores.
type draw struct{ cores, watts []float64 }

// NewHistory returns an empty history of the span before a moment.
func NewHistory(until time.Time, span time.Duration) *History {
	return &History{from: until.Truncate(Step).Add(Step - span), until: until, vms: map[string]*usage{}, hosts: map[string]*draw{}}
}

func (h *History) steps() int { return int(h.until.Sub(h.from)/Step) + 1 }

// Add takes in a series. Each point stands for the time until the next, or for longest if that is less.
func (h *History) Add(series cluster.Series, longest time.Duration) {
	if series.VM == "" {
		h.addHost(series)
		return
	}
	u := h.vms[series.VM]
	if u == nil {
		u = &usage{cpu: slices.Repeat([]float64{math.NaN()}, h.steps())}
		h.vms[series.VM] = u
	}
	for i, at := range series.Times {
		span := min(longest, Step)
		if i+1 < len(series.Times) {
			span = min(longest, series.Times[i+1].Sub(at))
		}
		if cores, known := point(series.Mean, cluster.MetricCPU, i).Get(); known {
			for t := at; t.Before(at.Add(span)); t = t.Add(Step) {
				if step := int(t.Sub(h.from) / Step); !t.Before(h.from) && step < len(u.cpu) && !(u.cpu[step] > cores) {
					u.cpu[step] = cores
				}
			}
		}
		for _, columns := range []map[string][]cluster.Maybe{series.Mean, series.Peak} {
			raise(&u.peakCPU, point(columns, cluster.MetricCPU, i))
			raise(&u.peakMemory, point(columns, cluster.MetricMemory, i))
			raise(&u.footprint, point(columns, cluster.MetricFootprint, i))
		}
		if point(series.Peak, cluster.MetricMemory, i).IsKnown() {
			u.needSeen += span
		}
		if point(series.Mean, cluster.MetricMemoryPressure, i).Or(0) > stalled {
			u.stalledFor += span
		}
	}
}

func (h *History) addHost(series cluster.Series) {
	if h.hosts[series.Host] == nil {
		h.hosts[series.Host] = &draw{}
	}
	d := h.hosts[series.Host]
	for i := range series.Times {
		cores, watts := point(series.Mean, cluster.MetricCPU, i), point(series.Mean, cluster.MetricWatts, i)
		if cores.IsKnown() && watts.Or(0) > 0 {
			d.cores, d.watts = append(d.cores, cores.Or(0)), append(d.watts, watts.Or(0))
		}
	}
}

func point(columns map[string][]cluster.Maybe, metric cluster.Metric, i int) cluster.Maybe {
	if column := columns[metric.String()]; i < len(column) {
		return column[i]
	}
	return cluster.Maybe{}
}

func raise(peak *cluster.Maybe, value cluster.Maybe) {
	if value.IsKnown() && value.Or(0) >= peak.Or(0) {
		*peak = value
	}
}

// profile sums up a VM's usage.
type profile struct {
	usage
	// sorted has the known points of cpu.
	sorted []float64
}

func (h *History) profile(name string) profile {
	var p profile
	if u := h.vms[name]; u != nil {
		p.usage, p.sorted = *u, slices.DeleteFunc(slices.Clone(u.cpu), math.IsNaN)
		slices.Sort(p.sorted)
	}
	return p
}

func (p *profile) covered() time.Duration { return time.Duration(len(p.sorted)) * Step }

func (p *profile) thin() bool { return p.covered() < enough }

// cores returns what the VM stays within for a share of the time.
func (p *profile) cores(share float64) float64 {
	if len(p.sorted) == 0 {
		return 0
	}
	return stat.Quantile(share, stat.Empirical, p.sorted, nil)
}
