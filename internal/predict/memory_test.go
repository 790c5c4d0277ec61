package predict

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
)

func TestAFewRunsSizeUnseenTasksTightly(t *testing.T) {
	for seed := range uint64(20) {
		random, p := seeded(seed), New(Options{})
		need := func(size float64) float64 { return (size + 8 + 0.3*random.NormFloat64()) * mib }
		for range 14 {
			size := 60 + 340*random.Float64()
			teach(t, p, succeeded(sized(size), need(size)))
		}
		teach(t, p, succeeded(sized(50), need(50)), succeeded(sized(410), need(410)))
		for size := 100.0; size < 380; size += 7 {
			requireSnug(t, specFor(t, p, sized(size)).MemoryBytes, need(size), 1.3)
		}
	}
}

func TestTheSpecTightensAsRunsComeIn(t *testing.T) {
	random, p := seeded(1), New(Options{})
	var models []cluster.Model
	var ratios []float64
	for i := range 25 {
		size := []float64{20, 5, 40, 10, 30}[i%5]
		prediction, need := answerTo(t, p, questionOf(sized(size))), noisy(random, (3+2.5*size)*mib, 0.005)
		models, ratios = append(models, prediction.Model), append(ratios, prediction.Specs["a"].MemoryBytes/need)
		require.Equal(t, i, prediction.Runs)
		require.Greater(t, ratios[i], 1.0)
		teach(t, p, succeeded(sized(size), need))
	}
	require.Equal(t, []cluster.Model{cluster.ModelStarter, cluster.ModelHistory, cluster.ModelHistory, cluster.ModelImage},
		[]cluster.Model{models[0], models[1], models[9], models[10]})
	require.Greater(t, ratios[0], 10.0)
	require.Less(t, ratios[5], 4.0)
	for _, ratio := range ratios[20:] {
		require.Less(t, ratio, 1.25)
	}
}

func TestShapesOfHistory(t *testing.T) {
	random := seeded(2)
	for name, shape := range map[string]struct {
		need             func(size float64, run int) float64
		failures, excess float64 // the most allowed, as shares
	}{
		"proportional":      {func(size float64, _ int) float64 { return noisy(random, gib+size*mib, 0.02) }, 0.02, 0.12},
		"useless parameter": {func(float64, int) float64 { return noisy(random, 2*gib, 0.1) }, 0.04, 0.35},
		"limit":             {func(size float64, _ int) float64 { return noisy(random, min(size, 500)*8*mib, 0.005) }, 0.03, 0.08},
		"drift":             {func(size float64, run int) float64 { return noisy(random, size*mib*(1+float64(run)/200), 0.02) }, 0.04, 0.25},
		"step up":           {func(size float64, run int) float64 { return noisy(random, size*mib*float64(1+run/100), 0.02) }, 0.04, 0.35},
		"heavy tail":        {func(float64, int) float64 { return gib / math.Pow(random.Float64(), 0.15) }, 0.06, 0.8},
	} {
		t.Run(name, func(t *testing.T) {
			random = seeded(2)
			const runs = 200
			p, failures, given, used := New(Options{}), 0.0, 0.0, 0.0
			for run := range runs {
				size := 100 + 900*random.Float64()
				memory, need := specFor(t, p, sized(size)).MemoryBytes, shape.need(size, run)
				if run >= MinRuns {
					given, used = given+memory, used+need
					if memory < need {
						failures++
					}
				}
				teach(t, p, succeeded(sized(size), need))
			}
			require.LessOrEqual(t, failures/runs, shape.failures)
			require.LessOrEqual(t, given/used-1, shape.excess)
		})
	}
}

func TestSizesFollowAnImageThatShrinks(t *testing.T) {
	random := seeded(3)
	p := trained(t, manyRuns(200, func() cluster.Run { return succeeded(sized(1), noisy(random, 8*gib, 0.01)) })...)
	for range 100 {
		teach(t, p, succeeded(sized(1), noisy(random, 2*gib, 0.01)))
	}
	sizes := answerTo(t, p, questionOf(sized(1)))
	requireSnug(t, sizes.Specs["a"].MemoryBytes, 2*gib, 1.5)
	require.Greater(t, sizes.RetryMemoryBytes[len(sizes.RetryMemoryBytes)-1], 8.0*gib)
}

func TestInputsFarBeyondThoseSeen(t *testing.T) {
	for name, need := range map[string]func(size float64) float64{
		"constant":  func(float64) float64 { return gib },
		"linear":    func(size float64) float64 { return (200 + size) * mib },
		"quadratic": func(size float64) float64 { return size * size * 8e3 },
	} {
		t.Run(name, func(t *testing.T) {
			random := seeded(4)
			p := trained(t, manyRuns(40, func() cluster.Run {
				size := 100 + 900*random.Float64()
				return succeeded(sized(size), noisy(random, need(size), 0.005))
			})...)
			requireSnug(t, specFor(t, p, sized(8000)).MemoryBytes, need(8000), 2.5)
			require.GreaterOrEqual(t, specFor(t, p, sized(1)).MemoryBytes, need(1))
		})
	}
}

func TestTextAndMissingParameters(t *testing.T) {
	random, count := seeded(5), 0
	withMode := func(mode string) cluster.Workload {
		workload := sized(100 + random.Float64())
		if mode != "" {
			workload.Params["mode"] = cluster.Param{Text: mode}
		}
		return workload
	}
	needs := map[string]float64{"fast": gib, "exact": 4 * gib, "": 2 * gib}
	p := trained(t, manyRuns(90, func() cluster.Run {
		count++
		mode := []string{"fast", "exact", ""}[count%3]
		return succeeded(withMode(mode), noisy(random, needs[mode], 0.01))
	})...)
	for mode, need := range needs {
		requireSnug(t, specFor(t, p, withMode(mode)).MemoryBytes, need, 1.15)
	}
	requireSnug(t, specFor(t, p, withMode("new")).MemoryBytes, 4*gib, 1.5)
}

func TestANameInEveryRunIsNoSurprise(t *testing.T) {
	random := seeded(6)
	named := func(size float64) cluster.Workload {
		workload := sized(size)
		workload.Params["sample"] = cluster.Param{Text: fmt.Sprint("s", random.Uint64())}
		return workload
	}
	p := trained(t, manyRuns(60, func() cluster.Run {
		size := 100 + 900*random.Float64()
		return succeeded(named(size), noisy(random, size*mib, 0.01))
	})...)
	requireSnug(t, specFor(t, p, named(300)).MemoryBytes, 300*mib, 1.2)
}

func TestRunsThatStoppedEarlyTeachNothing(t *testing.T) {
	p := trained(t, measuredRuns(7, 30)...)
	before := answerTo(t, p, questionOf(sized(500)))
	for _, outcome := range []cluster.Outcome{cluster.OutcomeFailed, cluster.OutcomeCancelled, cluster.OutcomeLost} {
		run := measured(seeded(1), 1)
		run.Workload, run.Outcome = sized(500), outcome
		teach(t, p, manyRuns(20, func() cluster.Run { return run })...)
	}
	require.Equal(t, before, answerTo(t, p, questionOf(sized(500))))
}

func TestWhatWasGivenTeachesNothing(t *testing.T) {
	plain, given := measuredRuns(8, 30), measuredRuns(8, 30)
	for i := range given {
		given[i].RequestedMemoryBytes = cluster.Known(64 * gib)
	}
	require.Equal(t, specFor(t, trained(t, plain...), sized(500)), specFor(t, trained(t, given...), sized(500)))
}

func TestAKillIsALowerBound(t *testing.T) {
	p := trained(t, measuredRuns(9, 100)...)
	first := specFor(t, p, sized(500)).MemoryBytes

	teach(t, p, manyRuns(3, func() cluster.Run { return killed(sized(500), 50*mib) })...)
	require.InEpsilon(t, first, specFor(t, p, sized(500)).MemoryBytes, 0.05, "a kill far below the need says nothing")

	teach(t, p, killed(sized(500), first))
	require.Greater(t, specFor(t, p, sized(500)).MemoryBytes, 1.4*first)

	teach(t, p, succeeded(sized(500), 1.01*first))
	requireSnug(t, specFor(t, p, sized(500)).MemoryBytes, 1.01*first, 1.15)
}

func TestKillsAloneNeverLowerASize(t *testing.T) {
	for _, count := range []int{1, 2 * MinRuns} {
		small := trained(t, manyRuns(count, func() cluster.Run { return killed(sized(1), 10*mib) })...)
		require.GreaterOrEqual(t, specFor(t, small, sized(1)).MemoryBytes, float64(leastGeneralMemory))
		large := trained(t, manyRuns(count, func() cluster.Run { return killed(sized(1), 10*gib) })...)
		require.Greater(t, specFor(t, large, sized(2)).MemoryBytes, 14.0*gib)
	}
}

func TestATaskThatCannotBeRerunGetsMore(t *testing.T) {
	for _, runs := range []int{3, 100} {
		p, question := trained(t, measuredRuns(10, runs)...), questionOf(sized(500))
		usual := answerTo(t, p, question).Specs["a"]
		question.Repeatable = false
		safe := answerTo(t, p, question).Specs["a"]
		require.Greater(t, safe.MemoryBytes, 1.15*usual.MemoryBytes)
		require.Greater(t, safe.DiskBytes, 1.15*usual.DiskBytes)
		require.Greater(t, safe.CPU, usual.CPU)
		require.Greater(t, safe.RuntimeBound, usual.RuntimeBound)
		require.Equal(t, usual.Runtime, safe.Runtime)
	}
}

func TestASteadyRiseIsCarriedOnAndAStepIsNot(t *testing.T) {
	history := func(need func(run float64) float64) *Predictor {
		random, run := seeded(11), 0.0
		return trained(t, manyRuns(150, func() cluster.Run { run++; return succeeded(sized(1), noisy(random, need(run), 0.01)) })...)
	}
	rising := func(run float64) float64 { return gib * (1 + run/200) }
	requireSnug(t, specFor(t, history(rising), sized(1)).MemoryBytes, rising(180), 1.2)
	stepped := func(run float64) float64 { return gib * (1 + math.Floor(run/100)) }
	requireSnug(t, specFor(t, history(stepped), sized(1)).MemoryBytes, stepped(180), 1.25)
}
