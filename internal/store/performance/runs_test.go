package performance_test

import (
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/store"
	"github.com/snugvm/snug/internal/store/performance"
	"github.com/snugvm/snug/internal/store/storetest"
)

var fullRun = cluster.Run{
	ID: "snug-a-1",
	Workload: cluster.Workload{
		Category: cluster.BigData, Image: "sort", Params: cluster.Params{"input_bytes": {Number: 2e9}, "mode": {Text: "fast"}},
	},
	HostType:   "epyc",
	FinishedAt: epoch.Add(time.Nanosecond),
	Outcome:    cluster.OutcomeSucceeded,
	Used: cluster.Usage{
		RuntimeSeconds: cluster.Known(1.1), CPUSeconds: cluster.Known(2), PeakCPU: cluster.Known(3),
		PeakMemoryBytes: cluster.Known(4), DiskReadBytes: cluster.Known(0), DiskWriteBytes: cluster.Known(6),
		DiskOperations: cluster.Known(7), NetworkBytes: cluster.Known(8), CacheReferences: cluster.Known(9),
		CPUWaitSeconds: cluster.Known(0.5),
	},
	RequestedMemoryBytes: cluster.Known(10),
}

func allRuns(t *testing.T, from *performance.Store) (runs []cluster.Run) {
	t.Helper()
	require.NoError(t, from.EachRun(0, func(_ uint64, run cluster.Run) bool {
		runs = append(runs, run)
		return true
	}))
	return runs
}

func TestEveryFieldOfARunIsStoredOnce(t *testing.T) {
	for _, part := range []any{fullRun, fullRun.Workload, fullRun.Used} {
		for field, value := range reflect.ValueOf(part).Fields() {
			require.False(t, value.IsZero(), "%s is new: store it, and set it in fullRun", field.Name)
		}
	}
	opened, _ := openStore(t)
	bare := cluster.Run{ID: "bare"}
	added, err := opened.AddRuns([]cluster.Run{fullRun, bare, fullRun})
	require.NoError(t, err)
	require.Equal(t, []bool{true, true, false}, added)
	added, err = opened.AddRuns([]cluster.Run{{ID: fullRun.ID, Workload: fullRun.Workload}})
	require.NoError(t, err)
	require.Equal(t, []bool{false}, added)
	require.Equal(t, []cluster.Run{fullRun, bare}, allRuns(t, opened))
}

var writeFixture = flag.String("write-fixture", "", "write a small store of today's format to this file, compressed")

// fixtures holds a store of each format version. None is ever rewritten.
func fixtures(t *testing.T) [][]byte {
	t.Helper()
	if *writeFixture != "" {
		opened, _ := openStore(t)
		for i, after := range []time.Duration{0, 15 * day, 19 * day, 20 * day} {
			add(t, opened, i, cpuSample("a", "v", after, 1), cpuSample("a", "v", after+time.Second, 3))
		}
		require.NoError(t, opened.Compact(t.Context(), epoch.Add(20*day), performance.DefaultRetention))
		_, err := opened.AddRuns([]cluster.Run{fullRun})
		require.NoError(t, err)
		require.NoError(t, opened.PutModels(map[string][]byte{"sort": []byte("weights")}))
		require.NoError(t, opened.SetLastTraining(epoch))
		storetest.WriteFixture(t, *writeFixture, opened.Backup)
	}
	return storetest.Fixtures(t)
}

func openCopy(t *testing.T, content []byte) (opened *performance.Store, fault error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), performance.FileName)
	require.NoError(t, os.WriteFile(path, content, 0o600))
	fault = performance.Check(path)
	opened, err := performance.Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, opened.Close()) })
	return opened, fault
}

func TestEveryFormatStillOpens(t *testing.T) {
	for _, content := range fixtures(t) {
		opened, fault := openCopy(t, content)
		require.NoError(t, fault)
		require.Equal(t, []cluster.Run{fullRun}, allRuns(t, opened))
		require.Equal(t, map[string][]reading{"a/v": {
			{0, 2, 3}, {15 * day, 2, 3}, {19 * day, 1, 1}, {19*day + time.Second, 3, 3}, {20 * day, 1, 1}, {20*day + time.Second, 3, 3},
		}}, history(t, opened, cluster.SeriesQuery{}))
		var models []string
		require.NoError(t, opened.EachModel(func(model []byte) error {
			models = append(models, string(model))
			return nil
		}))
		require.Equal(t, []string{"weights"}, models)
		trained, err := opened.LastTraining()
		require.NoError(t, err)
		require.True(t, trained.Equal(epoch))
	}
}

func TestAChangedByteIsNoticed(t *testing.T) {
	opened, fault := openCopy(t, bytes.ReplaceAll(fixtures(t)[0], []byte("epyc"), []byte("epic")))
	require.ErrorIs(t, fault, store.ErrDamaged)
	require.ErrorIs(t, opened.EachRun(0, func(uint64, cluster.Run) bool { return true }), store.ErrDamaged)
}

func TestACorruptBlockIsReportedAndStillAgesOut(t *testing.T) {
	// In a block, the name of the VM follows its length.
	opened, fault := openCopy(t, bytes.ReplaceAll(fixtures(t)[0], []byte("\x01v"), []byte("\x01w")))
	require.ErrorIs(t, fault, store.ErrDamaged)
	_, err := opened.History(cluster.SeriesQuery{})
	require.ErrorIs(t, err, store.ErrDamaged)
	require.ErrorIs(t, opened.Compact(t.Context(), epoch.Add(30*day), performance.Retention{MaxAge: 90 * day}), store.ErrDamaged)
	require.Empty(t, history(t, opened, cluster.SeriesQuery{}))
}
