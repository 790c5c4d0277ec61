package predict

import (
	"context"
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/snugvm/snug/internal/calib"
)

// fit maps a task to the logarithm of one quantity. It never changes once made.
type fit struct {
	Encoding encoding `json:"encoding"`
	// Nets holds a net for each fold, or none if there were too few runs. Their outputs are standardised.
	Nets      []net   `json:"nets,omitempty"`
	Mean      float64 `json:"mean"`
	Deviation float64 `json:"deviation"`
	// Edges say how the amount goes on beyond the range of each number.
	Edges []edges `json:"edges"`

	// Slowing is the power of a host type's slowness that the amount grows by.
	Slowing float64 `json:"slowing,omitempty"`
	// Speeds are those that the runs were normalised by, for the host types that they ran on.
	Speeds calib.Speeds `json:"speeds,omitempty"`
}

// edges are log-log slopes below and above the range of a number.
type edges struct {
	Below float64 `json:"below"`
	Above float64 `json:"above"`
}

// minNetRuns is the fewest measurements of a quantity that nets are trained on.
const minNetRuns = 6

// plainFit has no nets: it expects what the runs used, and in proportion more of a larger task.
// Every record must know the quantity.
func plainFit(records []*record, q quantity, speeds calib.Speeds) *fit {
	f := &fit{Encoding: newEncoding(records, q.dependsOnHostType())}
	f.Edges = make([]edges, len(f.Encoding.Numbers))
	if q != cores && q != network {
		f.Edges = slices.Repeat([]edges{{Above: 1}}, len(f.Edges))
	}
	if q.dependsOnHostType() {
		f.Slowing, f.Speeds = slowing(records, q), calib.Speeds{}
		for _, record := range records {
			f.Speeds[record.hostType.Value()] = speeds[record.hostType.Value()]
		}
	}
	f.Mean, f.Deviation = stat.PopMeanStdDev(f.normalised(records, q), nil)
	f.Deviation = math.Hypot(f.Deviation, 1e-4)
	return f
}

// slowing shares out what a slower host costs. A task that keeps a core busy takes
// longer there. One that mostly waits, and a service, take as long and more CPU.
func slowing(records []*record, q quantity) float64 {
	busy := 0.0
	for _, record := range records {
		switch {
		case record.service:
		case record.knows(cores):
			busy += min(math.Exp(record.amounts[cores])*1.25, 1)
		default:
			busy++
		}
	}
	if busy /= float64(len(records)); q == runtime {
		return busy
	}
	return 1 - busy
}

// normalised returns the records' amounts as they would be on a typical host type.
func (f *fit) normalised(records []*record, q quantity) []float64 {
	amounts := make([]float64, len(records))
	for i, record := range records {
		amounts[i] = record.amounts[q] + f.Slowing*f.Speeds[record.hostType.Value()]
	}
	return amounts
}

// trainedFit adds nets to a [plainFit], if there are enough runs.
func trainedFit(ctx context.Context, records []*record, q quantity, speeds calib.Speeds, seed uint64) (*fit, error) {
	f := plainFit(records, q, speeds)
	if measured := slices.DeleteFunc(slices.Clone(records), func(r *record) bool { return r.killed }); len(measured) < minNetRuns {
		return f, nil
	}
	l, rows := f.lessonOf(records, q)
	var err error
	f.Nets, err = train(ctx, l, efforts[q].hiddenUnits(f.Encoding.width()-1, len(rows)), efforts[q].steps, rand.New(rand.NewPCG(seed, uint64(q))))
	if err != nil {
		return nil, err
	}
	f.measureEdges(rows, q)
	return f, nil
}

// steepestPower is that of a dense solver's time in the order of its matrix.
const steepestPower = 3

// measureEdges reads the slopes off the nets, over the outer part of each number's range.
func (f *fit) measureEdges(rows [][]float64, q quantity) {
	for input, number := range f.Encoding.Numbers {
		span := min((number.High-number.Low)/2, math.Log(3))
		slope := func(edge, inward, prior float64) float64 {
			outer := (edge - number.Mean) / number.Deviation
			nearest := commonest(slices.Clone(rows), 8, func(row []float64) float64 { return -math.Abs(row[input] - outer) })
			rise := 0.0
			for _, row := range nearest {
				row = slices.Clone(row)
				row[input] = outer
				rise += f.consensus(row) / float64(len(nearest))
				row[input] = outer + inward/number.Deviation
				rise -= f.consensus(row) / float64(len(nearest))
			}
			// Over a short span the nets show little, and the prior stands.
			const doubt = 0.01
			return (-rise*inward + prior*doubt) / (inward*inward + doubt)
		}
		// The prior is halfway between no effect and the most that the amounts' own spread allows.
		// Steady amounts rule nothing out if the number was steady too.
		prior := f.Edges[input].Above * min(f.Deviation/number.variation(), 1) / 2
		above, below := slope(number.High, -span, prior), slope(number.Low, span, 0)
		f.Edges[input] = edges{min(max(below, -1), 1), min(max(above, -1), steepestPower)}
		if q != runtime {
			// Sizes grow beyond what has been seen, but never shrink on trust.
			f.Edges[input] = edges{min(f.Edges[input].Below, 0), max(f.Edges[input].Above, 0)}
		}
	}
}

// output is what one fold's net expects on a typical host type.
func (f *fit) output(fold uint8, inputs []float64) float64 {
	if len(f.Nets) == 0 {
		return f.Mean
	}
	return f.Mean + f.Deviation*f.Nets[fold].output(inputs)
}

// consensus is the mean of the nets' outputs without the highest and the lowest, so that one net gone astray does no harm.
func (f *fit) consensus(inputs []float64) float64 {
	var outputs [folds]float64
	for fold := range uint8(folds) {
		outputs[fold] = f.output(fold, inputs)
	}
	slices.Sort(outputs[:])
	return stat.Mean(outputs[1:folds-1], nil)
}

// maxGrowth bounds an extrapolation: a parameter that leaps may be a seed or a date, not a size.
var maxGrowth = math.Log(100)

// growth is what lying outside the range seen in training adds to the amount.
func (f *fit) growth(beyond []float64) float64 {
	total := 0.0
	for i, excess := range beyond {
		switch edges := f.Edges[i]; {
		case excess < 0:
			total += edges.Below * excess
		case excess > 0 && edges.Above > 0 && edges.Above < 1:
			// A gentle slope is usually a fixed part plus a proportional one, which takes over further out.
			total += math.Log1p(edges.Above * math.Expm1(excess))
		default:
			total += edges.Above * excess
		}
	}
	return min(max(total, -maxGrowth), maxGrowth)
}

// onHostType is what running on a host type adds to the amount. One that the runs
// were not on is placed against those that they were on, by the speeds known now.
func (f *fit) onHostType(hostType string, speeds calib.Speeds) float64 {
	if f.Slowing == 0 {
		return 0
	}
	speed, trainedOn := f.Speeds[hostType]
	if !trainedOn {
		speed = speeds[hostType]
		for _, name := range slices.Sorted(maps.Keys(f.Speeds)) {
			speed += (f.Speeds[name] - speeds[name]) / float64(len(f.Speeds))
		}
	}
	return -f.Slowing * speed
}
