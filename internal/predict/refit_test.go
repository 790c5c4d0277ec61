package predict

import (
	"context"
	"errors"
	"maps"
	goruntime "runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
)

func refit(t *testing.T, p *Predictor) (replaced bool) {
	t.Helper()
	trainings, err := p.Refit(t.Context(), []cluster.Scope{solver})
	require.NoError(t, err)
	return trainings[0].Replaced
}

func TestRefitsAreDueAsTheHistoryGrowsByATenth(t *testing.T) {
	p := New(Options{})
	var dueAt []int
	for i, run := range measuredRuns(1, 30) {
		p.Observe(run)
		if due := p.Due(); len(due) > 0 {
			dueAt = append(dueAt, i+1)
			require.Contains(t, due, solver)
		}
		teach(t, p)
	}
	require.Equal(t, []int{10, 11, 13, 15, 17, 19, 21, 24, 27, 30}, dueAt)
	require.Equal(t, []cluster.Scope{{Category: cluster.Scientific}, solver}, p.Trainable())
}

func TestAWorseModelIsNotPutToUse(t *testing.T) {
	random := seeded(2)
	growing := func(bytesEach float64) func() cluster.Run {
		return func() cluster.Run {
			size := 100 + 900*random.Float64()
			return succeeded(sized(size), noisy(random, size*bytesEach, 0.01))
		}
	}
	p := trained(t, manyRuns(50, growing(mib))...)
	require.False(t, refit(t, p), "the same runs give the same model")

	// A spell of odd runs outnumbers the rest, the operator takes its model back, and things are as they were.
	teach(t, p, manyRuns(150, growing(3*mib))...)
	require.NoError(t, p.Rollback(solver))
	for _, run := range manyRuns(judgedRuns, growing(mib)) {
		p.Observe(run)
	}
	require.False(t, refit(t, p))
	require.NotContains(t, p.Due(), solver)

	for _, run := range manyRuns(judgedRuns, growing(3*mib)) {
		p.Observe(run)
	}
	require.True(t, refit(t, p))
}

func TestRollback(t *testing.T) {
	now := time.Unix(1000, 0)
	p := New(Options{Now: func() time.Time { return now }})
	runs := measuredRuns(3, 100)
	teach(t, p, runs[:10]...)
	require.ErrorContains(t, p.Rollback(solver), "no earlier model")
	for _, run := range runs[10:] {
		p.Observe(run)
	}
	old := specFor(t, p, sized(400))
	now = now.Add(time.Hour)
	require.True(t, refit(t, p))
	require.NotEqual(t, old, specFor(t, p, sized(400)))

	require.NoError(t, p.Rollback(solver))
	require.Equal(t, old, specFor(t, p, sized(400)))
	detail, err := p.Detail(solver)
	require.NoError(t, err)
	require.Equal(t, time.Unix(1000, 0), detail.TrainedAt)
}

func TestACancelledRefitChangesNothing(t *testing.T) {
	p := New(Options{})
	for _, run := range measuredRuns(4, 20) {
		p.Observe(run)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := p.Refit(ctx, p.Due())
	require.ErrorIs(t, err, context.Canceled)
	require.Contains(t, p.Due(), solver)
}

func TestAnswersDoNotDependOnTheNumberOfCores(t *testing.T) {
	defer goruntime.GOMAXPROCS(goruntime.GOMAXPROCS(1))
	one := specFor(t, trained(t, measuredRuns(5, 200)...), sized(400))
	goruntime.GOMAXPROCS(8)
	require.Equal(t, one, specFor(t, trained(t, measuredRuns(5, 200)...), sized(400)))
}

func TestDetail(t *testing.T) {
	runs := measuredRuns(6, 150)
	runs[149].Used.PeakMemoryBytes = cluster.Known(10 * gib)
	p := trained(t, runs...)
	detail, err := p.Detail(solver)
	require.NoError(t, err)
	require.Equal(t, cluster.ModelImage, detail.Model)
	require.Equal(t, 150, detail.Runs)
	require.Len(t, detail.Trials, trialRuns)
	require.Len(t, detail.Periods, trialRuns/periodRuns)
	require.InDelta(t, 0.07, detail.MemoryError.Or(1), 0.04)
	require.InDelta(t, 0.015, detail.RuntimeError.Or(1), 0.01)
	require.InDelta(t, 0.02, detail.FailureRate.Or(1), 0.011)
	require.Less(t, detail.Trials[trialRuns-1].PredictedMemoryBytes, 2.0*gib, "a run is no part of its own prediction")
	require.Contains(t, p.Models(), detail.ModelStatus)
}

func saveInto(t testing.TB, p *Predictor, stored map[string][]byte) {
	t.Helper()
	require.NoError(t, p.Save(func(values map[string][]byte) error { maps.Copy(stored, values); return nil }))
}

func TestARestoredPredictorAnswersAlike(t *testing.T) {
	runs, p, stored := measuredRuns(7, 55), New(Options{}), map[string][]byte{}
	for i := range runs {
		runs[i].HostType = []string{"a", "b"}[i%2]
		teach(t, p, runs[i])
		specFor(t, p, sized(400))
		saveInto(t, p, stored)
	}
	require.NoError(t, p.Admit(cluster.Workload{Category: cluster.Web, Image: "nginx"}))
	saveInto(t, p, stored)

	restored := New(Options{Seed: 99}) // would train other nets
	for _, run := range runs {
		restored.Observe(run)
	}
	for _, value := range stored {
		require.NoError(t, restored.Restore(value))
	}
	require.Empty(t, restored.Due())
	require.Equal(t, specFor(t, p, sized(400)), specFor(t, restored, sized(400)))
	require.Equal(t, p.Models(), restored.Models())
	require.Error(t, restored.Admit(cluster.Workload{Category: cluster.Cache, Image: "nginx"}))
}

func TestAFailedSaveIsRepeated(t *testing.T) {
	p, full := trained(t, measuredRuns(8, 10)...), errors.New("disk full")
	require.ErrorIs(t, p.Save(func(map[string][]byte) error { return full }), full)
	stored := map[string][]byte{}
	saveInto(t, p, stored)
	require.Contains(t, stored, "scientific/solver")
	require.NoError(t, p.Save(func(map[string][]byte) error { return full }), "nothing is left to save")
}

func TestRestoreRefusesWhatItCannotRead(t *testing.T) {
	stored := map[string][]byte{}
	saveInto(t, trained(t, measuredRuns(9, 10)...), stored)
	restoreWith := func(old, replacement string) error {
		return New(Options{}).Restore([]byte(strings.Replace(string(stored["scientific/solver"]), old, replacement, 1)))
	}
	require.ErrorIs(t, restoreWith(`"version":1`, `"version":2`), ErrNewerFormat)
	require.ErrorContains(t, restoreWith(`"weights":[`, `"weights":[1,`), "damaged")
	require.ErrorContains(t, restoreWith(`{`, `[`), "damaged")
}

func FuzzRestore(f *testing.F) {
	runs, stored := measuredRuns(10, 10), map[string][]byte{}
	saveInto(f, trained(f, runs...), stored)
	f.Add(stored["scientific/solver"])
	f.Fuzz(func(t *testing.T, data []byte) {
		p := New(Options{})
		if p.Restore(data) != nil {
			return
		}
		for _, run := range runs {
			p.Observe(run)
		}
		if prediction, err := p.Predict(questionOf(sized(400))); err == nil {
			require.Contains(t, prediction.Specs, "a")
		}
	})
}
