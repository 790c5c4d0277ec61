package performance

import (
	"testing"

	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"

	"github.com/snugvm/snug/internal/cluster"
)

// SampleBytes adds up the stored blocks, without trusting the store's own count.
func (s *Store) SampleBytes() (total int64, err error) {
	err = s.db.View(func(tx *bolt.Tx) error {
		for _, tier := range tiers {
			cursor := tx.Bucket(tier.bucket).Cursor()
			for key, block := cursor.First(); key != nil; key, block = cursor.Next() {
				total += int64(len(key) + len(block))
			}
		}
		return nil
	})
	return total, err
}

// The fuzzers seal their input, to get past the checksum.

func FuzzBlock(f *testing.F) {
	var writer blockWriter
	writer.add("vm", []point{{at: 1, count: 1, known: 3}, {at: 9, count: 2, known: 5}})
	f.Add(writer.block)
	f.Fuzz(func(t *testing.T, fields []byte) {
		var m merger
		gathered := tracks{}
		if gathered.add(seal(fields)) != nil {
			return
		}
		if merged, err := m.merge(gathered, minute); err == nil {
			again := tracks{}
			require.NoError(t, again.add(merged))
			require.Len(t, again, len(gathered))
		}
	})
}

func FuzzRun(f *testing.F) {
	f.Add(appendRun(nil, &cluster.Run{ID: "a", Workload: cluster.Workload{Params: cluster.Params{"n": {Number: 1}}}, RequestedMemoryBytes: cluster.Known(2)}))
	f.Fuzz(func(t *testing.T, record []byte) {
		if run, err := decodeRun(seal(record)); err == nil {
			first := appendRun(nil, &run)
			run, err = decodeRun(seal(first))
			require.NoError(t, err)
			require.Equal(t, first, appendRun(nil, &run))
		}
	})
}
