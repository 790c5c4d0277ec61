package performance

import (
	"bytes"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/snugvm/snug/internal/cluster"
)

// maxClockLead is how far ahead of the agent's clock a sample may be. Later ones would never age.
const maxClockLead = day

// entry is a key and its value.
type entry struct{ key, value []byte }

// sortEntries spares bbolt, which splits pages only at the commit, from shifting them about.
func sortEntries(entries []entry) {
	slices.SortFunc(entries, func(a, b entry) int { return bytes.Compare(a.key, b.key) })
}

// AddSamples commits batches, and returns how many samples it left out for
// an impossible time. Adding a batch again changes nothing.
func (s *Store) AddSamples(batches []cluster.Batch, now time.Time) (skipped int, err error) {
	arrived := arrival{latest: now.UnixMilli() + maxClockLead}
	for i := range batches {
		arrived.add(&batches[i])
	}
	sortEntries(arrived.blocks)
	return arrived.skipped, s.db.Update(func(tx *bolt.Tx) error {
		shelf := shelfOf(tx, arrivals)
		for _, block := range arrived.blocks {
			if err := shelf.put(block.key, block.value); err != nil {
				return err
			}
		}
		return index(tx.Bucket(seriesBucket), batches, arrived.accepts)
	})
}

// arrival turns batches into blocks, outside the transaction.
type arrival struct {
	latest  int64
	writer  blockWriter
	blocks  []entry
	skipped int
}

func (a *arrival) accepts(at int64) bool { return 0 <= at && at <= a.latest }

// add makes a block of each stretch of samples that share a host and a window.
func (a *arrival) add(batch *cluster.Batch) {
	window := func(i int) int64 { return floor(batch.Samples[i].At.UnixMilli(), tiers[arrivals].window) }
	for i := range batch.Samples {
		sample := &batch.Samples[i]
		if p := pointOf(sample); a.accepts(p.at) {
			a.writer.add(sample.VM, []point{p})
		} else {
			a.skipped++
		}
		continues := i+1 < len(batch.Samples) && batch.Samples[i+1].Host == sample.Host && window(i+1) == window(i)
		if !continues && len(a.writer.block) > 0 {
			key := appendName(blockKey(window(i), sample.Host), batch.Monitor)
			for _, part := range []int64{int64(batch.Incarnation), int64(batch.Counter), int64(i)} {
				key = appendNumber(key, part)
			}
			a.blocks = append(a.blocks, entry{key, a.writer.finish()})
		}
	}
}

// span is the days on which a series has samples. Being coarse, it is rewritten only once a day.
type span struct{ from, until int64 }

func spanOf(value []byte) span { return span{number(value), number(value[8:])} }

func (s span) join(other span) span { return span{min(s.from, other.from), max(s.until, other.until)} }

func appendSeriesKey(key []byte, vm, host string) []byte {
	return appendName(appendName(key, vm), host)
}

// index widens the spans of the series in batches.
func index(series *bolt.Bucket, batches []cluster.Batch, accepts func(at int64) bool) error {
	widened := map[string]span{}
	cursor := series.Cursor()
	var key []byte
	for _, batch := range batches {
		for i := range batch.Samples {
			sample := &batch.Samples[i]
			at := sample.At.UnixMilli()
			if !accepts(at) {
				continue
			}
			key = appendSeriesKey(key[:0], sample.VM, sample.Host)
			known, found := widened[string(key)]
			if !found {
				if stored, value := cursor.Seek(key); bytes.Equal(stored, key) {
					known, found = spanOf(value), true
				}
			}
			switch today := (span{floor(at, day), floor(at, day) + day}); {
			case !found:
				widened[string(key)] = today
			case known.join(today) != known:
				widened[string(key)] = known.join(today)
			}
		}
	}
	entries := make([]entry, 0, len(widened))
	for key, span := range widened {
		entries = append(entries, entry{[]byte(key), appendNumber(appendNumber(nil, span.from), span.until)})
	}
	sortEntries(entries)
	for _, entry := range entries {
		if err := series.Put(entry.key, entry.value); err != nil {
			return err
		}
	}
	return nil
}
