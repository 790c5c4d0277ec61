package predict

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// attempts is how many memory sizes a prediction lists: the first, and the retries.
const attempts = 4

// leastRetryStep makes the retries climb quickly enough for so few attempts.
var leastRetryStep = [attempts]float64{1, 1.1, 1.5, 2}

const (
	// memorySlack covers what differs between two runs of the very same task.
	memorySlack = 1 << 20
	leastMemory = 8 << 20
	memoryStep  = 64 << 10
	// leastGeneralMemory is for an image that has never been measured.
	leastGeneralMemory = 1 << 30
	// peakHeadroom goes on top of a size that is taken from an earlier peak.
	peakHeadroom = 1.05
)

// A failure costs more than the memory that it wastes. It is charged the image's largest peak, and
// for the user's trouble a fixed amount, which is held to a multiple of that peak for small tasks.
const (
	troubleBytes = 5 << 30
	troublePeaks = 30
)

// A task that cannot be rerun is charged many times as much, and gets headroom above its worst scenario.
const (
	safeCharge   = 20
	safeHeadroom = 1.25
	// safeGuessHeadroom is for a size that does not come from the image's own nets.
	safeGuessHeadroom = 1.5
)

// The terms of the width of the kernel that smooths the scenarios.
const (
	fewWidth     = 0.35 // deviations, where few scenarios carry the weight
	sparseWidth  = 0.8  // deviations, where no precedent is near
	outsideWidth = 0.5  // deviations, for each factor of e beyond all precedents
	growthWidth  = 0.12 // of what was extrapolated
	priorWidth   = 1e-3 // shared among the precedents, so that a few equal peaks are not taken as exact
	leastWidth   = 1e-5
)

// memorySizes returns the sizes to try in turn, of which the first is at least atLeast.
func (s source) memorySizes(c configuration, repeatable bool, atLeast float64) []float64 {
	headroom := 1.0
	if !repeatable {
		headroom = safeGuessHeadroom
	}
	if s.general() {
		return finishLadder(steps(max(s.generalMemory(c)*headroom, atLeast), 3), 0)
	}
	t := s.taskOf(c)
	if !repeatable {
		atLeast = max(atLeast, math.Exp(s.inProportion(&t, maxGrowth))*safeHeadroom)
	}
	largest, _, _ := s.extremes()
	var sizes []float64
	if len(s.Nets) == 0 {
		sizes = steps(s.guess(&t, 1)*headroom*(1+2/float64(len(s.precedents)+1)), 2)
	} else {
		if s.surprisedBy(&t) {
			atLeast = max(atLeast, math.Exp(largest)*headroom*peakHeadroom)
		}
		sizes = s.cheapestSizes(&t, repeatable)
	}
	sizes = finishLadder(sizes, atLeast)
	// A task that outgrows its last size fails for good, so that one does not rest on the nets.
	sizes[attempts-1] = max(sizes[attempts-1], wholeSteps(math.Exp(max(largest, s.inProportion(&t, 2*maxGrowth)))*peakHeadroom))
	return sizes
}

// generalMemory sizes a task whose image has never been measured.
func (s source) generalMemory(c configuration) float64 {
	if s.estimator == nil {
		return leastGeneralMemory
	}
	// Other programs' trends are no promise: past their range, memory grows at least in proportion.
	t := s.taskOf(c)
	t.growth = max(t.growth, min(t.outside, maxGrowth))
	return max(s.guess(&t, 0.9)*3, leastGeneralMemory)
}

func steps(first, factor float64) []float64 {
	sizes := make([]float64, attempts)
	for i := range sizes {
		sizes[i] = first * math.Pow(factor, float64(i))
	}
	return sizes
}

// outputs returns what each net expects of a task.
func (e *estimator) outputs(t *task) (outputs [folds]float64) {
	for fold := range outputs {
		outputs[fold] = e.output(uint8(fold), t.inputs) + t.growth
	}
	return outputs
}

// guess returns a quantile of a task's scenarios, in bytes.
func (e *estimator) guess(t *task, share float64) float64 {
	all, _ := e.weigh(nil, t, e.outputs(t), nil)
	return math.Exp(all.quantile(share))
}

// extremes returns the precedents' largest peak, the most that was expected of one, and the furthest that one lay outside.
func (e *estimator) extremes() (largest, mostExpected, furthest float64) {
	for i := range e.precedents {
		if p := &e.precedents[i]; !p.superseded {
			largest, mostExpected, furthest = max(largest, p.expected+p.residual), max(mostExpected, p.expected), max(furthest, p.outside)
		}
	}
	return largest, mostExpected, furthest
}

// cheapestSizes returns the sizes whose expected waste, with the charge for failures, is least.
func (e *estimator) cheapestSizes(t *task, repeatable bool) []float64 {
	outputs := e.outputs(t)
	all, support := e.weigh(make(scenarios, 0, memoryPrecedents), t, outputs, nil)
	largest, mostExpected, furthest := e.extremes()
	// No scenario passes the largest peak, except as far as this task is expected to pass all before it.
	ceiling := largest + max(floats.Sum(outputs[:])/folds-mostExpected, 0)
	drift := e.drift()
	for i := range all {
		all[i].value = min(all[i].value, ceiling) + drift
	}

	median := all.quantile(0.5)
	deviation, effective := all.spread(median)
	width := deviation*(fewWidth/math.Sqrt(effective)+sparseWidth/(1+support)) + priorWidth/float64(len(all)) + leastWidth
	if t.outside > furthest {
		width += (outsideWidth*deviation*min(t.outside, 3) + growthWidth*t.growth) * (1 - furthest/t.outside)
	}

	chances := survivalOf(all, median, width)
	charge := math.Exp(ceiling) + min(troubleBytes, troublePeaks*math.Exp(ceiling))
	if repeatable {
		return chances.ladder(charge)
	}
	return []float64{max(chances.ladder(charge * safeCharge)[0], math.Exp(all.quantile(1))*safeHeadroom)}
}

// killedRunsMatter is for how many runs a kill sets a floor under the same task's size.
const killedRunsMatter = 20

// leastAfterKills returns the least size for a task that has lately been killed for memory and has not
// succeeded since. While kills are all that is known of an image, each counts for all of its tasks.
func leastAfterKills(records []*record, c configuration) float64 {
	records = last(records, killedRunsMatter)
	onlyKills := !slices.ContainsFunc(records, func(r *record) bool { return !r.killed })
	least := 0.0
	for i, r := range records {
		if r.killed && (onlyKills || r.hash == c.hash) && !slices.ContainsFunc(records[i:], func(later *record) bool { return later.settles(r) }) {
			least = max(least, math.Exp(r.amounts[memory]+killedShortfall))
		}
	}
	return least
}

// finishLadder gives sizes their floor and slack, and adds doublings until there is one for each attempt.
func finishLadder(sizes []float64, atLeast float64) []float64 {
	finished, below := make([]float64, attempts), max(atLeast, leastMemory)
	for i := range finished {
		size := 2 * below
		if i < len(sizes) {
			size = max(sizes[i]+memorySlack, below*leastRetryStep[i])
		}
		finished[i] = wholeSteps(size)
		below = finished[i]
	}
	return finished
}

func wholeSteps(size float64) float64 { return math.Ceil(size/memoryStep) * memoryStep }
