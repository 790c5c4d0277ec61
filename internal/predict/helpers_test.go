package predict

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
)

const (
	mib = 1 << 20
	gib = 1 << 30
)

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

func noisy(random *rand.Rand, amount, deviation float64) float64 {
	return amount * math.Exp(deviation*random.NormFloat64())
}

func sized(size float64) cluster.Workload {
	return cluster.Workload{Category: cluster.Scientific, Image: "solver", Params: cluster.Params{"size": {Number: size}}}
}

var solver = cluster.Scope{Category: cluster.Scientific, Image: "solver"}

func succeeded(workload cluster.Workload, peak float64) cluster.Run {
	return cluster.Run{Workload: workload, HostType: "a", Outcome: cluster.OutcomeSucceeded, Used: cluster.Usage{PeakMemoryBytes: cluster.Known(peak)}}
}

func killed(workload cluster.Workload, limit float64) cluster.Run {
	run := succeeded(workload, limit)
	run.Outcome, run.RequestedMemoryBytes = cluster.OutcomeOutOfMemory, cluster.Known(limit)
	return run
}

// measured is a run of one busy thread for which every quantity is known, and grows with its size.
func measured(random *rand.Rand, size float64) cluster.Run {
	run, seconds := succeeded(sized(size), noisy(random, (100+size)*mib, 0.02)), noisy(random, size, 0.02)
	run.Used.RuntimeSeconds, run.Used.CPUSeconds = cluster.Known(seconds), cluster.Known(noisy(random, seconds, 0.005))
	run.Used.DiskWriteBytes = cluster.Known(noisy(random, 2*size*mib, 0.02))
	run.Used.NetworkBytes = cluster.Known(noisy(random, 5e6*seconds, 0.02))
	return run
}

// teach observes runs, and refits when the agent would.
func teach(t testing.TB, p *Predictor, runs ...cluster.Run) {
	t.Helper()
	for _, run := range runs {
		p.Observe(run)
	}
	_, err := p.Refit(t.Context(), p.Due())
	require.NoError(t, err)
}

func manyRuns(count int, run func() cluster.Run) []cluster.Run {
	runs := make([]cluster.Run, count)
	for i := range runs {
		runs[i] = run()
	}
	return runs
}

func measuredRuns(seed uint64, count int) []cluster.Run {
	random := seeded(seed)
	return manyRuns(count, func() cluster.Run { return measured(random, 100+900*random.Float64()) })
}

func trained(t testing.TB, runs ...cluster.Run) *Predictor {
	t.Helper()
	p := New(Options{})
	teach(t, p, runs...)
	return p
}

func questionOf(workload cluster.Workload) cluster.Question {
	return cluster.Question{Workload: workload, Repeatable: true, HostTypes: []cluster.HostType{{Name: "a"}}}
}

func answerTo(t testing.TB, p *Predictor, question cluster.Question) cluster.Prediction {
	t.Helper()
	prediction, err := p.Predict(question)
	require.NoError(t, err)
	return prediction
}

func specFor(t testing.TB, p *Predictor, workload cluster.Workload) cluster.Spec {
	t.Helper()
	return answerTo(t, p, questionOf(workload)).Specs["a"]
}

// requireSnug requires a size to hold a need, and to be at most a factor above it.
func requireSnug(t testing.TB, size, need, factor float64) {
	t.Helper()
	require.GreaterOrEqual(t, size/need, 1.0)
	require.LessOrEqual(t, size/need, factor)
}
