package performance_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/store/performance"
)

const day = 24 * time.Hour

// epoch begins a window of every tier.
var epoch = time.Unix(0, 0).UTC().Add(20_000 * day)

func openStore(t testing.TB) (*performance.Store, string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), performance.FileName)
	store, err := performance.Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return store, path
}

func cpuSample(host, vm string, after time.Duration, cores float64) cluster.Sample {
	sample := cluster.Sample{Host: host, VM: vm, At: epoch.Add(after)}
	sample.Set(cluster.MetricCPU, cores)
	return sample
}

func add(t require.TestingT, store *performance.Store, counter int, samples ...cluster.Sample) {
	_, err := store.AddSamples([]cluster.Batch{{Monitor: "m", Counter: uint64(counter), Samples: samples}}, epoch.Add(365*day))
	require.NoError(t, err)
}

// reading is one point of a series' CPU.
type reading struct {
	after      time.Duration
	mean, peak float64
}

// history reads every page, and returns the readings by "host/vm".
func history(t require.TestingT, store *performance.Store, query cluster.SeriesQuery) map[string][]reading {
	readings := map[string][]reading{}
	for {
		page, err := store.History(query)
		require.NoError(t, err)
		data, err := json.Marshal(page)
		require.NoError(t, err)
		require.Less(t, len(data), 1<<20)
		for _, series := range page.Series {
			name := series.Host + "/" + series.VM
			for i, at := range series.Times {
				readings[name] = append(readings[name], reading{at.Sub(epoch), series.Mean["cpu"][i].Or(-1), series.Peak["cpu"][i].Or(-1)})
			}
		}
		if query.Cursor = page.Next; page.Next == "" {
			return readings
		}
	}
}

func TestSamplesReadBackWhateverTheOrderRepeatsAndCompaction(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		store, _ := openStore(t)
		samples := rapid.SliceOfNDistinct(rapid.Custom(func(r *rapid.T) cluster.Sample {
			return cpuSample(
				rapid.SampledFrom([]string{"a", "ab"}).Draw(r, "host"),
				rapid.SampledFrom([]string{"", "v", "vw"}).Draw(r, "vm"),
				time.Duration(rapid.IntRange(0, 3_600_000).Draw(r, "after"))*time.Millisecond*7,
				float64(rapid.Float32().Draw(r, "cores")))
		}), 1, 60, func(s cluster.Sample) string { return fmt.Sprint(s.Host, "/", s.VM, s.At) }).Draw(r, "samples")
		batches := slices.Collect(slices.Chunk(samples, 15))
		for counter, batch := range batches {
			add(r, store, counter, batch...)
			now := epoch.Add(time.Duration(rapid.IntRange(0, 8).Draw(r, "hours")) * time.Hour)
			require.NoError(r, store.Compact(t.Context(), now, performance.DefaultRetention))
			repeat := rapid.IntRange(0, counter).Draw(r, "repeat")
			add(r, store, repeat, batches[repeat]...)
		}

		want := map[string][]reading{}
		slices.SortFunc(samples, func(a, b cluster.Sample) int { return a.At.Compare(b.At) })
		for _, sample := range samples {
			cores, _ := sample.Get(cluster.MetricCPU)
			name := sample.Host + "/" + sample.VM
			want[name] = append(want[name], reading{sample.At.Sub(epoch), cores, cores})
		}
		require.Equal(r, want, history(r, store, cluster.SeriesQuery{}))
	})
}

func TestQueriesSelect(t *testing.T) {
	store, _ := openStore(t)
	add(t, store, 0, cpuSample("a", "", 0, 1), cpuSample("a", "v", 0, 2), cpuSample("a", "vw", 0, 3),
		cpuSample("ab", "", time.Minute, 4), cpuSample("ab", "v", time.Minute, 5))
	onA, onAB := []reading{{0, 2, 2}}, []reading{{time.Minute, 5, 5}}
	require.Equal(t, map[string][]reading{"a/": {{0, 1, 1}}}, history(t, store, cluster.SeriesQuery{Host: "a"}))
	require.Equal(t, map[string][]reading{"a/v": onA, "ab/v": onAB}, history(t, store, cluster.SeriesQuery{VM: "v"}))
	require.Equal(t, map[string][]reading{"a/v": onA}, history(t, store, cluster.SeriesQuery{VM: "v", Until: epoch.Add(time.Minute)}))
	require.Equal(t, map[string][]reading{"ab/v": onAB}, history(t, store, cluster.SeriesQuery{VM: "v", From: epoch.Add(time.Minute)}))

	for cause, query := range map[string]cluster.SeriesQuery{
		`did you mean "memory"`: {Metrics: []string{"memry"}}, "step": {Step: -1}, "cursor": {Cursor: "x"},
	} {
		_, err := store.History(query)
		require.ErrorAs(t, err, &performance.QueryError{})
		require.ErrorContains(t, err, cause)
	}
}

func TestLongAnswersComeInPagesThatFitAMessage(t *testing.T) {
	store, _ := openStore(t)
	var samples []cluster.Sample
	for i := range 2500 {
		long := cpuSample("a", "", time.Duration(i)*10*time.Second, 1)
		for metric := range cluster.MetricCount {
			long.Set(metric, -1.2345678e-5)
		}
		samples = append(samples, long, cpuSample(strings.Repeat("<", 256), strings.Repeat("<", 250)+fmt.Sprint(i), 0, 1))
	}
	add(t, store, 0, samples...)
	readings := history(t, store, cluster.SeriesQuery{})
	require.Len(t, readings, 2501)
	require.Len(t, readings["a/"], 2500)
	require.Len(t, history(t, store, cluster.SeriesQuery{Host: "a", Step: 20})["a/"], 1250)
}

func TestAgeThinsSamplesButKeepsPeaksAndThenDropsThem(t *testing.T) {
	store, path := openStore(t)
	var samples []cluster.Sample
	for i := range 360 {
		samples = append(samples, cpuSample("a", "v", time.Duration(i)*10*time.Second, 1))
	}
	samples[7].Set(cluster.MetricCPU, 361)
	add(t, store, 0, samples...)
	_, err := store.AddRuns([]cluster.Run{{ID: "kept"}})
	require.NoError(t, err)

	for _, stage := range []struct {
		age    time.Duration
		points int
	}{{day, 360}, {3 * day, 12}, {17 * day, 1}} {
		require.NoError(t, store.Compact(t.Context(), epoch.Add(stage.age), performance.DefaultRetention))
		require.Len(t, history(t, store, cluster.SeriesQuery{})["a/v"], stage.points)
		hourly := history(t, store, cluster.SeriesQuery{Step: 3600})["a/v"]
		require.Len(t, hourly, 1)
		require.InDelta(t, 2, hourly[0].mean, 1e-4)
		require.Equal(t, 361.0, hourly[0].peak)
	}

	require.NoError(t, store.Compact(t.Context(), epoch.Add(92*day), performance.DefaultRetention))
	require.Empty(t, history(t, store, cluster.SeriesQuery{}))
	size, err := store.SampleBytes()
	require.NoError(t, err)
	require.Zero(t, size)
	require.Len(t, allRuns(t, store), 1)
	require.NoError(t, store.Close())
	require.NoError(t, performance.Check(path))
}

func TestSizeThinsEarlyAndThenDropsTheOldest(t *testing.T) {
	store, _ := openStore(t)
	var samples []cluster.Sample
	for i := range 8640 {
		samples = append(samples, cpuSample("a", "", time.Duration(i)*10*time.Second, float64(i%97)))
	}
	add(t, store, 0, samples...)
	for limit, first := range []bool{true, false} {
		keep := performance.Retention{MaxBytes: []int64{20_000, 1000}[limit], MaxAge: 9 * day}
		require.NoError(t, store.Compact(t.Context(), epoch.Add(day+time.Hour), keep))
		size, err := store.SampleBytes()
		require.NoError(t, err)
		require.LessOrEqual(t, size, keep.MaxBytes)
		readings := history(t, store, cluster.SeriesQuery{})["a/"]
		require.Equal(t, first, readings[0].after == 0)
		require.GreaterOrEqual(t, readings[len(readings)-1].after, day-5*time.Minute)
	}
}

func TestSamplesFromAnImpossibleTimeAreCounted(t *testing.T) {
	store, _ := openStore(t)
	skipped, err := store.AddSamples([]cluster.Batch{{Monitor: "m", Samples: []cluster.Sample{
		{Host: "a"}, cpuSample("a", "", 0, 1), cpuSample("a", "", 2*day, 1),
	}}}, epoch)
	require.NoError(t, err)
	require.Equal(t, 2, skipped)
	require.Equal(t, map[string][]reading{"a/": {{0, 1, 1}}}, history(t, store, cluster.SeriesQuery{}))
}
