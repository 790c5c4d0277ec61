package store_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"

	"github.com/snugvm/snug/internal/store"
)

const smallDiskVariable = "SNUG_TEST_SMALL_DISK"

// The test runs itself again in a mount namespace of its own, where it fills a small tmpfs.
func TestAFullDiskDestroysNothing(t *testing.T) {
	dir := os.Getenv(smallDiskVariable)
	if dir == "" {
		child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), smallDiskVariable+"="+t.TempDir())
		child.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
		output, err := child.CombinedOutput()
		if child.Process == nil {
			t.Skipf("a mount namespace needs root: %v", err)
		}
		require.NoError(t, err, "%s", output)
		return
	}
	require.NoError(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=2m"))
	ballast, path := filepath.Join(dir, "ballast"), filepath.Join(dir, "test.db")
	require.NoError(t, os.WriteFile(ballast, make([]byte, 1<<20), 0o600))
	db, err := store.Open(path, first)
	require.NoError(t, err)
	committed := 0
	put := func(tx *bolt.Tx) error {
		return tx.Bucket(things).Put(fmt.Appendf(nil, "%04d", committed), make([]byte, 10_000))
	}
	for err = db.Update(put); err == nil; err = db.Update(put) {
		committed++
	}
	require.ErrorIs(t, err, store.ErrDiskFull)

	// Where not even a new store fits, the attempt leaves nothing in the way of the next.
	_, err = store.Open(filepath.Join(dir, "new.db"), first)
	require.ErrorIs(t, err, store.ErrDiskFull)

	require.NoError(t, os.Remove(ballast))
	require.NoError(t, db.Update(put))
	require.NoError(t, db.Close())
	require.NoError(t, store.Check(path, first, func(tx *bolt.Tx) error {
		require.Equal(t, committed+1, tx.Bucket(things).Stats().KeyN)
		return nil
	}))
	db, err = store.Open(filepath.Join(dir, "new.db"), first)
	require.NoError(t, err)
	require.NoError(t, db.Close())
}
