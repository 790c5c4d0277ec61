package backtest

import (
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/predict"
)

const gib = 1 << 30

// history holds hour-long runs of two images in turn, which need up to 2 GiB and asked for 4.
func history(count int) []cluster.Run {
	random, runs := rand.New(rand.NewPCG(1, 0)), make([]cluster.Run, count)
	for i := range runs {
		size := random.Float64()
		runs[i] = cluster.Run{
			Workload: cluster.Workload{Category: cluster.BigData, Image: []string{"sort", "join"}[i%2], Params: cluster.Params{"size": {Number: size}}},
			Outcome:  cluster.OutcomeSucceeded, RequestedMemoryBytes: cluster.Known(4 * gib),
			Used: cluster.Usage{
				RuntimeSeconds: cluster.Known(3600), CPUSeconds: cluster.Known(1800), PeakMemoryBytes: cluster.Known((1 + size) * gib),
				DiskWriteBytes: cluster.Known(size * gib), NetworkBytes: cluster.Known(size * gib),
			},
		}
	}
	return runs
}

func replayed(t *testing.T, runs []cluster.Run, options Options) *Result {
	t.Helper()
	result, err := Replay(t.Context(), runs, options)
	require.NoError(t, err)
	return result
}

func TestAReplayGivesWhatTheAgentWould(t *testing.T) {
	runs, agent := history(50), predict.New(predict.Options{})
	for i, got := range replayed(t, runs, Options{Batch: 1}).Runs {
		want, err := agent.Predict(cluster.Question{Workload: runs[i].Workload, Repeatable: true, HostTypes: []cluster.HostType{{}}})
		require.NoError(t, err)
		require.Equal(t, Prediction{want.Model, append([]float64{want.Specs[""].MemoryBytes}, want.RetryMemoryBytes...), want.Specs[""].Runtime}, got)
		agent.Observe(runs[i])
		_, err = agent.Refit(t.Context(), agent.Due())
		require.NoError(t, err)
	}
}

func TestOutcomesAreRevealedInBatches(t *testing.T) {
	const batch = 8
	runs := history(2 * (predict.MinRuns + 2*batch))
	altered := slices.Clone(runs)
	for i := 2 * predict.MinRuns; i < len(runs); i++ {
		altered[i].Used.PeakMemoryBytes = cluster.Known(9 * gib)
	}
	before, after := replayed(t, runs, Options{Batch: batch}).Runs, replayed(t, altered, Options{Batch: batch}).Runs
	revealedAt := 2 * (predict.MinRuns + batch)
	require.Equal(t, before[:revealedAt], after[:revealedAt])
	require.NotEqual(t, before[revealedAt], after[revealedAt])
}

func TestBatchZeroGoesByTheHistoryAlone(t *testing.T) {
	runs := history(60)
	result := replayed(t, []cluster.Run{runs[40], runs[42], runs[40]}, Options{History: runs[:40]})
	require.Equal(t, cluster.ModelImage, result.Runs[0].Model)
	require.Equal(t, result.Runs[0], result.Runs[2])
	require.Equal(t, 3, result.Total.Snug.Scored)
}

func TestSummaries(t *testing.T) {
	runs := history(80)
	runs[79].Outcome = cluster.OutcomeFailed
	result, requested := replayed(t, runs, Options{Batch: 1}), 0.0
	for _, run := range runs[20:79] {
		requested += 4*gib - run.Used.PeakMemoryBytes.Or(0)
	}
	require.Equal(t, []int{30, 29}, []int{result.Images[0].Snug.Scored, result.Images[1].Snug.Scored})
	require.Equal(t, 80, result.Total.Runs)
	require.InEpsilon(t, requested, result.Total.Requested.ByteHours, 1e-9)
	require.Less(t, result.Total.Largest.ByteHours, requested/2)
	require.Less(t, result.Total.Snug.ByteHours, result.Total.Largest.ByteHours/3)
	require.Less(t, result.Total.RuntimeError.Or(1), 0.001)
}

func TestAKillCountsAgainstEverySizeWithinItsLimit(t *testing.T) {
	runs := history(2*predict.MinRuns + 2)
	for i, limit := range []float64{4 * gib, gib / 2} {
		run := &runs[2*predict.MinRuns+i]
		run.Outcome, run.RequestedMemoryBytes, run.Used.PeakMemoryBytes = cluster.OutcomeOutOfMemory, cluster.Known(limit), cluster.Maybe{}
	}
	result := replayed(t, runs, Options{Batch: 1})
	require.Equal(t, Waste{Scored: 2, Failures: 2, ByteHours: 4.5 * gib}, result.Total.Requested)
	require.Equal(t, Waste{Scored: 2, Failures: 1, ByteHours: result.Runs[2*predict.MinRuns].MemoryBytes[0]}, result.Total.Snug)
}

func TestARunThatIsListedTwiceCountsOnce(t *testing.T) {
	runs := history(40)
	for i := range runs {
		runs[i].ID = strconv.Itoa(i)
	}
	once := replayed(t, runs, Options{Batch: 1})
	require.Equal(t, once.Total, replayed(t, slices.Concat(runs[:30], runs), Options{Batch: 1}).Total)
	require.Equal(t, 10, replayed(t, runs, Options{Batch: 1, History: runs[:30]}).Total.Snug.Scored)
}

func TestAFailedAttemptWastesAllOfItsSize(t *testing.T) {
	var waste Waste
	waste.add([]float64{gib, 2 * gib}, 3*gib, 2)
	require.Equal(t, Waste{Scored: 1, Failures: 1, ByteHours: (1 + 2 + 4 - 3) * gib * 2}, waste)
}

func TestReplayErrors(t *testing.T) {
	runs := history(4)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := Replay(ctx, runs, Options{Batch: 1})
	require.ErrorIs(t, err, context.Canceled)

	runs[2].Category = cluster.Web
	_, err = Replay(t.Context(), runs, Options{Batch: 1})
	require.ErrorContains(t, err, `run 3: category: image "sort" is in category big-data`)
}
