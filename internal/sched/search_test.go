package sched_test

import (
	"context"
	"math"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/sched"
)

var (
	constructions = []string{"first-fit", "weakest-fit", "cheapest-insertion"}
	improvements  = []string{"hill-climbing", "tabu", "late-acceptance", "annealing"}
)

func shortestMakespan(tasks []sched.Task, machines []sched.Machine, soFar float64) float64 {
	if len(tasks) == 0 {
		return soFar
	}
	shortest := never
	for m, before := range machines {
		machines[m].Free += tasks[0].Runtimes[m]
		shortest = min(shortest, shortestMakespan(tasks[1:], machines, max(soFar, machines[m].Free)))
		machines[m] = before
	}
	return shortest
}

func TestSearchMatchesBruteForce(t *testing.T) {
	for seed := range 60 {
		batch := randomBatch(uint64(seed), 1+seed%9, 2+seed%3)
		want := shortestMakespan(batch.Tasks, batch.Machines, 0)
		require.InEpsilon(t, want, play(batch, schedule(t, sched.Options{}, batch)).makespan, 1e-4, "seed %d", seed)
	}
}

func TestEachWeightBeatsEveryOtherSchedulerOnItsGoal(t *testing.T) {
	batch := randomBatch(1, 60, 5)
	for weights, figure := range map[sched.Weights]func(outcome) float64{
		{Makespan: 1}:  func(o outcome) float64 { return o.makespan },
		{FlowTime: 1}:  func(o outcome) float64 { return o.flow },
		{Deadlines: 1}: func(o outcome) float64 { return o.late },
		{Energy: 1}:    func(o outcome) float64 { return o.joules },
	} {
		ours := figure(play(batch, schedule(t, sched.Options{Weights: weights}, batch)))
		for _, name := range slices.DeleteFunc(sched.Names(), func(name string) bool { return name == "search" }) {
			require.Less(t, ours, figure(play(batch, schedule(t, sched.Options{Name: name}, batch))), "%+v against %s", weights, name)
		}
	}
}

func TestEachImprovementImprovesEachConstruction(t *testing.T) {
	batch := randomBatch(2, 40, 4)
	makespan := func(options sched.Options) float64 { return play(batch, schedule(t, options, batch)).makespan }
	for _, construction := range constructions {
		start := makespan(sched.Options{Construction: construction, Improvement: "none"})
		for _, improvement := range improvements {
			require.Less(t, makespan(sched.Options{Construction: construction, Improvement: improvement}), start, "%s, %s", construction, improvement)
		}
	}
	require.Less(t, makespan(sched.Options{Name: "genetic"}), makespan(sched.Options{Name: "min-min"}))
}

func TestConstructions(t *testing.T) {
	batch := batchOf([]float64{2, 3, 1}, []float64{6, 9, 3})
	for construction, want := range map[string][]int{"first-fit": {0, 2}, "weakest-fit": {1, 2}, "cheapest-insertion": {2, 2}} {
		require.Equal(t, want, schedule(t, sched.Options{Construction: construction, Improvement: "none"}, batch).Machine, construction)
	}
}

func TestCoresDoNotChangeTheSchedule(t *testing.T) {
	batch := randomBatch(3, 60, 6)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	want := schedule(t, sched.Options{}, batch)
	runtime.GOMAXPROCS(4)
	require.Equal(t, want, schedule(t, sched.Options{}, batch))
}

func TestAnEndedContextStillGivesASchedule(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	batch := randomBatch(4, 50, 5)
	minMin := play(batch, schedule(t, sched.Options{Name: "min-min"}, batch))
	for _, options := range []sched.Options{{}, {Improvement: "tabu"}, {Name: "genetic"}} {
		options.Steps = math.MaxInt
		scheduler, err := sched.New(options)
		require.NoError(t, err)
		plan := scheduler.Schedule(ended, batch)
		require.Len(t, plan.Order, 50)
		require.LessOrEqual(t, play(batch, plan).makespan, minMin.makespan+1e-9)
	}
}

func BenchmarkSchedule(b *testing.B) {
	for _, size := range []struct {
		name            string
		tasks, machines int
	}{{"3x64", 3, 64}, {"20x64", 20, 64}, {"512x16", 512, 16}, {"20000x64", 20_000, 64}} {
		batch := randomBatch(5, size.tasks, size.machines)
		for _, name := range sched.Names() {
			b.Run(size.name+"/"+name, func(b *testing.B) {
				scheduler, err := sched.New(sched.Options{Name: name})
				require.NoError(b, err)
				for b.Loop() {
					scheduler.Schedule(b.Context(), batch)
				}
			})
		}
	}
}
