package performance

import (
	"bytes"
	"iter"
	"time"

	bolt "go.etcd.io/bbolt"
)

// Times in the store are Unix milliseconds.
const (
	minute = int64(time.Minute / time.Millisecond)
	hour   = 60 * minute
	day    = 24 * hour
)

// tier is a bucket of blocks, keyed by the start of their window and their host.
// With time first, writes and deletions each touch one end of the bucket.
type tier struct {
	bucket []byte
	// window is the span of a block, and a multiple of the window of the tier before.
	window int64
	// step is the span of a point, or 0 for samples as they came.
	step int64
	// stay is how long after a window of the next tier has ended its samples move there.
	stay int64
}

// Samples pass through the tiers in this order.
const (
	arrivals = iota // a block for each batch, whose identity ends its key
	detailed
	minutes
	hours
)

var tiers = [...]tier{
	arrivals: {[]byte("samples-arrived"), 5 * minute, 0, minute / 2},
	detailed: {[]byte("samples"), 5 * minute, 0, 2 * day},
	minutes:  {[]byte("samples-5m"), 2 * hour, 5 * minute, 14 * day},
	hours:    {[]byte("samples-1h"), 2 * day, hour, 0},
}

// shelf is a tier within a transaction. The bucket's sequence counts the bytes that it holds.
type shelf struct {
	tier
	*bolt.Bucket
}

func shelfOf(tx *bolt.Tx, level int) shelf {
	bucket := tx.Bucket(tiers[level].bucket)
	bucket.FillPercent = 1
	return shelf{tiers[level], bucket}
}

func blockKey(window int64, host string) []byte {
	return appendName(appendNumber(make([]byte, 0, 64), window), host)
}

func (s shelf) bytes() int64 { return int64(s.Sequence()) }

func (s shelf) put(key, block []byte) error {
	grown := len(key) + len(block)
	if old := s.Get(key); old != nil {
		grown = len(block) - len(old)
	}
	if err := s.Put(key, block); err != nil {
		return err
	}
	return s.SetSequence(uint64(s.bytes() + int64(grown)))
}

func (s shelf) remove(key, block []byte) error {
	if err := s.Delete(key); err != nil {
		return err
	}
	return s.SetSequence(uint64(s.bytes() - int64(len(key)+len(block))))
}

// oldest returns the window and host of the first block.
func (s shelf) oldest() (window int64, host string, found bool) {
	key, _ := s.Cursor().First()
	if key == nil {
		return 0, "", false
	}
	host, _ = cutName(key[8:])
	return number(key), host, true
}

// blocks yields the keys and blocks of a host whose windows overlap [from, until), oldest first.
func (s shelf) blocks(host string, from, until int64) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, block []byte) bool) {
		cursor := s.Cursor()
		for window := floor(from, s.window); window < until; {
			prefix := blockKey(window, host)
			key, block := cursor.Seek(prefix)
			for ; bytes.HasPrefix(key, prefix); key, block = cursor.Next() {
				if !yield(key, block) {
					return
				}
			}
			if key == nil {
				return
			}
			window = max(window+s.window, number(key))
		}
	}
}
