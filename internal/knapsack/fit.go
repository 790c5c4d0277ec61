// Package knapsack decides what fits on one host, and fills a host by the
// heuristic of Toyoda (1975). Its vectors are dense: the caller fixes the order
// of the dimensions, and gives every vector the same length.
package knapsack

import "math"

// Slack is the share by which a load may pass a capacity, so that amounts such
// as 0.1 and 0.2 fill 0.3 in spite of rounding.
const Slack = 1e-10

// Load is an amount in each dimension, which may be uncertain.
type Load struct {
	Mean []float64
	// Variance is nil for a fixed size.
	Variance []float64
}

// Peak returns the mean plus z deviations.
func Peak(mean, variance, z float64) float64 {
	if z == 0 || variance <= 0 {
		return mean
	}
	return mean + z*math.Sqrt(variance)
}

// Within reports whether a capacity holds an amount.
func Within(amount, capacity float64) bool { return amount <= capacity*(1+Slack) }

// Fits reports whether a host that carries used can also take demand: whether,
// in every dimension, it holds their means plus z deviations of their sum.
// Fixed sizes are the case z = 0.
func Fits(capacity []float64, used, demand Load, z float64) bool {
	return Shortage(capacity, used, demand, z) < 0
}

// Shortage returns the first dimension in which [Fits] fails, or -1.
func Shortage(capacity []float64, used, demand Load, z float64) int {
	for d, limit := range capacity {
		amount := used.Mean[d] + demand.Mean[d]
		if z != 0 {
			amount = Peak(amount, used.variance(d)+demand.variance(d), z)
		}
		if !Within(amount, limit) {
			return d
		}
	}
	return -1
}

func (l Load) variance(dimension int) float64 {
	if l.Variance == nil {
		return 0
	}
	return l.Variance[dimension]
}
