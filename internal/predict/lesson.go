package predict

import "math"

// lesson is a standardised training set. Runs with the same inputs share a point, which is worked out once.
type lesson struct {
	columns [][]float64 // an input each, with a value for each point
	// hostTypes is how many inputs, just before the constant one, stand for host types.
	hostTypes int
	examples  []example
}

type example struct {
	point   int
	target  float64
	atLeast bool // the target is only a lower bound
	fold    uint8
}

func (l *lesson) points() int { return len(l.columns[0]) }

// knee is the error at which the loss turns from squared to absolute, so that outliers do little harm.
const knee = 0.05

// eachError visits the examples that a fold's net is to learn from, with its error and the weight of that error's square in the loss.
func (l *lesson) eachError(fold int, outputs []float64, visit func(point int, difference, weight float64)) {
	for _, example := range l.examples {
		if difference := outputs[example.point] - example.target; int(example.fold) != fold && (difference < 0 || !example.atLeast) {
			visit(example.point, difference, 1/math.Sqrt(knee*knee+difference*difference))
		}
	}
}

// lessonOf also returns the inputs of each point.
func (f *fit) lessonOf(records []*record, q quantity) (l *lesson, rows [][]float64) {
	l = &lesson{columns: make([][]float64, f.Encoding.width()), hostTypes: len(f.Encoding.HostTypes)}
	type key struct {
		hash     uint64
		hostType word
	}
	points := map[key]int{}
	for i, amount := range f.normalised(records, q) {
		record := records[i]
		at := key{hash: record.hash}
		if l.hostTypes > 0 {
			at.hostType = record.hostType
		}
		if _, seen := points[at]; !seen {
			inputs, _ := f.Encoding.encode(record.configuration)
			f.Encoding.setHostType(inputs, record.hostType)
			points[at], rows = len(rows), append(rows, inputs)
			for input, value := range inputs {
				l.columns[input] = append(l.columns[input], value)
			}
		}
		l.examples = append(l.examples, example{points[at], (amount - f.Mean) / f.Deviation, record.killed, record.fold})
	}
	return l, rows
}
