package store_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"

	"github.com/snugvm/snug/internal/store"
)

var (
	things = []byte("things")
	first  = store.Format{Name: "test", Steps: []func(*bolt.Tx) error{store.CreateBuckets(things)}}
	second = store.Format{Name: "test", Steps: append(first.Steps[:1:1], store.CreateBuckets([]byte("more")))}
)

func filled(t *testing.T) (*store.DB, string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "data", "test.db")
	db, err := store.Open(path, first)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	require.NoError(t, db.Update(func(tx *bolt.Tx) error {
		for i := range 500 {
			require.NoError(t, tx.Bucket(things).Put(fmt.Appendf(nil, "%04d", i), make([]byte, 50)))
		}
		return nil
	}))
	return db, path
}

func TestAStoreIsPrivateAndHasOneOwner(t *testing.T) {
	_, path := filled(t)
	info, err := os.Stat(path)
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o600), info.Mode())
	require.Less(t, info.Size(), int64(2<<20))
	_, err = store.Open(path, first)
	require.ErrorIs(t, err, store.ErrLocked)
	require.ErrorContains(t, err, path)
}

func TestFormatsMoveOnlyForward(t *testing.T) {
	db, path := filled(t)
	require.NoError(t, db.Close())
	_, err := store.Open(path, store.Format{Name: "other", Steps: first.Steps})
	require.ErrorIs(t, err, store.ErrForeign)

	db, err = store.Open(path, second)
	require.NoError(t, err)
	require.NoError(t, db.View(func(tx *bolt.Tx) error {
		require.NotNil(t, tx.Bucket([]byte("more")))
		require.Equal(t, 500, tx.Bucket(things).Stats().KeyN)
		return nil
	}))
	require.NoError(t, db.Close())

	_, err = store.Open(path, first)
	require.ErrorIs(t, err, store.ErrNewer)
}

func TestDamageIsReportedAndLeftAlone(t *testing.T) {
	db, _ := filled(t)
	var backup bytes.Buffer
	require.NoError(t, db.Backup(&backup))
	sound, pageBytes := backup.Bytes(), os.Getpagesize()
	scrambled := bytes.Clone(sound)
	_, _ = rand.NewChaCha8([32]byte{}).Read(scrambled[2*pageBytes:])
	path := filepath.Join(t.TempDir(), "copy.db")
	for name, content := range map[string][]byte{
		"text":      []byte("name,cpu\n"),
		"long text": bytes.Repeat([]byte("name,cpu\n"), 9000),
		"cut short": sound[:3*pageBytes],
		"zeroed":    append(bytes.Clone(sound[:2*pageBytes]), make([]byte, len(sound))...),
		"scrambled": scrambled,
	} {
		require.NoError(t, os.WriteFile(path, content, 0o600))
		_, err := store.Open(path, first)
		require.ErrorIs(t, err, store.ErrDamaged, name)
		require.ErrorIs(t, store.Check(path, first, nil), store.ErrDamaged, name)
		after, err := os.ReadFile(path)
		require.NoError(t, err)
		require.Equal(t, content, after, name)
	}

	require.NoError(t, os.WriteFile(path, sound, 0o600))
	require.NoError(t, store.Check(path, first, nil))
	require.NoError(t, os.WriteFile(path, bytes.Replace(sound, []byte("0250"), []byte("9250"), 1), 0o600))
	require.ErrorIs(t, store.Check(path, first, nil), store.ErrDamaged)
}

func TestAnyLostSectorIsAnErrorOrHarmless(t *testing.T) {
	db, _ := filled(t)
	var backup bytes.Buffer
	require.NoError(t, db.Backup(&backup))
	path := filepath.Join(t.TempDir(), "copy.db")
	const sectorBytes = 512
	noise := rand.NewChaCha8([32]byte{})
	for start := 2 * os.Getpagesize(); start < backup.Len(); start += sectorBytes {
		content := bytes.Clone(backup.Bytes())
		_, _ = noise.Read(content[start : start+sectorBytes])
		require.NoError(t, os.WriteFile(path, content, 0o600))
		err := store.Check(path, first, func(tx *bolt.Tx) error {
			if count := tx.Bucket(things).Stats().KeyN; count != 500 {
				t.Errorf("with the sector at %d lost, the check passes %d keys", start, count)
			}
			return nil
		})
		if err != nil {
			require.ErrorIs(t, err, store.ErrDamaged)
		}
	}
}
