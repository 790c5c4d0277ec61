package parcels

import (
	"errors"
	"hash/crc32"
	"io/fs"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
)

func TestOnlyAWholeAndAllowedParcelReplacesTheLast(t *testing.T) {
	store, err := Open(t.TempDir())
	require.NoError(t, err)
	stale := errors.New("stale")
	begin := func() { require.NoError(t, store.Put("a", "1", cluster.Piece{Data: []byte("f")}, nil)) }
	send := func(offset int64, rest, whole string, allowed error) error {
		begin()
		last := cluster.Piece{Offset: offset, Data: []byte(rest), Last: true, Checksum: crc32.ChecksumIEEE([]byte(whole))}
		return store.Put("a", "1", last, func() error { return allowed })
	}
	require.NoError(t, send(1, "irst", "first", nil))
	require.ErrorIs(t, send(1, "oul", "fair", nil), ErrBroken)
	require.ErrorIs(t, send(2, "ar", "far", nil), ErrBroken)
	require.ErrorIs(t, send(1, "ormer", "former", stale), stale)
	kept, err := store.Read("a", 2, 100)
	require.NoError(t, err)
	require.Equal(t, "rst", string(kept))

	begin()
	keep := func(name string, _ time.Duration) bool { return name == "a" }
	require.NoError(t, store.Prune(time.Now(), keep))
	require.EqualValues(t, 6, store.Bytes("a"))
	require.NoError(t, store.Prune(time.Now().Add(2*partLife), keep))
	require.EqualValues(t, 5, store.Bytes("a"))
	require.NoError(t, store.Prune(time.Now(), func(string, time.Duration) bool { return false }))
	_, err = store.Read("a", 0, 1)
	require.ErrorIs(t, err, fs.ErrNotExist)
}
