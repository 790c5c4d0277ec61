package predict

import "math"

// net has one hidden layer, and a linear path that skips it.
type net struct {
	// Weights holds a row of input weights for each hidden unit, and a last one for the skip path.
	Weights []float64 `json:"weights"`
	// Readout weighs the hidden units.
	Readout []float64 `json:"readout"`
}

// effort bounds the training of a net. A step costs the square of the number of weights.
type effort struct{ weights, steps int }

// efforts gives most to the quantities whose last few percent matter.
var efforts = [quantities]effort{memory: {100, 30}, runtime: {100, 45}, cores: {40, 12}, disk: {40, 12}, network: {40, 12}}

// hiddenUnits is the width of the hidden layer. It follows the number of
// inputs, as far as there are distinct tasks to train it on.
func (e effort) hiddenUnits(inputs, points int) int {
	return min(4+inputs, max(e.weights/(inputs+1), 2), 2+points/8)
}

// activate returns a hidden unit's output and slope. Even units are smooth corners, for a
// fixed cost that gives way to a growing one, or a limit. Odd units are smooth steps.
func activate(unit int, sum float64) (output, slope float64) {
	root := math.Sqrt(1 + sum*sum)
	inverse := 1 / root
	if unit%2 == 0 {
		return root - 1, sum * inverse
	}
	return sum * inverse, inverse * inverse * inverse
}

func (n *net) output(inputs []float64) float64 {
	total := 0.0
	for unit := range len(n.Readout) + 1 {
		sum := 0.0
		for i, weight := range n.Weights[unit*len(inputs):][:len(inputs)] {
			sum += weight * inputs[i]
		}
		if unit < len(n.Readout) {
			sum, _ = activate(unit, sum)
			sum *= n.Readout[unit]
		}
		total += sum
	}
	return total
}
