package search

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

// method returns a function that takes the walk a number of steps further.
func (w *walk[M]) method(options Options) func(steps int) {
	switch options.Method {
	case HillClimbing:
		return w.climb
	case Tabu:
		return w.tabu(cmp.Or(options.Sample, 200), cmp.Or(options.Tenure, 7))
	case LateAcceptance:
		return w.acceptLate(cmp.Or(options.History, 400))
	case Annealing:
		return w.anneal(options.Hot, options.Cold, options.Steps)
	}
	panic(fmt.Sprintf("search: unknown method %q", options.Method))
}

// climb accepts level moves too, to cross the plateaus that packing is full of.
func (w *walk[M]) climb(steps int) {
	for range steps {
		if move, delta := w.problem.Propose(w.random); delta <= 0 {
			w.apply(move, delta)
		}
	}
}

// tabu is Glover's search on a sample of the moves. A tabu move is still made
// if it leads to a new best.
func (w *walk[M]) tabu(sample, tenure int) func(int) {
	const nobody = math.MinInt
	var chosen M
	recent := slices.Repeat([]int{nobody}, 2*tenure)
	lowest, seen, slot := math.Inf(1), 0, 0
	isTabu := func(move M) bool {
		first, second := w.problem.Touches(move)
		return slices.Contains(recent, first) || slices.Contains(recent, second)
	}
	return func(steps int) {
		for range steps {
			move, delta := w.problem.Propose(w.random)
			if delta < lowest && (w.score+delta < w.best || !isTabu(move)) {
				chosen, lowest = move, delta
			}
			if seen++; seen < sample {
				continue
			}
			// A turn without a move still ages the list, or a small problem would stay frozen.
			recent[slot], recent[slot+1] = nobody, nobody
			if !forbidden(lowest) {
				recent[slot], recent[slot+1] = w.problem.Touches(chosen)
				w.apply(chosen, lowest)
			}
			lowest, seen, slot = math.Inf(1), 0, (slot+2)%len(recent)
		}
	}
}

// acceptLate is Burke and Bykov's rule: no worse than now, or than a while ago.
func (w *walk[M]) acceptLate(length int) func(int) {
	history, slot := make([]float64, length), 0
	return func(steps int) {
		for range steps {
			move, delta := w.problem.Propose(w.random)
			if forbidden(delta) {
				continue
			}
			if delta <= 0 || w.score+delta <= history[slot] {
				w.apply(move, delta)
			}
			history[slot] = w.score
			if slot++; slot == length {
				slot = 0
			}
		}
	}
}

// anneal is the Metropolis rule under geometric cooling.
func (w *walk[M]) anneal(hot, cold float64, total int) func(int) {
	if hot <= 0 {
		return w.climb
	}
	// Most moves are so bad that they need no draw: the odds at this many temperatures are 1 in 160,000.
	const hopeless = 12
	done := 0
	return func(steps int) {
		temperature := hot * math.Pow(cold/hot, float64(done)/float64(total))
		done += steps
		for range steps {
			move, delta := w.problem.Propose(w.random)
			if delta <= 0 || delta < hopeless*temperature && delta < temperature*w.random.ExpFloat64() {
				w.apply(move, delta)
			}
		}
	}
}
