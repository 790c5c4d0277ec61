package cluster_test

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/snugvm/snug/internal/cluster"
)

var batches = rapid.Custom(func(t *rapid.T) cluster.Batch {
	samples := rapid.Custom(func(t *rapid.T) cluster.Sample {
		sample := cluster.Sample{
			Host: rapid.SampledFrom([]string{"a", "b.example", "é"}).Draw(t, "host"),
			VM:   rapid.SampledFrom([]string{"", "web 1"}).Draw(t, "vm"),
			At:   time.UnixMilli(rapid.Int64Range(0, 1<<42).Draw(t, "at")).UTC(),
		}
		for _, metric := range rapid.SliceOf(rapid.Uint8Max(uint8(cluster.MetricCount-1))).Draw(t, "metrics") {
			sample.Set(cluster.Metric(metric), float64(rapid.Float32().Draw(t, "value")))
		}
		return sample
	})
	return cluster.Batch{
		Monitor:     "monitor",
		Incarnation: rapid.Uint64().Draw(t, "incarnation"),
		Counter:     rapid.Uint64().Draw(t, "counter"),
		Samples:     rapid.SliceOfN(samples, 1, 20).Draw(t, "samples"),
	}
})

func throughBinary(t require.TestingT, batch cluster.Batch) (decoded cluster.Batch, data []byte) {
	data, err := batch.MarshalBinary()
	require.NoError(t, err)
	require.NoError(t, decoded.UnmarshalBinary(data))
	return decoded, data
}

func TestBatchSurvivesEncodingButNotCutting(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		batch := batches.Draw(t, "batch")
		decoded, data := throughBinary(t, batch)
		require.Equal(t, batch, decoded)
		require.Error(t, decoded.UnmarshalBinary(data[:rapid.IntRange(0, len(data)-1).Draw(t, "cut")]))
	})
}

func TestBatchForgetsValuesThatAreNotFinite(t *testing.T) {
	sample := cluster.Sample{Host: "a"}
	sample.Set(cluster.MetricCPU, math.NaN())
	sample.Set(cluster.MetricMemory, 1e300)
	decoded, _ := throughBinary(t, cluster.Batch{Monitor: "a", Samples: []cluster.Sample{sample}})
	require.Zero(t, decoded.Samples[0].Values)
}

func TestLargestBatchFitsAMessage(t *testing.T) {
	pair := make([]cluster.Sample, 2)
	for i, letter := range []string{"a", "b"} {
		name := strings.Repeat(letter, cluster.MaxNameBytes)
		pair[i] = cluster.Sample{Host: name, VM: name, At: time.UnixMilli(int64(i) << 50)}
		for metric := range cluster.MetricCount {
			pair[i].Set(metric, 1)
		}
	}
	batch := cluster.Batch{Monitor: "a", Samples: slices.Repeat(pair, cluster.MaxBatchSamples/2)}
	_, data := throughBinary(t, batch)
	require.Less(t, len(data), 1<<20)

	batch.Samples = append(batch.Samples, pair[0])
	_, err := batch.MarshalBinary()
	require.ErrorContains(t, err, "at most 1500 samples")
}

func FuzzBatch(f *testing.F) {
	for seed := range 4 {
		_, data := throughBinary(f, batches.Example(seed))
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var batch cluster.Batch
		if batch.UnmarshalBinary(data) == nil {
			again, _ := throughBinary(t, batch)
			require.Equal(t, batch, again)
		}
	})
}
