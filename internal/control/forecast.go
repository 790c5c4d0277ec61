package control

import (
	"math"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/sim"
)

// forecastDimensions are those in which a VM may count for less than its size. They start as books.dimensions does.
var forecastDimensions = [...]string{cpuIndex: cluster.CPU, memoryIndex: cluster.Memory, cluster.Network}

// recentSamples is how many of a VM's samples a plan is tried against.
const recentSamples = 12

var (
	// The weights of a new sample in the mean, and in what is learned of its errors.
	meanWeight  = 0.05
	errorWeight = 0.025
	// Until a VM has shown otherwise, its forecast is off by firstError of its size, and
	// usualPersistence of a departure from its mean lasts into the next round.
	firstError       = 0.15
	usualPersistence = 0.3
	shrink           = 1.0
	// memoryCaution multiplies the deviation of memory: a host that is short of it does not just slow down.
	memoryCaution = 3.0
	gap           = 1.0
	zOffset       = -0.3
	gain          = 0.01
	low           = -0.3
	aim           = 0.9
)

// forecast follows one VM's use of one dimension.
type forecast struct {
	// sum and readings are what the reports have said since the last round.
	sum      float64
	readings int

	samples int
	recent  [recentSamples]float64 // the latest last
	peak    float64
	mean    float64
	// spread and carried are the variance of the samples and their covariance from one round to the next.
	spread, carried float64
	// next is the forecast, and variance that of its error.
	next, variance float64
}

func (f *forecast) last() float64 { return f.recent[recentSamples-1] }

func (f *forecast) history() []float64 { return f.recent[max(recentSamples-f.samples, 0):] }

// advance ends a sample. A round without a reading tells nothing, and is not taken for zero.
func (f *forecast) advance(size float64) {
	if f.readings == 0 {
		return
	}
	sample := f.sum / float64(f.readings)
	f.sum, f.readings = 0, 0
	if f.samples++; f.samples == 1 {
		f.mean, f.variance = sample, firstError*size*firstError*size
	} else {
		weight := max(errorWeight, 1/float64(f.samples+1))
		miss, before := sample-f.next, f.last()-f.mean
		f.variance += weight * (miss*miss - f.variance)
		f.spread += weight * (before*before - f.spread)
		f.carried += weight * (before*(sample-f.mean) - f.carried)
		f.mean += max(meanWeight, 1/float64(f.samples)) * (sample - f.mean)
	}
	persistence := usualPersistence
	if doubt := shrink * f.variance; f.spread+doubt > 0 {
		persistence = min(max((f.carried+usualPersistence*doubt)/(f.spread+doubt), 0), 1)
	}
	f.next, f.peak = f.mean+persistence*(sample-f.mean), max(f.peak, sample)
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

// recentUse returns the samples of the dimensions that are forecast.
func (c *consolidator) recentUse(v *vm, into sim.Recent) sim.Recent {
	for _, dimension := range forecastDimensions {
		if f := c.forecastOf(v, dimension); f != nil {
			if into == nil {
				into = sim.Recent{}
			}
			if history := f.history(); len(into[dimension]) != len(history) {
				into[dimension] = history
			}
		}
	}
	return into
}

// margin is how many deviations of its load a host keeps room for.
type margin struct {
	// A host takes a VM at admitZ, and sheds one only past evictZ. The gap keeps VMs from bouncing.
	admitZ, evictZ float64
	// correction is added to both. Real loads are not normal, so it follows the overload that is seen.
	correction float64
	// total is the forecast of all VMs, and growth its recent rise in one round.
	total, growth [len(forecastDimensions)]float64
}

// advanceForecasts ends every VM's sample, and learns from the round.
func (c *consolidator) advanceForecasts() {
	var total [len(forecastDimensions)]float64
	var hosts, overloaded float64
	for _, h := range c.hosts {
		if len(h.vms) == 0 || h.lost {
			continue
		}
		var before, now float64
		for _, v := range h.vms {
			for d, dimension := range forecastDimensions {
				f := &v.forecasts[d]
				if f.readings > 0 {
					f.advance(v.Demand[dimension])
				}
				total[d] += f.next
			}
			cpu := &v.forecasts[cpuIndex]
			before, now = before+cpu.history0(), now+cpu.last()
		}
		hosts++
		overloaded += shareAbove(before, now, h.Capacity[cluster.CPU]-h.Reserve[cluster.CPU])
	}
	for d := range total {
		if c.total[d] > 0 {
			c.growth[d] += 0.3 * (total[d] - c.total[d] - c.growth[d])
		}
	}
	c.total = total
	if hosts > 0 && c.overload > 0 {
		c.correction = min(max(c.correction+gain*min(overloaded/hosts/c.overload-aim, 25), low), 1.5)
	}
	// The normal quantile of the accepted overload.
	c.admitZ = max(math.Sqrt2*math.Erfinv(1-2*max(c.overload, 1e-6))+zOffset+c.correction, 0.5)
	c.evictZ = max(c.admitZ-gap, 0)
}

func (f *forecast) history0() float64 { return f.recent[recentSamples-2] }

// shareAbove returns the share of the straight line between two loads that lies above a capacity.
func shareAbove(from, to, capacity float64) float64 {
	low, high := min(from, to), max(from, to)
	switch {
	case high <= capacity:
		return 0
	case low >= capacity:
		return 1
	}
	return (high - capacity) / (high - low)
}
