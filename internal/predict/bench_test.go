package predict

import (
	"fmt"
	"math/rand/v2"
	goruntime "runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
)

var benchmarkTypes = []cluster.HostType{{Name: "a", Speed: 100}, {Name: "b", Speed: 150}, {Name: "c", Speed: 70}}

// typicalRun has every quantity, three numbers and a text, on one of three host types.
func typicalRun(random *rand.Rand) cluster.Run {
	run := measured(random, 100+900*random.Float64())
	run.HostType = benchmarkTypes[random.IntN(len(benchmarkTypes))].Name
	run.Params["input_bytes"] = cluster.Param{Number: noisy(random, gib, 1)}
	run.Params["workers"] = cluster.Param{Number: float64(1 + random.IntN(8))}
	run.Params["mode"] = cluster.Param{Text: []string{"fast", "exact"}[random.IntN(2)]}
	return run
}

func BenchmarkPredict(b *testing.B) {
	for _, runs := range []int{5, 30, 1000} {
		b.Run(fmt.Sprint(runs, " runs"), func(b *testing.B) {
			random := seeded(1)
			p := trained(b, manyRuns(runs, func() cluster.Run { return typicalRun(random) })...)
			questions := make([]cluster.Question, 64)
			for i := range questions {
				questions[i] = cluster.Question{Workload: typicalRun(random).Workload, Repeatable: true, HostTypes: benchmarkTypes}
			}
			answerTo(b, p, questions[0])
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				if _, err := p.Predict(questions[i%len(questions)]); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkRefitThousandRuns(b *testing.B) {
	random := seeded(1)
	p := trained(b, manyRuns(1000, func() cluster.Run { return typicalRun(random) })...)
	for b.Loop() {
		_, err := p.Refit(b.Context(), []cluster.Scope{solver})
		require.NoError(b, err)
	}
}

// BenchmarkMillionRuns observes them, trains all 500 images, and asks each model once.
func BenchmarkMillionRuns(b *testing.B) {
	const images = 500
	for b.Loop() {
		random, p := seeded(1), New(Options{})
		runOf := func(image int) cluster.Run {
			run := typicalRun(random)
			run.Image = fmt.Sprint("image-", image)
			return run
		}
		for i := range 1_000_000 {
			p.Observe(runOf(i % images))
		}
		teach(b, p)
		for image := range images {
			specFor(b, p, runOf(image).Workload)
		}
		var stats goruntime.MemStats
		goruntime.ReadMemStats(&stats)
		b.ReportMetric(float64(stats.Sys)/mib, "peak-MiB")
	}
}
