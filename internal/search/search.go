// Package search is local search over any moves and score: hill climbing, tabu
// search, late acceptance and simulated annealing. The caller owns the
// solution; this package only decides which of its moves to make.
package search

import (
	"context"
	"math"
	"math/rand/v2"
)

// Problem is a solution that moves of type M change. Lower scores are better.
type Problem[M any] interface {
	// Propose draws a random move and tells how much it would add to the score,
	// without making it. A move that is forbidden or changes nothing adds +Inf.
	Propose(random *rand.Rand) (move M, delta float64)
	// Apply makes a move proposed since the last Apply, not always the latest.
	Apply(move M)
	// Touches names the items that a move shifts, for tabu search to leave alone
	// for a while. A move of one item names it twice.
	Touches(move M) (first, second int)
	// KeepBest copies the current solution aside as the best so far. It is called
	// only before a step up from a best solution, or when the search ends on one.
	KeepBest()
}

// Method is a rule for accepting moves.
type Method string

// The methods. Only hill climbing never accepts a worse solution.
const (
	HillClimbing   Method = "hill-climbing"
	Tabu           Method = "tabu"
	LateAcceptance Method = "late-acceptance"
	Annealing      Method = "annealing"
)

// Methods lists every method.
func Methods() []Method { return []Method{HillClimbing, Tabu, LateAcceptance, Annealing} }

// Options say how to search and for how long.
type Options struct {
	Method Method
	Steps  int // moves to propose; math.MaxInt leaves the end to the context
	Seed   uint64
	Enough float64 // if positive, stop at this gain: the distance to a lower bound

	History int // late acceptance compares with the score this many allowed moves ago; default 400
	Sample  int // tabu search makes the best of this many proposals; default 200
	Tenure  int // and leaves its items alone for this many turns; default 7

	Hot, Cold float64 // annealing cools from one to the other over Steps, in units of score
}

// Result tells what a search achieved.
type Result struct {
	Gain  float64 // how far the best score lies below the first
	Steps int     // moves proposed
}

// Run searches until the steps are used, the gain is enough or ctx ends. By
// then KeepBest has been called on the best solution met, which may be the
// first; the current solution may be worse. A seed repeats exactly.
// Run panics on a method that is not one of Methods.
func Run[M any](ctx context.Context, problem Problem[M], options Options) Result {
	w := &walk[M]{problem: problem, random: rand.New(rand.NewPCG(options.Seed, 0)), unsaved: true}
	advance := w.method(options)
	steps := 0
	for steps < options.Steps && ctx.Err() == nil && (options.Enough <= 0 || -w.best < options.Enough) {
		count := min(stride, options.Steps-steps)
		advance(count)
		steps += count
	}
	if w.unsaved {
		problem.KeepBest()
	}
	return Result{Gain: -w.best, Steps: steps}
}

// stride is the number of steps between looks at the context.
const stride = 256

// walk follows the score of a problem, as a difference from its first score.
type walk[M any] struct {
	problem     Problem[M]
	random      *rand.Rand
	score, best float64
	unsaved     bool // the current solution is the best, and KeepBest has not seen it
}

func (w *walk[M]) apply(move M, delta float64) {
	if delta > 0 && w.unsaved {
		w.problem.KeepBest()
		w.unsaved = false
	}
	w.problem.Apply(move)
	w.score += delta
	if w.score < w.best {
		w.best, w.unsaved = w.score, true
	}
}

func forbidden(delta float64) bool { return !(delta < math.MaxFloat64) }
