package predict

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
)

func safeSpecFor(t *testing.T, p *Predictor, workload cluster.Workload) cluster.Spec {
	t.Helper()
	question := questionOf(workload)
	question.Repeatable = false
	return answerTo(t, p, question).Specs["a"]
}

func lastRetryFor(t *testing.T, p *Predictor, workload cluster.Workload) float64 {
	t.Helper()
	return slices.Max(answerTo(t, p, questionOf(workload)).RetryMemoryBytes)
}

// cache is a service that keeps all of its items in memory and on disk.
func cache(items, itemBytes float64) cluster.Run {
	run := succeeded(sized(items), items*itemBytes)
	run.Params["item_bytes"], run.Used.DiskWriteBytes = cluster.Param{Number: itemBytes}, run.Used.PeakMemoryBytes
	return run
}

func TestAParameterThatNeverVariedMayMatter(t *testing.T) {
	p, larger := trained(t, slices.Repeat([]cluster.Run{cache(1024, mib)}, 20)...), cache(10*1024, mib).Workload
	requireSnug(t, specFor(t, p, larger).MemoryBytes, 5*gib, 2.5)
	require.Greater(t, lastRetryFor(t, p, larger), 10.0*gib)
	safe := safeSpecFor(t, p, larger)
	requireSnug(t, safe.MemoryBytes, 10*gib, 1.5)
	requireSnug(t, safe.DiskBytes, 10*gib, 2.5)
}

func TestParametersThatWereNeverLargeTogether(t *testing.T) {
	p := trained(t, slices.Repeat([]cluster.Run{cache(1024, mib), cache(8*1024, mib/8)}, 10)...)
	both := cache(8*1024, mib).Workload
	requireSnug(t, lastRetryFor(t, p, both), 8*gib, 1.5)
	requireSnug(t, safeSpecFor(t, p, both).MemoryBytes, 8*gib, 1.5)
	requireSnug(t, safeSpecFor(t, p, cache(1024, mib).Workload).MemoryBytes, gib, 1.3)
}

func TestRealWorkAfterToyInputsFitsTheLastRetry(t *testing.T) {
	for _, count := range []int{3, 20} {
		random := seeded(1)
		p := trained(t, manyRuns(count, func() cluster.Run { return cache(10+10*random.Float64(), mib) })...)
		requireSnug(t, lastRetryFor(t, p, cache(60*1024, mib).Workload), 60*gib, 3)
	}
}

func TestARarePeakIsNotForgotten(t *testing.T) {
	random := seeded(2)
	runs := manyRuns(500, func() cluster.Run { return succeeded(sized(1), noisy(random, gib, 0.01)) })
	runs[20] = succeeded(sized(1), 6*gib)
	p := trained(t, runs...)
	requireSnug(t, safeSpecFor(t, p, sized(1)).MemoryBytes, 6*gib, 1.5)
	requireSnug(t, lastRetryFor(t, p, sized(1)), 6*gib, 4)
}

func TestALeakingImageDoesNotInflateItsCategory(t *testing.T) {
	p, fresh := New(Options{Starter: measuredRuns(3, 30)}), cluster.Workload{Category: cluster.Scientific, Image: "new"}
	before := specFor(t, p, fresh)
	teach(t, p, slices.Repeat([]cluster.Run{killed(sized(1), 256*gib)}, 12)...)
	require.Equal(t, before, specFor(t, p, fresh))
}

func TestAnUnknownGuestGetsMoreThanAnUnknownTask(t *testing.T) {
	tiny := slices.Repeat([]cluster.Run{succeeded(sized(1), mib)}, 20)
	for _, p := range []*Predictor{New(Options{}), trained(t, tiny...)} {
		fresh := cluster.Workload{Category: cluster.Scientific, Image: "new"}
		requireSnug(t, specFor(t, p, fresh).MemoryBytes, gib, 1.01)
		requireSnug(t, safeSpecFor(t, p, fresh).MemoryBytes, 1.5*gib, 1.01)
	}
}
