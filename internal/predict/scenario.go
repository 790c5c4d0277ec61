package predict

import "math"

// scenario is one logarithm of what a task may use.
type scenario struct {
	value, weight float64
}

// scenarios have weights that add up to 1.
type scenarios []scenario

// quantile returns the least value with the given share of the weight at or below it. It reorders s.
func (s scenarios) quantile(share float64) float64 {
	for len(s) > 0 {
		pivot := s[len(s)/2].value
		less, more, below, equal := 0, len(s), 0.0, 0.0
		for i := 0; i < more; {
			switch value := s[i].value; {
			case value < pivot:
				below += s[i].weight
				s[i], s[less] = s[less], s[i]
				less, i = less+1, i+1
			case value > pivot:
				more--
				s[i], s[more] = s[more], s[i]
			default:
				equal += s[i].weight
				i++
			}
		}
		switch {
		case share <= below && less > 0:
			s = s[:less]
		case share <= below+equal || more == len(s):
			return pivot
		default:
			s, share = s[more:], share-below-equal
		}
	}
	return 0
}

// spread returns the mean absolute deviation from a centre, and how many equal scenarios s is worth.
func (s scenarios) spread(centre float64) (deviation, effective float64) {
	squares := 0.0
	for _, scenario := range s {
		deviation += scenario.weight * math.Abs(scenario.value-centre)
		squares += scenario.weight * scenario.weight
	}
	return deviation, 1 / max(squares, 1/float64(len(s)+1))
}
