package control

import (
	"math"

	"github.com/snugvm/snug/internal/cluster"
)

// All in deviations of a host's load.
const (
	// gap lies between admitting and evicting, and keeps VMs from bouncing.
	gap = 1
	// discount is taken off the normal quantile, since hosts are seldom filled to the brim and are relieved in the next round.
	discount = 0.4
	// A round with twice the accepted overload raises the correction by correctionGain, and one without any lowers it so.
	correctionGain                      = 0.01
	leastCorrection, greatestCorrection = -0.6, 4
	greatestStep                        = 0.25
)

// margin is how many deviations of its load a host keeps room for.
type margin struct {
	// A host takes a VM at admitZ, and sheds one only past evictZ.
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
			before, now = before+v.forecasts[cpuIndex].previous(), now+v.forecasts[cpuIndex].last()
		}
		hosts++
		overloaded += shareAbove(before, now, c.saturation()*(h.Capacity[cluster.CPU]-h.Reserve[cluster.CPU]))
	}
	for d := range total {
		if c.total[d] > 0 {
			c.growth[d] += growthWeight * (total[d] - c.total[d] - c.growth[d])
		}
	}
	c.total = total
	if hosts > 0 && c.overload > 0 {
		step := min(correctionGain*(overloaded/hosts/c.overload-1), greatestStep)
		c.correction = min(max(c.correction+step, leastCorrection), greatestCorrection)
	}
	quantile := math.Sqrt2 * math.Erfinv(1-2*max(c.overload, 1e-6))
	c.admitZ = max(quantile-discount+c.correction, gap/2.0)
	c.evictZ = max(c.admitZ-gap, 0)
}

// saturation is the share of its CPU from which a host counts as overloaded. The simulator
// reports what VMs ask for, but a real host shows only what they get, which never passes what it has.
func (t *terms) saturation() float64 {
	if t.simulated {
		return 1
	}
	return 0.95
}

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
