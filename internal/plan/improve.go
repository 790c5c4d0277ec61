package plan

import (
	"context"
	"math"
	"runtime"
	"sync"

	"github.com/snugvm/snug/internal/search"
)

const (
	// workPerStep is how many placements a step looks at.
	workPerStep = 1000
	// turnWork is how long one method of search runs before the next.
	turnWork = 500 * workPerStep
	// countedLanes is how many searches share a budget of steps, on however many cores.
	countedLanes = 2
)

// lane is one core's part of the search.
type lane struct {
	ctx    context.Context
	record *record
	seed   uint64
	work   int // done so far
	limit  int
}

// done reports whether the search should end.
func (l *lane) done() bool { return l.work >= l.limit || l.ctx.Err() != nil || l.record.unbeatable() }

// method is a search that can be taken up again.
type method interface {
	// advance searches until the lane has done so much work in all, or is done.
	advance(until int)
}

// improve runs the algorithm's search, if it has one.
func improve(ctx context.Context, best *record, prices []float64, options Options) {
	limit := math.MaxInt
	if options.Steps > 0 {
		limit = min(options.Steps, limit/workPerStep) * workPerStep
	}
	whole := &lane{ctx: ctx, record: best, seed: options.Seed, limit: limit}
	switch options.Algorithm {
	case Default:
		whole.spread(prices)
	case HillClimbing, Tabu, LateAcceptance:
		whole.searchLocally(search.Method(options.Algorithm))
	case Exact:
		whole.branchAndBound(prices)
	}
}

// spread searches on all cores. Under a limit of work the lanes do not see
// each other's results, which would make the answer depend on their timing.
func (l *lane) spread(prices []float64) {
	counted := l.limit < math.MaxInt
	lanes := make([]lane, runtime.GOMAXPROCS(0))
	if counted {
		lanes = make([]lane, countedLanes)
	}
	var group sync.WaitGroup
	for i := range lanes {
		part := *l
		if part.seed = l.seed<<16 + uint64(i); counted {
			part.record, part.limit = &record{held: l.record.held, bound: l.record.bound}, l.limit/len(lanes)
		}
		group.Go(func() {
			part.run(prices, i == 0)
			lanes[i] = part
		})
	}
	group.Wait()
	for _, part := range lanes {
		l.record.keep(part.record.held)
		l.record.raise(part.record.bound)
	}
}

func (l *lane) run(prices []float64, first bool) {
	var m method = &reinsertion{lane: l}
	for !l.done() {
		m.advance(l.work + turnWork)
	}
}
