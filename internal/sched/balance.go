package sched

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/snugvm/snug/internal/search"
)

const (
	hottest, coldest    = 0.05, 0.004 // temperatures, as shares of a task's mean cost
	shortlistMargin     = 12          // in temperatures
	roundSteps          = 4           // for each task and machine
	firstFine, lastFine = 0.1, 0.2
	blame, forgiveness  = 0.1, 0.005 // added and taken in each round
)

// balance searches for the shortest makespan. The makespan itself is a poor guide, as
// most moves leave it alone. So the score is the priced run time of all tasks, plus a
// fine on the work past a target halfway between the bound and the best makespan so far.
type balance struct {
	*problem
	prices
	machine, best []int
	bestMakespan  float64
	held          [][]int // each machine's tasks
	slot          []int   // each task's place there
	loads         []load
	blockers      int
	options       []option // what Propose draws from
}

// load is the state of a machine.
type load struct {
	excess float64 // work past the target; negative when there is room
	limit  float64 // the most excess with which it would beat the best makespan
	price  float64
	fine   float64 // a second past the target costs this share of its price again
	blame  float64 // for having blocked lately
}

// blocks tells whether the machine stands in the way of a new best.
func (l *load) blocks() bool { return l.excess > l.limit }

type option struct{ task, machine int32 }

// exchange sends a task to a machine, and one of that machine's back unless other is alone.
type exchange struct{ task, machine, other int }

const alone = -1

func (e exchange) touches() (int, int) {
	if e.other == alone {
		return e.task, e.task
	}
	return e.task, e.other
}

func newBalance(p *problem, prices prices, start []int) *balance {
	b := &balance{
		problem: p, prices: prices, machine: slices.Clone(start), best: make([]int, len(start)),
		held: make([][]int, len(p.free)), slot: make([]int, len(start)), loads: make([]load, len(p.free)),
	}
	for t, m := range start {
		b.slot[t], b.held[m] = len(b.held[m]), append(b.held[m], t)
	}
	for m, price := range prices.perSecond {
		b.loads[m] = load{price: price, fine: 1}
	}
	b.record()
	return b
}

// record keeps the current mapping as the best, and lowers the target.
func (b *balance) record() {
	const gain, rounding = 2e-5, 1e-9
	copy(b.best, b.machine)
	b.bestMakespan, b.blockers = b.makespan(b.machine), 0
	target := (b.bound + b.bestMakespan) / 2
	for m, held := range b.held {
		load, room := &b.loads[m], max(0, target-b.free[m])
		load.excess = -room
		load.limit = max(b.bestMakespan*rounding, b.bestMakespan*(1-gain)-b.free[m]) - room
		for _, t := range held {
			load.excess += b.tasks[t].runtimes[m]
		}
		if load.blocks() {
			b.blockers++
		}
	}
}

// anneal cools in rounds and returns the best mapping.
func (b *balance) anneal(ctx context.Context, steps int, seed uint64) []int {
	const closeEnough = 1.00005
	rounds := 1 + steps/(roundSteps*(len(b.tasks)+len(b.free)))
	for round := 0; round < rounds && b.bestMakespan > b.bound*closeEnough && ctx.Err() == nil; round++ {
		progress := float64(round) / float64(rounds)
		heat := b.meanCost * hottest * math.Pow(coldest/hottest, progress)
		if round%(2*len(b.free)) == 0 {
			b.shortlist(shortlistMargin * heat)
		}
		search.Run(ctx, b, search.Options{Method: search.Annealing, Steps: steps / rounds, Seed: seed + uint64(round)<<32, Hot: heat, Cold: heat})
		b.setFines(firstFine + (lastFine-firstFine)*progress)
	}
	return b.best
}

// setFines presses on the machines that keep blocking, the harder the fewer they are.
// Raising all fines together would only freeze the search.
func (b *balance) setFines(base float64) {
	for m := range b.loads {
		load := &b.loads[m]
		load.blame *= 1 - forgiveness
		if load.blocks() {
			load.blame += blame / float64(b.blockers)
		}
		load.fine = base * (1 + load.blame) * (1 + load.blame)
	}
}

// shortlist offers each task the machines where it costs within a margin of its cheapest.
func (b *balance) shortlist(margin float64) {
	b.options = b.options[:0]
	for t, task := range b.tasks {
		cheapest, least := b.cheapest(t, b.perSecond, b.bestMakespan)
		before := len(b.options)
		for m, runtime := range task.runtimes {
			if runtime*b.perSecond[m] <= least+margin && b.free[m]+runtime <= b.bestMakespan {
				b.options = append(b.options, option{int32(t), int32(m)})
			}
		}
		if len(b.options) == before+1 && b.machine[t] == cheapest {
			b.options = b.options[:before]
		}
	}
}

// Propose splits one random number three ways, since drawing is much of the cost of a step.
func (b *balance) Propose(random *rand.Rand) (exchange, float64) {
	bits := random.Uint64()
	var t, to int
	if bits&0x1e == 0 || len(b.options) == 0 {
		t, to = random.IntN(len(b.tasks)), random.IntN(len(b.free))
	} else {
		drawn := b.options[(bits>>32)*uint64(len(b.options))>>32]
		t, to = int(drawn.task), int(drawn.machine)
	}
	from := b.machine[t]
	if from == to {
		return exchange{}, never
	}
	move, runtimes := exchange{t, to, alone}, b.tasks[t].runtimes
	leaving, entering := -runtimes[from], runtimes[to]
	if held := b.held[to]; bits&0x60 != 0 && len(held) > 0 {
		move.other = held[(bits>>8&0xffffff)*uint64(len(held))>>24]
		runtimes = b.tasks[move.other].runtimes
		leaving, entering = leaving+runtimes[from], entering-runtimes[to]
	}
	return move, b.loads[from].cost(leaving) + b.loads[to].cost(entering)
}

// cost is what more work adds to the score. x+|x| is twice max(0, x), without a branch.
func (l *load) cost(work float64) float64 {
	return l.price * (work + l.fine/2*(work+math.Abs(l.excess+work)-math.Abs(l.excess)))
}

func (b *balance) Apply(move exchange) {
	if move.other != alone {
		b.shift(move.other, b.machine[move.task])
	}
	b.shift(move.task, move.machine)
	if b.blockers == 0 {
		b.record()
	}
}

func (b *balance) shift(t, to int) {
	from := b.machine[t]
	last := len(b.held[from]) - 1
	filler := b.held[from][last]
	b.held[from][b.slot[t]], b.slot[filler] = filler, b.slot[t]
	b.held[from] = b.held[from][:last]
	b.machine[t], b.slot[t], b.held[to] = to, len(b.held[to]), append(b.held[to], t)
	b.addWork(from, -b.tasks[t].runtimes[from])
	b.addWork(to, b.tasks[t].runtimes[to])
}

func (b *balance) addWork(m int, work float64) {
	if b.loads[m].blocks() {
		b.blockers--
	}
	if b.loads[m].excess += work; b.loads[m].blocks() {
		b.blockers++
	}
}

func (b *balance) Touches(move exchange) (int, int) { return move.touches() }

// KeepBest has nothing to do: the best mapping is the one of least makespan, which Apply records.
func (b *balance) KeepBest() {}
