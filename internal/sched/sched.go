// Package sched maps a batch of tasks to machines and orders them. The simulator
// and the live queue share it. It holds the classic heuristics, a genetic
// algorithm, and snug's own search under the user's weights.
package sched

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/snugvm/snug/internal/search"
)

// Task is work that waits for a machine. Times are seconds on one clock.
type Task struct {
	Runtimes []float64 // one for each machine; +Inf where the task cannot run
	Arrival  float64
	Deadline float64 // when it should have finished; 0 for none
}

// Machine runs one task at a time.
type Machine struct {
	Free  float64 // when its earlier work ends
	Watts float64 // what running a task adds to its power
}

// Batch is the tasks that have arrived by Now, and the machines to run them on.
type Batch struct {
	Now      float64
	Tasks    []Task
	Machines []Machine
	// Again says that the tasks have been scheduled before, and the machines have changed since.
	Again bool
}

// Nowhere is the machine of a task that no machine can run.
const Nowhere = -1

// Schedule is the answer to a batch.
type Schedule struct {
	Machine []int // for each task
	Order   []int // every task, in the order in which to start them; those that run Nowhere come last
}

// Options choose a scheduler. The zero value is search, for the shortest makespan.
type Options struct {
	Name string // one of Names
	Seed uint64

	// For search and genetic.
	Weights Weights
	Steps   int // effort for each batch; 0 scales it with the batch

	// For search; empty leaves the choice to it.
	Construction string // first-fit, weakest-fit or cheapest-insertion
	Improvement  string // a search.Method, or none
}

const noImprovement = "none"

// RoundRobin names the one scheduler that looks at no times.
const RoundRobin = "round-robin"

// Names lists the schedulers.
func Names() []string {
	return []string{"fcfs", RoundRobin, "sjf", "msjf", "mct", "min-min", "max-min", "genetic", "search"}
}

// Scheduler schedules one stream of batches. It is not safe for concurrent use.
type Scheduler struct {
	options Options
	random  *rand.Rand
	turn    int // round robin's next machine
	// repeats counts the batches that came again.
	batches, repeats int
}

// New checks the options and returns their scheduler.
func New(options Options) (*Scheduler, error) {
	options.Name = cmp.Or(options.Name, "search")
	options.Weights = cmp.Or(options.Weights, Weights{Makespan: 1})
	improvements := []string{noImprovement}
	for _, method := range search.Methods() {
		improvements = append(improvements, string(method))
	}
	err := errors.Join(
		checkChoice("scheduler", options.Name, Names()),
		checkChoice("construction", options.Construction, []string{firstFit, weakestFit, cheapestInsertion}),
		checkChoice("improvement", options.Improvement, improvements),
		options.Weights.check(),
	)
	if options.Steps < 0 {
		err = errors.Join(err, fmt.Errorf("the scheduler's steps must not be negative, but are %d", options.Steps))
	}
	if err != nil {
		return nil, err
	}
	return &Scheduler{options: options, random: rand.New(rand.NewPCG(options.Seed, 0))}, nil
}

func checkChoice(option, chosen string, choices []string) error {
	if chosen == "" || slices.Contains(choices, chosen) {
		return nil
	}
	return fmt.Errorf("unknown %s %q: choose one of %s", option, chosen, strings.Join(choices, ", "))
}

// Schedule maps and orders a batch, which it only reads. The same options and
// batches give the same schedules on any number of cores. If ctx ends, search
// and genetic return the best that they have found, and max-min hurries through the rest.
func (s *Scheduler) Schedule(ctx context.Context, batch Batch) Schedule {
	p := newProblem(batch)
	var found Schedule
	if len(p.tasks) > 0 {
		s.batches++
		if batch.Again {
			s.repeats++
			p.tries += s.repeats
		}
		found = s.solve(ctx, p)
	}
	return p.restore(found, len(batch.Tasks))
}

func (s *Scheduler) solve(ctx context.Context, p *problem) Schedule {
	switch s.options.Name {
	case "fcfs":
		return p.list(p.byArrival(), (*draft).firstFree)
	case RoundRobin:
		return p.list(p.byArrival(), s.nextInTurn)
	case "sjf":
		return p.list(p.shortestFirst(), (*draft).firstFree)
	case "msjf":
		return p.modifiedShortestFirst()
	case "mct":
		return p.list(p.byArrival(), (*draft).firstToFinish)
	case "min-min":
		return p.minMin()
	case "max-min":
		return p.maxMin(ctx)
	case "genetic":
		return evolve(ctx, newGoal(p, s.options.Weights), s.steps(p), s.random)
	default:
		return s.search(ctx, p)
	}
}

// steps is the effort for a batch. It grows steeply with the batch, so a stream
// of small ones stays cheap, and has a bonus that fades along the stream, so a
// small batch on its own is still solved well. A backlog that comes again and
// again gets less each time, or every failure would cost a whole search.
func (s *Scheduler) steps(p *problem) int {
	const most, bonus = 16e6, 100e3
	tasks, tries := float64(len(p.tasks)), float64(p.tries)
	steep := min(tasks*tasks*tasks/3, most/(tries*tries))
	return cmp.Or(s.options.Steps, int(min(most, 20*tasks+steep+bonus/float64(s.batches))))
}
