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
	hash   uint64
	inputs []float64
	// place locates it among other tasks: its inputs from parameters, not held to the range seen.
	place  []float64
	growth float64
	// outside is how far it lies beyond the range seen, as a logarithm.
	outside float64
}

// precedent is a run, and how far off the net that never saw it is.
type precedent struct {
	*record
	place    []float64
	outside  float64
	expected float64 // on a typical host type
	residual float64 // before allowing for its host type
}

// killedShortfall is how much more than its limit a killed run is taken to need, until a rerun shows.
var killedShortfall = math.Log(1.5)

// precedentsKept is how far back an estimator looks. Memory looks furthest, as its rare peaks cost most.
func precedentsKept(q quantity) int {
	if q == memory {
		return int(T("kept", 600))
	}
	return int(T("kept2", 64))
}

func newEstimator(f *fit, q quantity, records []*record) *estimator {
	e := &estimator{fit: f, quantity: q}
	for _, record := range last(knowing(records, q), precedentsKept(q)) {
		e.observe(record)
	}
	return e
}

func (f *fit) taskOf(c configuration) task {
	inputs, beyond := f.Encoding.encode(c)
	t := task{hash: c.hash, inputs: inputs, place: slices.Clone(inputs[:f.Encoding.params()]), growth: f.growth(beyond)}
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
	return precedent{r, t.place, t.outside, expected, r.amounts[q] - expected}
}

func (e *estimator) observe(r *record) {
	if !r.knows(e.quantity) {
		return
	}
	next := e.precedentOf(r, e.quantity)
	if r.killed {
		next.residual += killedShortfall
	} else if e.quantity == memory {
		// A rerun that succeeded replaces the guess, so that limits do not feed back into sizes.
		for i := range last(e.precedents, rerunWindow) {
			if earlier := &last(e.precedents, rerunWindow)[i]; earlier.killed && earlier.hash == r.hash && earlier.amounts[memory] <= r.amounts[memory]+0.05 {
				earlier.residual = math.Inf(-1)
			}
		}
	}
	e.precedents = last(append(e.precedents, next), precedentsKept(e.quantity))
}

// rerunWindow is how many runs may pass between a kill and its rerun.
const rerunWindow = 200

// superseded reports whether a killed run says nothing more: it was rerun, or more is expected anyway.
func (p *precedent) superseded() bool { return p.killed && p.residual < 0 }

// weigh returns a scenario for each precedent: its residual, and a weight that favours the recent and the similar.
func (e *estimator) weigh(t *task, precedents []precedent, speeds calib.Speeds, into scenarios) scenarios {
	near, patience, even := 1/(T("near", 0.3)*T("near", 0.3)), 1/T("age", 20), T("even", 0.05)
	total := 0.0
	var hostType word
	onHostType := 0.0
	for i := range precedents {
		p := &precedents[i]
		if p.superseded() {
			continue
		}
		distance := 0.0
		for j, value := range t.place {
			distance += (value - p.place[j]) * (value - p.place[j])
		}
		if e.Slowing != 0 && p.hostType != hostType {
			hostType, onHostType = p.hostType, e.onHostType(p.hostType.Value(), speeds)
		}
		weight := 1 / ((1 + min(distance*near, 1e12)) * (1 + float64(len(precedents)-1-i)*patience))
		into = append(into, scenario{p.residual - onHostType, weight, p.fold})
		total += weight
	}
	for i := range into {
		into[i].weight = into[i].weight/total*(1-even) + even/float64(len(into))
	}
	return into
}
