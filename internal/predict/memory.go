package predict

import (
	"math"

	"github.com/snugvm/snug/internal/cluster"
)

// attempts is how many memory sizes a prediction lists: the first, and the retries.
const attempts = 4

// leastRetryStep makes the retries climb quickly enough for so few attempts.
var leastRetryStep = [attempts]float64{1, 1.1, 1.5, 2}

const (
	// memorySlack covers what differs between two runs of the very same task.
	memorySlack = 2 << 20
	leastMemory = 8 << 20
	// lastResortMemory is given where nothing at all is known, and is the least given on general knowledge alone.
	lastResortMemory = 1 << 30
	memoryStep       = 64 << 10
)

// outputs returns what each fold's net expects of a task.
func (f *fit) outputs(t *task) (outputs [folds]float64) {
	for fold := range outputs {
		outputs[fold] = f.output(uint8(fold), t.inputs) + t.growth
	}
	return outputs
}

// memoryLadder returns the sizes to try in turn, for an estimator with trained nets.
func (e *estimator) memoryLadder(t *task, outputs [folds]float64, precedents []precedent, repeatable bool) []float64 {
	all := e.weigh(t, precedents, nil, make(scenarios, 0, len(precedents)))
	largest, mostExpected, furthest := math.Inf(-1), math.Inf(-1), 0.0
	for i := range precedents {
		if p := &precedents[i]; !p.superseded() {
			largest, mostExpected, furthest = max(largest, p.expected+p.residual), max(mostExpected, p.expected), max(furthest, p.outside)
		}
	}
	mean := 0.0
	for _, output := range outputs {
		mean += output / folds
	}
	// No scenario passes the largest peak, except as far as this task is expected to pass all before it.
	ceiling := largest + max(mean-mostExpected, t.growth*T("capgrow", 0), 0) + T("capadd", 0)
	cv := T("cv", 1)
	for i := range all {
		all[i].value = min(all[i].value+cv*outputs[all[i].fold]+(1-cv)*mean, ceiling)
	}
	median := all.quantile(0.5)
	deviation, effective := all.spread(median)
	width := T("width", 0.3)*deviation*math.Pow(effective, -T("wpow", 0.25)) + T("wfloor", 0.003)/float64(len(all)) + 1e-5
	width += T("wout", 0.05) * min(max(t.outside-furthest, 0), 3)
	if !repeatable {
		rungs := survivalOf(all, median, width).ladder(safeCharge)
		rungs[0] = max(rungs[0], math.Exp(all.quantile(0.999))*safeHeadroom)
		return rungs[:1]
	}
	return survivalOf(all, median, width).ladder(T("charge", 5))
}

// What a task that cannot be rerun gets in place of the usual charge for a failure, and on top of its worst scenario.
const (
	safeCharge   = 50
	safeHeadroom = 1.25
)

// memoryGuess returns the sizes to try where the image's nets have yet to earn trust: a high scenario, with headroom.
func (e *estimator) memoryGuess(t *task, source cluster.Model, repeatable bool) []float64 {
	all, outputs := e.weigh(t, e.precedents, nil, nil), e.outputs(t)
	for i := range all {
		all[i].value += outputs[all[i].fold]
	}
	share, headroom, step := 0.9, 3.0, 3.0
	if source == cluster.ModelHistory {
		share, headroom, step = 1, 1+1/float64(len(all)+1)*2, 2
	}
	if !repeatable {
		headroom *= 1.5
	}
	size := max(math.Exp(all.quantile(share)), math.Exp(outputs[0])) * headroom
	return []float64{size, size * step, size * step * step, size * step * step * step}
}

// killedAt returns the least size for a task that has lately been killed for memory, and has not succeeded since.
func killedAt(t *task, precedents []precedent) float64 {
	least := 0.0
	for _, p := range last(precedents, 20) {
		if p.killed && p.hash == t.hash && !math.IsInf(p.residual, -1) {
			least = max(least, math.Exp(p.amounts[memory]+killedShortfall))
		}
	}
	return least
}

// finishLadder gives a ladder its floor, slack and full length.
func finishLadder(rungs []float64, least float64) []float64 {
	finished, below := make([]float64, attempts), max(least, leastMemory)
	for i := range finished {
		size := 2 * below
		if i < len(rungs) {
			size = max(rungs[i]+memorySlack, below*leastRetryStep[i])
		} else if i == 0 {
			size = below
		}
		finished[i] = math.Ceil(size/memoryStep) * memoryStep
		below = finished[i]
	}
	return finished
}
