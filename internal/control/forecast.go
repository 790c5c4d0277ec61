package control

import (
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/sim"
)

// forecastDimensions are those in which a VM may count for less than its size. They start as books.dimensions does.
var forecastDimensions = [...]string{cpuIndex: cluster.CPU, memoryIndex: cluster.Memory, cluster.Network}

const (
	// recentSamples is how many of a VM's samples a plan is tried against.
	recentSamples = 12
	// The weights of a new sample in the mean, in the variance of the forecast's error, and in the growth of all load.
	meanWeight, errorWeight, growthWeight = 0.1, 0.025, 0.3
	// firstError is the share of its size by which a new VM's forecast is taken to be off.
	firstError = 0.15
	// persistence is how much of a single departure from the mean lasts into the next round.
	persistence = 0.3
	// memoryCaution multiplies the deviation of memory: a host that is short of it does not just slow down.
	memoryCaution = 3
)

// forecast follows one VM's use of one dimension.
type forecast struct {
	// sum and readings are what the reports have said since the last round.
	sum      float64
	readings int

	samples int
	recent  [recentSamples]float64 // the latest last
	shown   int                    // how many of them the snapshot has
	peak    float64
	mean    float64
	// next is the forecast, and variance that of its error.
	next, variance float64
}

func (f *forecast) last() float64 { return f.recent[recentSamples-1] }

func (f *forecast) previous() float64 { return f.recent[recentSamples-2] }

func (f *forecast) history() []float64 { return f.recent[max(recentSamples-f.samples, 0):] }

// advance ends a sample, which needs a reading: a round without one tells nothing, and is not taken for zero.
func (f *forecast) advance(size float64) {
	sample := f.sum / float64(f.readings)
	f.sum, f.readings = 0, 0
	if f.samples++; f.samples == 1 {
		f.mean, f.variance = sample, firstError*size*firstError*size
	} else {
		miss := sample - f.next
		f.variance += max(errorWeight, 1/float64(f.samples+1)) * (miss*miss - f.variance)
		f.mean += max(meanWeight, 1/float64(f.samples)) * (sample - f.mean)
	}
	// One high sample is mostly a spike, but two in a row are a new level.
	f.next, f.peak = max(f.mean+persistence*(sample-f.mean), min(sample, f.last())), max(f.peak, sample)
	copy(f.recent[:], f.recent[1:])
	f.recent[recentSamples-1] = sample
}

// measure takes in the use that the VM's host has just reported.
func (v *vm) measure() {
	for d, dimension := range forecastDimensions {
		if amount, known := v.use[dimension]; known && amount >= 0 {
			v.forecasts[d].sum += amount
			v.forecasts[d].readings++
		}
	}
}

// isGuest is false for processes and routers, which never move.
func (v *vm) isGuest() bool { return v.Kind != cluster.KindProcess && v.Kind != cluster.KindRouter }

// forecastOf returns the forecast that stands for the VM in a dimension, or nil if it counts at its size.
// A real guest's memory always does: it may touch all of it at any time, and does not give it back.
func (c *consolidator) forecastOf(v *vm, dimension string) *forecast {
	if c.overload == 0 || c.Policy == NoMoves || !v.isGuest() || v.DemandOn != nil || dimension == cluster.Memory && !c.simulated {
		return nil
	}
	for d := range forecastDimensions {
		if forecastDimensions[d] == dimension && v.forecasts[d].samples > 0 {
			return &v.forecasts[d]
		}
	}
	return nil
}

// expect returns what the VM is expected to use of a dimension in the next round, and the variance of that.
func (c *consolidator) expect(v *vm, dimension string, size float64) (mean, variance float64) {
	f := c.forecastOf(v, dimension)
	switch {
	case dimension == cluster.Disk && v.SharedDisk:
		return 0, 0
	case f == nil:
		if factor := c.settings.Limits.Overcommit[dimension]; factor > 0 {
			size /= factor
		}
		return size, 0
	case c.Policy != DefaultPolicy:
		return f.last(), 0
	}
	mean, variance = f.next, f.variance
	if dimension == cluster.Memory {
		mean, variance = max(mean, f.last()), variance*memoryCaution*memoryCaution
	}
	// With its margin, no VM counts for more than it can use.
	most := max(max(size, f.peak)-mean, 0) / c.admitZ
	return mean, min(variance, most*most)
}

// writeForecast brings the VM's maps for the snapshot up to date.
func (c *consolidator) writeForecast(v *vm) {
	if v.expectedIn = c.round; v.expected == nil || len(v.expected) != len(v.Demand) {
		v.expected, v.variance = make(cluster.Resources, len(v.Demand)), nil
	}
	for dimension, size := range v.Demand {
		mean, variance := c.expect(v, dimension, size)
		if v.expected[dimension] = mean; v.variance == nil && variance > 0 {
			v.variance = cluster.Resources{}
		}
		if v.variance != nil {
			v.variance[dimension] = variance
		}
	}
	for _, dimension := range forecastDimensions {
		// A full history is a view of all the forecast's samples, and stays current.
		if f := c.forecastOf(v, dimension); f != nil && f.shown < recentSamples {
			if v.recent == nil {
				v.recent = sim.Recent{}
			}
			v.recent[dimension], f.shown = f.history(), len(f.history())
		}
	}
}
