package predict

import (
	"math"
	"slices"

	"github.com/snugvm/snug/internal/calib"
)

// estimator is a fit together with its errors on recent runs.
type estimator struct {
	*fit
	quantity   quantity
	precedents []precedent // oldest first
}

// task is a configuration as one fit sees it.
type task struct {
	configuration
	inputs []float64
	// place locates it among other tasks: its inputs from parameters, not held to the range seen.
	place []float64
	// outside is how far it lies above the range seen, and growth what that adds. Both are logarithms.
	outside, growth float64
}

// precedent is a run, and how far off the net that never saw it is.
type precedent struct {
	*record
	place    []float64
	outside  float64
	expected float64 // on a typical host type
	residual float64 // before allowing for its host type
	// superseded marks a killed run that says nothing more: it was rerun, or more is expected anyway.
	superseded bool
}

// killedShortfall is how much more than its limit a killed run is taken to need, until a rerun shows.
var killedShortfall = math.Log(1.5)

// How many runs an estimator looks back over.
const (
	memoryPrecedents = 600
	otherPrecedents  = 100
)

// reach says which precedents count.
type reach struct {
	kept int
	// A precedent's weight is halved by this distance, in deviations of the inputs, and by this many runs since.
	distance, age float64
}

// reach is both further and sharper for memory: its rare peaks cost most, and similar runs repeat it closely.
func (q quantity) reach() reach {
	if q == memory {
		return reach{kept: memoryPrecedents, distance: 0.15, age: 5}
	}
	return reach{kept: otherPrecedents, distance: nearDistance, age: 30}
}

func newEstimator(f *fit, q quantity, records []*record) *estimator {
	records = last(knowing(records, q), q.reach().kept)
	e := &estimator{fit: f, quantity: q, precedents: make([]precedent, 0, len(records))}
	for _, record := range records {
		e.observe(record)
	}
	return e
}

func (f *fit) taskOf(c configuration) task {
	inputs, beyond := f.Encoding.encode(c)
	t := task{configuration: c, inputs: inputs, place: slices.Clone(inputs[:f.Encoding.params()]), growth: f.growth(beyond)}
	for i, excess := range beyond {
		t.place[i] += excess / f.Encoding.Numbers[i].Deviation
		t.outside += max(excess, 0)
	}
	return t
}

func (f *fit) precedentOf(r *record, q quantity) precedent {
	t := f.taskOf(r.configuration)
	f.Encoding.setHostType(t.inputs, r.hostType)
	expected := f.output(r.fold, t.inputs) + t.growth
	return precedent{record: r, place: t.place, outside: t.outside, expected: expected, residual: r.amounts[q] - expected}
}

func (e *estimator) observe(r *record) {
	if !r.knows(e.quantity) {
		return
	}
	next := e.precedentOf(r, e.quantity)
	if r.killed {
		next.residual += killedShortfall
		next.superseded = next.residual < 0
	}
	// A rerun that succeeded replaces the guess, so that limits do not feed back into sizes.
	for i := range e.precedents {
		if earlier := &e.precedents[i]; earlier.killed && r.settles(earlier.record) {
			earlier.superseded = true
		}
	}
	e.precedents = last(append(e.precedents, next), e.quantity.reach().kept)
}

const (
	// nearDistance halves what a precedent adds to a task's support.
	nearDistance = 0.3
	// twinWeight is added for the very same parameters.
	twinWeight = 5
	// evenShare of the weight is spread over all precedents alike, and more where support is thin.
	evenShare   = 0.05
	thinSupport = 0.2
)

// weigh appends to all, which is empty, a scenario for each precedent: its residual on top of its net's output,
// with a weight that favours the recent and the similar. The support is roughly how many are near the task.
func (e *estimator) weigh(all scenarios, t *task, outputs [folds]float64, speeds calib.Speeds) (_ scenarios, support float64) {
	var hostType word
	total, onHostType := 0.0, 0.0
	reach := e.quantity.reach()
	perSquare, perRun := 1/(reach.distance*reach.distance), 1/reach.age
	for i := range e.precedents {
		p := &e.precedents[i]
		if p.superseded {
			continue
		}
		if e.Slowing != 0 && p.hostType != hostType {
			hostType, onHostType = p.hostType, e.onHostType(p.hostType.Value(), speeds)
		}
		squared := 0.0
		for j, value := range p.place[:len(t.place)] {
			squared += (value - t.place[j]) * (value - t.place[j])
		}
		support += 1 / (1 + squared*(1/(nearDistance*nearDistance)))
		weight := 1 / (1 + squared*perSquare)
		if p.hash == t.hash {
			weight += twinWeight
		}
		weight /= 1 + float64(len(e.precedents)-1-i)*perRun
		all = append(all, scenario{outputs[p.fold] + p.residual - onHostType, weight})
		total += weight
	}
	even := min(evenShare+thinSupport/(thinSupport+support), 1)
	scale, each := (1-even)/total, even/float64(len(all))
	for i := range all {
		all[i].weight = all[i].weight*scale + each
	}
	return all, support
}

// inProportion returns the logarithm of the most that a task uses if use grows no faster than each of
// its numbers: the least of the precedents' amounts, each scaled up to the task. Unlike the nets, it makes
// no guess of numbers, or combinations of them, that were never tried. It passes the largest amount by at most limit.
func (e *estimator) inProportion(t *task, limit float64) float64 {
	least, largest := math.Inf(1), 0.0
	for i := range e.precedents {
		if p := &e.precedents[i]; !p.killed {
			scaled := p.amounts[e.quantity]
			for j := range e.Encoding.Numbers {
				scaled += max(t.place[j]-p.place[j], 0) * e.Encoding.Numbers[j].Deviation
			}
			least, largest = min(least, scaled), max(largest, p.amounts[e.quantity])
		}
	}
	return min(least, largest+limit)
}

// measured reports whether any precedent is more than a lower bound.
func (e *estimator) measured() bool {
	return slices.ContainsFunc(e.precedents, func(p precedent) bool { return !p.killed })
}

// fewShapes is the most combinations of texts that an image has if a new one is to be a surprise.
// With more, as when a text names each sample, the residuals already show what a new one means.
const fewShapes = 4

// surprisedBy reports whether a task has a text, or lacks a parameter, as no precedent did.
func (e *estimator) surprisedBy(t *task) bool {
	seen := make([]uint64, 0, fewShapes+1)
	for i := range slices.Backward(e.precedents) {
		shape := e.precedents[i].shape
		if !slices.Contains(seen, shape) {
			seen = append(seen, shape)
		}
		if shape == t.shape || len(seen) > fewShapes {
			return false
		}
	}
	return true
}
