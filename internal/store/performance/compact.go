package performance

import (
	"bytes"
	"context"
	"errors"
	"math"
	"time"

	bolt "go.etcd.io/bbolt"
)

// Retention bounds the samples that are kept. Runs and models are never dropped.
type Retention struct {
	// MaxBytes is the most that samples take. They are thinned early, and then the oldest dropped, to stay within it.
	MaxBytes int64
	// MaxAge is how long samples are kept.
	MaxAge time.Duration
}

// DefaultRetention is what the agent keeps unless told otherwise.
var DefaultRetention = Retention{MaxBytes: 10 << 30, MaxAge: 90 * 24 * time.Hour}

// sliceBytes is how many bytes of blocks one transaction of upkeep reads, so that others' commits wait only briefly.
const sliceBytes = 2 << 20

// releaseSlices is how many slices are read before their pages leave resident memory.
const releaseSlices = 16

// errIdle rolls back a transaction that found nothing to do, which spares the disk.
var errIdle = errors.New("nothing to do")

// Compact moves samples on through the tiers and drops those beyond the retention.
// It works in short transactions, and can be stopped between any two.
func (s *Store) Compact(ctx context.Context, now time.Time, keep Retention) error {
	upkeep := upkeep{now: now.UnixMilli(), keep: keep}
	for slices := 0; ctx.Err() == nil; slices++ {
		if slices%releaseSlices == 0 {
			s.db.Release()
		}
		switch err := s.db.Update(upkeep.slice); {
		case errors.Is(err, errIdle):
			return errors.Join(s.explain(upkeep.stuck), s.forgetSeries(ctx))
		case errors.Is(err, errCorrupt):
			upkeep.stuck = err
		case err != nil:
			return err
		}
	}
	return ctx.Err()
}

// sampleBytes is the size that counts against [Retention.MaxBytes].
func sampleBytes(tx *bolt.Tx) (total int64) {
	for level := range tiers {
		total += shelfOf(tx, level).bytes()
	}
	return total
}

type upkeep struct {
	now  int64
	keep Retention
	merger
	read int
	// stuck is why samples cannot move on. They are still dropped in their turn, so the disk does not fill.
	stuck error
}

func (u *upkeep) slice(tx *bolt.Tx) error {
	for u.read = 0; u.read < sliceBytes; {
		before := u.read
		if err := u.step(tx); err != nil {
			return err
		}
		if u.read == 0 {
			return errIdle
		}
		if u.read == before {
			break
		}
	}
	return nil
}

// step does the most pressing piece of work, if there is any.
func (u *upkeep) step(tx *bolt.Tx) error {
	oldest, window := oldestShelf(tx)
	if window == math.MaxInt64 {
		return nil
	}
	if window+oldest.window <= u.now-u.keep.MaxAge.Milliseconds() {
		return u.drop(oldest)
	}
	for level := range hours {
		from, to := shelfOf(tx, level), shelfOf(tx, level+1)
		window, host, found := from.oldest()
		window = floor(window, to.window)
		stay := from.stay
		// Detailed samples may take half of the room, and those by minutes a quarter.
		if level > arrivals && from.bytes() > u.keep.MaxBytes>>level {
			stay = tiers[arrivals].stay
		}
		if found && u.stuck == nil && window+to.window+stay <= u.now {
			return u.promote(from, to, window, host)
		}
	}
	if sampleBytes(tx) > u.keep.MaxBytes {
		return u.drop(oldest)
	}
	return nil
}

// oldestShelf returns the shelf with the earliest window, which is math.MaxInt64 if there are no samples.
func oldestShelf(tx *bolt.Tx) (oldest shelf, earliest int64) {
	earliest = math.MaxInt64
	for level := range tiers {
		shelf := shelfOf(tx, level)
		if window, _, found := shelf.oldest(); found && window <= earliest {
			oldest, earliest = shelf, window
		}
	}
	return oldest, earliest
}

func (u *upkeep) drop(from shelf) error {
	key, block := from.Cursor().First()
	u.read += len(key) + len(block)
	return from.remove(key, block)
}

// promote merges a host's blocks into its one block for a window of the next tier.
func (u *upkeep) promote(from, to shelf, window int64, host string) error {
	key := blockKey(window, host)
	gathered := tracks{}
	if earlier := to.Get(key); earlier != nil {
		if err := gathered.add(earlier); err != nil {
			return err
		}
	}
	var sources []entry
	for key, block := range from.blocks(host, window, window+to.window) {
		if err := gathered.add(block); err != nil {
			return err
		}
		sources = append(sources, entry{key, block})
		u.read += len(key) + len(block)
	}
	merged, err := u.merge(gathered, to.step)
	if err != nil {
		return err
	}
	for _, source := range sources {
		if err := from.remove(source.key, source.value); err != nil {
			return err
		}
	}
	return to.put(key, merged)
}

var forgottenKey = []byte("series forgotten until")

// forgetSeries removes the series whose samples are all gone. It has work at most once a day.
func (s *Store) forgetSeries(ctx context.Context) error {
	const keysAtOnce = 20_000
	for next := []byte{}; next != nil && ctx.Err() == nil; {
		err := s.db.Update(func(tx *bolt.Tx) error {
			_, earliest := oldestShelf(tx)
			today := appendNumber(nil, floor(earliest, day))
			if bytes.Equal(tx.Bucket(notesBucket).Get(forgottenKey), today) {
				return errIdle
			}
			series := tx.Bucket(seriesBucket)
			cursor := series.Cursor()
			var gone [][]byte
			key, value := cursor.Seek(next)
			for seen := 0; key != nil && seen < keysAtOnce; seen++ {
				if spanOf(value).until <= earliest {
					gone = append(gone, key)
				}
				key, value = cursor.Next()
			}
			for _, key := range gone {
				if err := series.Delete(key); err != nil {
					return err
				}
			}
			if next = bytes.Clone(key); next != nil {
				return nil
			}
			return tx.Bucket(notesBucket).Put(forgottenKey, today)
		})
		if errors.Is(err, errIdle) {
			break
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}
