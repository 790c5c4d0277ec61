package sched_test

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/snugvm/snug/internal/sched"
)

var never = math.Inf(1)

func schedule(t require.TestingT, options sched.Options, batch sched.Batch) sched.Schedule {
	scheduler, err := sched.New(options)
	require.NoError(t, err)
	return scheduler.Schedule(context.Background(), batch)
}

type outcome struct{ makespan, flow, late, joules float64 }

func play(batch sched.Batch, plan sched.Schedule) (sum outcome) {
	machines := slices.Clone(batch.Machines)
	for _, t := range plan.Order {
		if m := plan.Machine[t]; m != sched.Nowhere {
			task := batch.Tasks[t]
			finish := max(batch.Now, machines[m].Free) + task.Runtimes[m]
			machines[m].Free = finish
			sum.makespan = max(sum.makespan, finish)
			sum.flow += finish - task.Arrival
			sum.joules += machines[m].Watts * task.Runtimes[m]
			if finish > cmp.Or(task.Deadline, never) {
				sum.late++
			}
		}
	}
	return sum
}

func batchOf(runtimes ...[]float64) sched.Batch {
	batch := sched.Batch{Machines: make([]sched.Machine, len(runtimes[0]))}
	for _, row := range runtimes {
		batch.Tasks = append(batch.Tasks, sched.Task{Runtimes: row})
	}
	return batch
}

// randomBatch has no ties, tasks of very different lengths, and some that a machine cannot run.
func randomBatch(seed uint64, tasks, machines int) sched.Batch {
	random := rand.New(rand.NewPCG(seed, 1))
	var batch sched.Batch
	for range machines {
		batch.Machines = append(batch.Machines, sched.Machine{Free: 100 * random.Float64(), Watts: 50 + 200*random.Float64()})
	}
	for range tasks {
		task, length := sched.Task{Deadline: 1 + 100*float64(tasks)/float64(machines)*random.Float64()}, 1+30*random.Float64()
		for m := range machines {
			task.Runtimes = append(task.Runtimes, length*(1+10*random.Float64()))
			if m > 0 && random.IntN(10) == 0 {
				task.Runtimes[m] = never
			}
		}
		batch.Tasks = append(batch.Tasks, task)
	}
	return batch
}

// awkwardBatch has ties, zeros, busy machines, and tasks that run nowhere.
func awkwardBatch(t *rapid.T) sched.Batch {
	seconds := rapid.SampledFrom([]float64{0, 0.1, 1, 2, 3, 10, 1e6})
	batch := sched.Batch{Now: seconds.Draw(t, "now")}
	for range rapid.IntRange(0, 5).Draw(t, "machines") {
		batch.Machines = append(batch.Machines, sched.Machine{Free: seconds.Draw(t, "free"), Watts: seconds.Draw(t, "watts")})
	}
	runtimes := rapid.SliceOfN(rapid.OneOf(seconds, seconds, rapid.Just(never)), len(batch.Machines), len(batch.Machines))
	for range rapid.IntRange(0, 12).Draw(t, "tasks") {
		batch.Tasks = append(batch.Tasks, sched.Task{
			Runtimes: runtimes.Draw(t, "runtimes"), Arrival: batch.Now - seconds.Draw(t, "wait"), Deadline: seconds.Draw(t, "deadline"),
		})
	}
	return batch
}

func TestEveryScheduleIsValidAndRepeats(t *testing.T) {
	weights := []sched.Weights{{}, {FlowTime: 1}, {Deadlines: 1}, {Energy: 1}, {Makespan: 1, FlowTime: 2, Deadlines: 3, Energy: 1}}
	rapid.Check(t, func(t *rapid.T) {
		batch, seed := awkwardBatch(t), rapid.Uint64().Draw(t, "seed")
		var all []sched.Options
		for _, name := range sched.Names() {
			all = append(all, sched.Options{Name: name})
		}
		for _, weight := range weights {
			all = append(all, sched.Options{Weights: weight}, sched.Options{Name: "genetic", Weights: weight}, sched.Options{
				Weights:      weight,
				Construction: rapid.SampledFrom(constructions).Draw(t, "construction"),
				Improvement:  rapid.SampledFrom(improvements).Draw(t, "improvement"),
			})
		}
		for _, options := range all {
			options.Seed, options.Steps = seed, 1000
			plan := schedule(t, options, batch)
			require.Equal(t, plan, schedule(t, options, batch))
			require.Len(t, plan.Order, len(batch.Tasks))
			for i, task := range batch.Tasks {
				require.Contains(t, plan.Order, i)
				if slices.ContainsFunc(task.Runtimes, func(runtime float64) bool { return runtime < never }) {
					require.Less(t, task.Runtimes[plan.Machine[i]], never, options)
				} else {
					require.Equal(t, sched.Nowhere, plan.Machine[i])
				}
			}
		}
	})
}

func TestBaselines(t *testing.T) {
	batch := batchOf([]float64{8, 4}, []float64{2, 1}, []float64{12, 6}, []float64{4, 2})
	for name, want := range map[string]sched.Schedule{
		"fcfs":        {Machine: []int{0, 1, 1, 1}, Order: []int{0, 1, 2, 3}},
		"round-robin": {Machine: []int{0, 1, 0, 1}, Order: []int{0, 1, 2, 3}},
		"sjf":         {Machine: []int{0, 0, 1, 1}, Order: []int{1, 3, 0, 2}},
		"msjf":        {Machine: []int{1, 0, 1, 0}, Order: []int{1, 3, 0, 2}},
		"mct":         {Machine: []int{1, 0, 1, 0}, Order: []int{0, 1, 2, 3}},
		"min-min":     {Machine: []int{1, 1, 0, 1}, Order: []int{1, 3, 0, 2}},
		"max-min":     {Machine: []int{0, 1, 1, 1}, Order: []int{2, 0, 3, 1}},
	} {
		require.Equal(t, want, schedule(t, sched.Options{Name: name}, batch), name)
	}
}

func TestFirstComeMeansArrival(t *testing.T) {
	batch := batchOf([]float64{1}, []float64{1}, []float64{1})
	batch.Now, batch.Tasks[0].Arrival = 5, 5
	require.Equal(t, []int{1, 2, 0}, schedule(t, sched.Options{Name: "fcfs"}, batch).Order)
}

func TestRoundRobinKeepsItsTurnBetweenBatches(t *testing.T) {
	scheduler, err := sched.New(sched.Options{Name: "round-robin"})
	require.NoError(t, err)
	for _, want := range []int{0, 2, 0} {
		require.Equal(t, []int{want}, scheduler.Schedule(t.Context(), batchOf([]float64{1, never, 1})).Machine)
	}
}

func TestMinMinAndMaxMinFollowTheirDefinitions(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		batch := randomBatch(rapid.Uint64().Draw(t, "seed"), rapid.IntRange(1, 40).Draw(t, "tasks"), rapid.IntRange(1, 6).Draw(t, "machines"))
		for name, sign := range map[string]float64{"min-min": 1, "max-min": -1} {
			plan, machines := schedule(t, sched.Options{Name: name}, batch), slices.Clone(batch.Machines)
			soonest := func(task int) float64 {
				finish := never
				for m, machine := range machines {
					finish = min(finish, machine.Free+batch.Tasks[task].Runtimes[m])
				}
				return finish
			}
			for i, task := range plan.Order {
				require.Equal(t, task, slices.MinFunc(plan.Order[i:], func(a, b int) int { return cmp.Compare(sign*soonest(a), sign*soonest(b)) }), name)
				want, m := soonest(task), plan.Machine[task]
				machines[m].Free += batch.Tasks[task].Runtimes[m]
				require.Equal(t, want, machines[m].Free, name)
			}
		}
	})
}

func TestBadOptionsNameTheCause(t *testing.T) {
	for want, options := range map[string]sched.Options{
		`unknown scheduler "minmin": choose one of fcfs, `: {Name: "minmin"},
		`unknown construction "best-fit"`:                  {Construction: "best-fit"},
		`unknown improvement "taboo"`:                      {Improvement: "taboo"},
		"one is -1":                                        {Weights: sched.Weights{Energy: -1}},
		"one is NaN":                                       {Weights: sched.Weights{Makespan: math.NaN()}},
		"steps must not be negative":                       {Steps: -1},
	} {
		_, err := sched.New(options)
		require.ErrorContains(t, err, want)
	}
}
