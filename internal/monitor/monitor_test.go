package monitor

import (
	"math"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/store"
)

func TestWithNoDriverItOnlyMeasures(t *testing.T) {
	r := newRig(t)
	config := r.config()
	config.Capacity, config.Labels = cluster.Resources{cluster.Memory: 8 << 30, "licences": 2}, map[string]string{"rack": "a"}
	m := r.monitor("one", config)
	first := r.report("one")
	require.Empty(t, first.Host.Kinds)
	require.Subset(t, first.Host.Capacity, config.Capacity)
	require.Positive(t, first.Host.Capacity[cluster.CPU])
	require.NotContains(t, first.Host.Reserve, cluster.Memory)
	require.Equal(t, config.Labels, first.Host.Labels)
	require.Contains(t, first.Use, cluster.CPU)
	require.Positive(t, first.Use[cluster.Memory])

	_, err := Start(t.Context(), config, r.conn)
	require.ErrorIs(t, err, store.ErrLocked)
	require.NoError(t, m.Close())
	r.monitor("one", config)
	second := r.report("one")
	require.Greater(t, second.Incarnation, first.Incarnation)
	require.Equal(t, first.Host.Speed, second.Host.Speed)
}

func TestBadSettingsAreRefused(t *testing.T) {
	r := newRig(t)
	for why, config := range map[string]Config{
		"needs a directory": {},
		"cpu must be":       {Dir: t.TempDir(), Capacity: cluster.Resources{cluster.CPU: -1}},
		"watts must be":     {Dir: t.TempDir(), Power: cluster.PowerTable{math.NaN()}},
		"at least 10ms":     {Dir: t.TempDir(), SampleInterval: -time.Second},
		"not printable":     {Dir: t.TempDir(), Host: "a\nb"},
	} {
		_, err := Start(t.Context(), config, r.conn)
		require.ErrorContains(t, err, why)
	}
}

func TestSamplesWaitOnDiskAcrossARestart(t *testing.T) {
	r := newRigWithoutStream(t)
	config := r.config()
	first := r.monitor("one", config)
	require.NoError(t, first.Close())
	second := r.monitor("one", config)

	require.NoError(t, r.samples.Prepare(t.Context()))
	r.flush(second)
	var batches []cluster.Batch
	for len(batches) < 2 {
		_, err := r.samples.Read(t.Context(), func(read []cluster.Batch) error {
			batches = append(batches, read...)
			return nil
		})
		require.NoError(t, err)
	}
	require.Equal(t, []uint64{first.incarnation, second.incarnation}, []uint64{batches[0].Incarnation, batches[1].Incarnation})
	_, hasMemory := batches[0].Samples[0].Get(cluster.MetricMemory)
	_, hasCPU := batches[0].Samples[0].Get(cluster.MetricCPU)
	require.True(t, hasMemory)
	require.False(t, hasCPU, "one reading makes no rate")
}

func TestAFullSpoolDropsTheOldest(t *testing.T) {
	s, err := openSpool(t.TempDir(), 3*onDisk(1), quiet)
	require.NoError(t, err)
	for counter := range uint64(20) {
		require.NoError(t, s.add(cluster.Batch{Monitor: "one", Counter: counter}))
	}
	require.ErrorIs(t, s.drain(func([]byte) error { return bus.ErrAway }), bus.ErrAway)

	var sent []uint64
	require.NoError(t, s.drain(func(data []byte) error {
		var batch cluster.Batch
		require.NoError(t, batch.UnmarshalBinary(data))
		sent = append(sent, batch.Counter)
		return bus.Refuse(os.ErrInvalid)
	}))
	require.Equal(t, []uint64{17, 18, 19}, sent)
	left, err := os.ReadDir(s.dir)
	require.NoError(t, err)
	require.Empty(t, left)
}
