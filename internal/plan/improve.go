package plan

import (
	"context"
	"math"
	"runtime"
	"slices"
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

// improve runs the algorithm's search, if it has one.
func improve(ctx context.Context, best *record, prices []float64, options Options) {
	limit := math.MaxInt
	if options.Steps > 0 {
		limit = min(options.Steps, limit/workPerStep) * workPerStep
	}
	whole := &lane{ctx: ctx, record: best, seed: options.Seed, limit: limit}
	switch options.Algorithm {
	case Default:
		if !whole.provesQuickly(prices) {
			whole.spread(prices)
		}
	case HillClimbing, Tabu, LateAcceptance:
		whole.searchLocally(search.Method(options.Algorithm))
	case Exact:
		whole.branchAndBound(prices)
	default:
		return
	}
	best.dropIdleMoves()
}

// dropIdleMoves takes back the moves that gain nothing, which a search leaves behind when it is cut short.
func (r *record) dropIdleMoves() {
	reached := r.best().reached
	if reached.moves == 0 {
		return
	}
	p := reached.Clone()
	for moves := math.MaxInt; p.moves < moves; {
		moves = p.moves
		for vm, host := range p.hostOf {
			if origin := p.origin[vm]; p.isMove(vm, host) && p.Admits(vm, origin) {
				if p.Take(vm); p.Added(vm, origin) < p.Added(vm, host) {
					host = origin
				}
				p.Put(vm, host)
			}
		}
	}
	if p.moves < reached.moves {
		r.offer(p)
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

// run lets the methods that suit the problem take turns.
func (l *lane) run(prices []float64, first bool) {
	best := l.record.best()
	p := best.reached
	running := len(where(len(p.vms), func(vm int) bool { return p.origin[vm] != Nowhere && !p.fixed[vm] })) > 0
	// A squeeze needs fixed sizes and a sound start, and spends moves freely.
	squeezable := p.plain() && p.weights.Balance == 0 && best.breaches == 0 &&
		!slices.ContainsFunc(p.HostsOn(), func(host int) bool { return p.Overloaded(host, 0) }) &&
		(!running || p.freeMoves() && p.limits.Moves == nil)
	if squeezable && first {
		l.packByPatterns(prices)
	}
	packing, general := &squeeze{lane: l, prices: prices}, &reinsertion{lane: l}
	for !l.done() {
		if squeezable {
			packing.advance(l.work + turnWork)
		}
		if !squeezable || running || len(p.rules) > 0 || p.weights.Watts != 0 || l.record.best().leftOut > 0 {
			general.advance(l.work + turnWork)
		}
	}
}
