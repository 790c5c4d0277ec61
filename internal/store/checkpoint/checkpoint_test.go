package checkpoint

import (
	"errors"
	"hash/crc32"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
)

func TestOnlyAWholeAndAllowedCheckpointReplacesTheLast(t *testing.T) {
	store, err := Open(t.TempDir())
	require.NoError(t, err)
	first, stale := cluster.Attempt{Task: "a", Number: 1}, errors.New("stale")
	send := func(text, summed string, allowed error) error {
		require.NoError(t, store.Append(first, 0, []byte(text[:1])))
		require.NoError(t, store.Append(first, 1, []byte(text[1:])))
		return store.Commit(first, crc32.ChecksumIEEE([]byte(summed)), func() error { return allowed })
	}
	kept := func(offset int64) string {
		data, err := store.Read("a", offset, 100)
		require.NoError(t, err)
		return string(data)
	}
	require.Empty(t, kept(0))
	require.NoError(t, send("first", "first", nil))
	require.ErrorIs(t, store.Append(first, MaxBytes, []byte("x")), ErrTooLarge)
	require.ErrorContains(t, send("torn", "whole", nil), "did not arrive whole")
	require.ErrorIs(t, send("late", "late", stale), stale)
	require.Equal(t, "rst", kept(2))

	filesAfterPruning := func(live bool) []os.DirEntry {
		require.NoError(t, store.Prune(func(task string) (cluster.Attempt, bool) { return cluster.Attempt{Task: task, Number: 2}, live }))
		left, err := os.ReadDir(store.dir)
		require.NoError(t, err)
		return left
	}
	require.Len(t, filesAfterPruning(true), 1)
	require.Equal(t, "first", kept(0))
	require.Empty(t, filesAfterPruning(false))
}
