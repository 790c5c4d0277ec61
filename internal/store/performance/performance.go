// Package performance is the agent's store: samples, runs and models in one bbolt file.
package performance

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	bolt "go.etcd.io/bbolt"

	"github.com/snugvm/snug/internal/store"
)

// FileName is the store's name in the agent's directory.
const FileName = "performance.db"

// The buckets, besides one for each tier of samples. In a key, a name ends
// with a zero byte and a number is eight bytes, big-endian.
var (
	seriesBucket = []byte("series")  // VM, host -> the days of its samples
	runsBucket   = []byte("runs")    // sequence -> run
	runIDsBucket = []byte("run-ids") // image, ID -> sequence
	modelsBucket = []byte("models")  // name -> the predictor's bytes
	notesBucket  = []byte("notes")   // how far upkeep has come
)

var format = store.Format{Name: "performance", Steps: []func(*bolt.Tx) error{
	store.CreateBuckets(
		tiers[arrivals].bucket, tiers[detailed].bucket, tiers[minutes].bucket, tiers[hours].bucket,
		seriesBucket, runsBucket, runIDsBucket, modelsBucket, notesBucket,
	),
}}

// Store is an open performance store. It is safe for concurrent use.
type Store struct{ db *store.DB }

// Open opens or creates the store at path.
func Open(path string) (*Store, error) {
	db, err := store.Open(path, format)
	if err != nil {
		return nil, err
	}
	return &Store{db}, nil
}

// Close releases the file.
func (s *Store) Close() error { return s.db.Close() }

// UsedBytes returns how much of the file is in use.
func (s *Store) UsedBytes() (int64, error) { return s.db.UsedBytes() }

// Backup writes a consistent copy of the store while it is in use.
func (s *Store) Backup(to io.Writer) error { return s.db.Backup(to) }

// Check reads all of a store that is not open, such as a backup, and reports the first fault.
func Check(path string) error {
	return store.Check(path, format, func(tx *bolt.Tx) error {
		buckets := [][]byte{runsBucket, modelsBucket}
		for _, tier := range tiers {
			buckets = append(buckets, tier.bucket)
		}
		for _, bucket := range buckets {
			err := tx.Bucket(bucket).ForEach(func(key, value []byte) error {
				if _, err := unseal(value); err != nil {
					return fmt.Errorf("in %s, at %q: %w", bucket, key, err)
				}
				return nil
			})
			if err != nil {
				return err
			}
		}
		return checkRunIDs(tx)
	})
}

var (
	errCorrupt = errors.New("a stored value is corrupt")
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// seal returns a copy of a block, run or model that ends with its CRC-32C, since bbolt checks no contents.
func seal(value []byte) []byte {
	sealed := append(make([]byte, 0, len(value)+crc32.Size), value...)
	return binary.BigEndian.AppendUint32(sealed, crc32.Checksum(value, castagnoli))
}

func unseal(sealed []byte) ([]byte, error) {
	end := len(sealed) - crc32.Size
	if end < 0 || crc32.Checksum(sealed[:end], castagnoli) != binary.BigEndian.Uint32(sealed[end:]) {
		return nil, errCorrupt
	}
	return sealed[:end], nil
}

// explain names the file in an error about corrupt contents.
func (s *Store) explain(err error) error {
	if errors.Is(err, errCorrupt) {
		return s.db.Damaged(err)
	}
	return err
}

func appendName(key []byte, name string) []byte { return append(append(key, name...), 0) }

func appendNumber(key []byte, number int64) []byte {
	return binary.BigEndian.AppendUint64(key, uint64(number))
}

func number(key []byte) int64 { return int64(binary.BigEndian.Uint64(key)) }

// cutName splits a key that starts with a name.
func cutName(key []byte) (name string, rest []byte) {
	before, rest, _ := bytes.Cut(key, []byte{0})
	return string(before), rest
}
