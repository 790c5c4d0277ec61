package predict

import (
	"fmt"
	"math"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/snugvm/snug/internal/cluster"
)

func TestEveryQuantityIsPredicted(t *testing.T) {
	spec := specFor(t, trained(t, measuredRuns(1, 100)...), sized(400))
	requireSnug(t, spec.MemoryBytes, 500*mib, 1.15)
	requireSnug(t, spec.DiskBytes, 800*mib, 1.4)
	requireSnug(t, spec.NetworkBytesPerSecond, 5e6, 1.1)
	requireSnug(t, float64(spec.RuntimeBound), 400, 1.25)
	require.InEpsilon(t, 400, float64(spec.Runtime), 0.02)
	require.InDelta(t, 1, spec.CPU, 1e-9)
}

func TestNothingKnownIsAnsweredGenerously(t *testing.T) {
	prediction := answerTo(t, New(Options{}), questionOf(sized(1)))
	require.Equal(t, cluster.ModelStarter, prediction.Model)
	require.GreaterOrEqual(t, prediction.Specs["a"].MemoryBytes, 1.0*gib)
	require.GreaterOrEqual(t, prediction.Specs["a"].CPU, 1.0)
	require.Zero(t, prediction.Specs["a"].Runtime)
}

func TestANewImageIsSizedByItsCategory(t *testing.T) {
	workload := func(image string, input float64) cluster.Workload {
		return cluster.Workload{Category: cluster.BigData, Image: image, Params: cluster.Params{"input_bytes": {Number: input}}}
	}
	random := seeded(2)
	runsOf := func(image string, count int) []cluster.Run {
		return manyRuns(count, func() cluster.Run {
			input := gib * math.Exp(4*random.Float64())
			return succeeded(workload(image, input), noisy(random, input, 0.05))
		})
	}
	p := New(Options{Starter: runsOf("shipped", 30)})
	prediction := answerTo(t, p, questionOf(workload("new", 4*gib)))
	require.Equal(t, cluster.ModelStarter, prediction.Model)
	require.Equal(t, 30, prediction.Runs)
	requireSnug(t, prediction.Specs["a"].MemoryBytes, 8*gib, 2)
	require.Greater(t, specFor(t, p, cluster.Workload{Category: cluster.BigData, Image: "bare"}).MemoryBytes, 8.0*gib)

	for _, run := range slices.Concat(runsOf("one", 5), runsOf("two", 5)) {
		p.Observe(run)
	}
	require.Equal(t, cluster.ModelCategory, answerTo(t, p, questionOf(workload("new", 4*gib))).Model)
	require.Equal(t, cluster.ModelHistory, answerTo(t, p, questionOf(workload("one", 4*gib))).Model)
}

func TestHostTypesThatAnImageHasNotRunOn(t *testing.T) {
	p, question := trained(t, measuredRuns(3, 40)...), questionOf(sized(400))
	question.HostTypes = []cluster.HostType{{Name: "a", Speed: 100}, {Name: "b", Speed: 200}}
	specs := answerTo(t, p, question).Specs
	require.InEpsilon(t, 400, float64(specs["a"].Runtime), 0.03)
	require.InEpsilon(t, 200, float64(specs["b"].Runtime), 0.03, "the benchmark is all there is to go by")
	require.Equal(t, specs["a"].Demand(), specs["b"].Demand())

	// Other programs show that b is only a quarter faster.
	random := seeded(4)
	for i := range 6 * 30 {
		run := measured(random, 100+900*random.Float64())
		run.Image = fmt.Sprint("other", i/30)
		if i%2 == 0 {
			run.HostType = "b"
			run.Used.RuntimeSeconds = cluster.Known(run.Used.RuntimeSeconds.Or(0) / 1.25)
			run.Used.CPUSeconds = run.Used.RuntimeSeconds
		}
		p.Observe(run)
	}
	teach(t, p)
	specs = answerTo(t, p, question).Specs
	require.InEpsilon(t, 400, float64(specs["a"].Runtime), 0.03)
	require.InEpsilon(t, 320, float64(specs["b"].Runtime), 0.05)
	require.InEpsilon(t, 1.25, p.Speeds()["b"]/p.Speeds()["a"], 0.05)
}

func TestAServiceNeedsMoreCoresOnASlowerHost(t *testing.T) {
	runs := measuredRuns(5, 30)
	for i := range runs {
		runs[i].Outcome = cluster.OutcomeExpired
	}
	question := questionOf(sized(400))
	question.HostTypes = []cluster.HostType{{Name: "a", Speed: 100}, {Name: "old", Speed: 50}}
	p := New(Options{Starter: measuredRuns(6, 30)})
	teach(t, p, runs...)
	specs := answerTo(t, p, question).Specs
	require.InDelta(t, 1, specs["a"].CPU, 0.06)
	require.InDelta(t, 2, specs["old"].CPU, 0.11)
	requireSnug(t, specs["a"].MemoryBytes, 500*mib, 1.2)
	require.Zero(t, specs["a"].Runtime, "a lease says nothing of run time")
}

func TestAStarvedTaskWorksItsWayBackToAWholeCore(t *testing.T) {
	random, p, given := seeded(10), New(Options{}), 0.2
	for range 120 {
		run := measured(random, 100)
		run.Used.RuntimeSeconds = cluster.Known(run.Used.CPUSeconds.Or(0) / min(given, 1))
		teach(t, p, run)
		given = specFor(t, p, run.Workload).CPU
	}
	require.InDelta(t, 1, given, 0.06)
}

func TestTimeSpentWaitingForACPUIsNotModesty(t *testing.T) {
	runs := measuredRuns(10, 12)
	for i := range runs {
		used := &runs[i].Used
		used.RuntimeSeconds, used.CPUWaitSeconds = cluster.Known(5*used.CPUSeconds.Or(0)), cluster.Known(4*used.CPUSeconds.Or(0))
	}
	require.InDelta(t, 1, specFor(t, trained(t, runs...), sized(400)).CPU, 0.06)
}

func TestFlavours(t *testing.T) {
	flavours := sortFlavours([]Flavour{{"large", 4, 8 * gib}, {"small", 1, gib}, {"busy", 8, 4 * gib}, {"medium", 2, 4 * gib}})
	for _, c := range []struct{ cores, bytes, wantCores, wantBytes float64 }{
		{0.5, mib, 1, gib}, {1, 2 * gib, 2, 4 * gib}, {3, mib, 8, 4 * gib}, {16, 5 * gib, 4, 8 * gib}, {2, 9 * gib, 2, 9 * gib},
	} {
		cores, bytes := roundUp(flavours, c.cores, c.bytes)
		require.Equal(t, []float64{c.wantCores, c.wantBytes}, []float64{cores, bytes})
	}
	p := New(Options{Flavours: flavours})
	teach(t, p, measuredRuns(7, 30)...)
	prediction := answerTo(t, p, questionOf(sized(400)))
	require.InDelta(t, gib, prediction.Specs["a"].MemoryBytes, 0)
	require.InDelta(t, 4*gib, prediction.RetryMemoryBytes[0], 0)
}

func TestAdmit(t *testing.T) {
	with := func(image string, category cluster.Category, names ...string) cluster.Workload {
		workload := cluster.Workload{Category: category, Image: image, Params: cluster.Params{}}
		for _, name := range names {
			workload.Params[name] = cluster.Param{Number: 1}
		}
		return workload
	}
	p := New(Options{})
	require.NoError(t, p.Admit(with("sort", cluster.BigData, "input_bytes")))
	require.ErrorContains(t, p.Admit(with("sort", cluster.Web)), `image "sort" is in category big-data`)
	require.ErrorContains(t, p.Admit(with("sort", cluster.BigData, "input_byte")), `did you mean "input_bytes"?`)
	require.NoError(t, p.Admit(with("sort", cluster.BigData, "input_bytes", "input_bytes2", "locale")))
	_, err := p.Predict(questionOf(with("sort", cluster.Web)))
	require.ErrorContains(t, err, "cannot also be in web")

	require.Error(t, p.Admit(with("redis", cluster.Cache), with("redis", cluster.Web)))
	require.NoError(t, p.Admit(with("redis", cluster.Web)), "a refusal leaves nothing behind")

	scope, err := p.Find("redis")
	require.NoError(t, err)
	require.Equal(t, cluster.Scope{Category: cluster.Web, Image: "redis"}, scope)
	_, err = p.Find("redys")
	require.ErrorContains(t, err, `did you mean "redis"?`)
}

func TestConcurrentUse(t *testing.T) {
	p, runs := New(Options{}), measuredRuns(8, 60)
	var group sync.WaitGroup
	errs := make(chan error, 4*len(runs))
	for _, step := range []func(cluster.Run) error{
		func(run cluster.Run) error { p.Observe(run); _, err := p.Refit(t.Context(), p.Due()); return err },
		func(run cluster.Run) error { _, err := p.Predict(questionOf(run.Workload)); return err },
		func(run cluster.Run) error { p.Models(); return p.Admit(run.Workload) },
		func(cluster.Run) error { return p.Save(func(map[string][]byte) error { return nil }) },
	} {
		group.Go(func() {
			for _, run := range runs {
				errs <- step(run)
			}
		})
	}
	group.Wait()
	close(errs)
	for err := range errs {
		require.NoError(t, err)
	}
	requireSnug(t, specFor(t, p, sized(400)).MemoryBytes, 500*mib, 1.2)
}

func TestAHistoryIsBounded(t *testing.T) {
	p, run := New(Options{}), measuredRuns(9, 1)[0]
	for range 3 * keptRuns {
		p.Observe(run)
	}
	require.Len(t, p.images["solver"].records, keptRuns)
	require.Equal(t, 3*keptRuns, answerTo(t, p, questionOf(run.Workload)).Runs)
}

func anyWorkload(t *rapid.T) cluster.Workload {
	workload := sized(0)
	workload.Params = rapid.MapOfN(rapid.SampledFrom([]string{"size", "input_bytes", "workers"}), rapid.SampledFrom([]cluster.Param{
		{}, {Number: 1}, {Number: 1.0001}, {Number: 7}, {Number: 1e-300}, {Number: 1e300}, {Number: -1}, {Text: "x"}, {Text: "y"},
	}), 0, 3).Draw(t, "params")
	return workload
}

func anyRun(t *rapid.T) cluster.Run {
	amount := func() cluster.Maybe {
		return cluster.Known(rapid.SampledFrom([]float64{1e9, 1.1e9, 5, 0, 1e-9, 1e300, -1, math.NaN()}).Draw(t, "amount"))
	}
	return cluster.Run{
		Workload: anyWorkload(t), HostType: rapid.SampledFrom([]string{"a", "b", ""}).Draw(t, "host type"), RequestedMemoryBytes: amount(),
		Outcome: rapid.SampledFrom([]cluster.Outcome{cluster.OutcomeSucceeded, cluster.OutcomeOutOfMemory, cluster.OutcomeExpired}).Draw(t, "outcome"),
		Used: cluster.Usage{
			RuntimeSeconds: amount(), CPUSeconds: amount(), PeakCPU: amount(), PeakMemoryBytes: amount(), DiskWriteBytes: amount(), NetworkBytes: amount(),
		},
	}
}

func TestAnyHistoryGivesAUsableSpec(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		p := New(Options{})
		count := rapid.IntRange(0, 30).Draw(r, "runs")
		for _, run := range rapid.SliceOfN(rapid.Custom(anyRun), count, count).Draw(r, "history") {
			p.Observe(run)
		}
		question := questionOf(anyWorkload(r))
		question.Image, question.Repeatable = rapid.SampledFrom([]string{"solver", "new"}).Draw(r, "image"), rapid.Bool().Draw(r, "repeatable")
		prediction, err := p.Predict(question)
		require.NoError(r, err)
		spec := prediction.Specs["a"]
		for dimension, amount := range spec.Demand() {
			require.True(r, amount > 0 && amount < math.Inf(1), "%s is %v", dimension, amount)
		}
		require.True(r, spec.Runtime >= 0 && spec.Runtime <= spec.RuntimeBound && float64(spec.RuntimeBound) < math.Inf(1), "%v", spec)
		below := spec.MemoryBytes
		for _, retry := range prediction.RetryMemoryBytes {
			require.True(r, retry > below && retry < math.Inf(1), "%v", prediction)
			below = retry
		}
		require.Len(r, prediction.RetryMemoryBytes, attempts-1)
		require.NotEmpty(r, p.Models())
		require.NoError(r, p.Save(func(map[string][]byte) error { return nil }))
	})
}
