package monitor

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"math"
	"path/filepath"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/store"
)

var (
	factsBucket  = []byte("facts")
	openBucket   = []byte("open")   // attempt to record, until both daemons have its exit
	closedBucket = []byte("closed") // attempt to record, so that it is never started again
	// The queues hold the time of closing and the attempt.
	removalQueue    = []byte("to-remove")
	forgettingQueue = []byte("to-forget")

	ledgerFormat = store.Format{Name: "monitor", Steps: []func(*bolt.Tx) error{
		store.CreateBuckets(factsBucket, openBucket, closedBucket, removalQueue, forgettingQueue),
	}}
)

// record is what the ledger keeps of an attempt.
type record struct {
	// Order has the host that the attempt is on now and the spec that it has now.
	Order cluster.Start `json:"order"`
	// AcceptedAt is zero for an attempt whose start this monitor has neither made nor been told of.
	AcceptedAt time.Time `json:"accepted_at,omitzero"`
	Tally      tally     `json:"tally,omitzero"`
	// Stop is the outcome that a Stop asked for.
	Stop cluster.Outcome `json:"stop,omitempty"`
	// Moving means that a move was begun, so the VM's absence is no loss.
	Moving bool          `json:"moving,omitempty"`
	Exit   *cluster.Exit `json:"exit,omitempty"`
	// Elsewhere means that the VM may live on at another host, and use its disks from there.
	Elsewhere bool      `json:"elsewhere,omitempty"`
	ClosedAt  time.Time `json:"closed_at,omitzero"`
}

// ledger is the monitor's durable memory of attempts.
type ledger struct{ db *store.DB }

func openLedger(dir string) (ledger, error) {
	db, err := store.Open(filepath.Join(dir, "monitor.db"), ledgerFormat)
	return ledger{db}, err
}

// nextIncarnation follows the clock too, so that it grows even if the directory is lost.
func (l ledger) nextIncarnation(now time.Time) (incarnation uint64, err error) {
	err = l.db.Update(func(tx *bolt.Tx) error {
		facts := tx.Bucket(factsBucket)
		incarnation = max(facts.Sequence()+1, uint64(now.UnixMilli()))
		return facts.SetSequence(incarnation)
	})
	return incarnation, err
}

// speed returns the score of a processor, and measures it the first time.
func (l ledger) speed(processor string, measure func() float64) (speed float64, err error) {
	key := []byte("speed of " + processor)
	err = l.db.View(func(tx *bolt.Tx) error {
		if bits := tx.Bucket(factsBucket).Get(key); bits != nil {
			speed = math.Float64frombits(binary.BigEndian.Uint64(bits))
		}
		return nil
	})
	if err != nil || speed > 0 {
		return speed, err
	}
	speed = measure()
	return speed, l.db.Update(func(tx *bolt.Tx) error {
		return tx.Bucket(factsBucket).Put(key, binary.BigEndian.AppendUint64(nil, math.Float64bits(speed)))
	})
}

func (l ledger) decode(data []byte) (found record, err error) {
	if err := json.Unmarshal(data, &found); err != nil {
		return found, l.db.Damaged(err)
	}
	return found, nil
}

func (l ledger) openRecords() (records []record, err error) {
	err = l.db.View(func(tx *bolt.Tx) error {
		return tx.Bucket(openBucket).ForEach(func(_, data []byte) error {
			found, err := l.decode(data)
			records = append(records, found)
			return err
		})
	})
	return records, err
}

// closedRecord returns nil if the attempt has none.
func (l ledger) closedRecord(attempt cluster.Attempt) (closed *record, err error) {
	err = l.db.View(func(tx *bolt.Tx) error {
		data := tx.Bucket(closedBucket).Get([]byte(attempt.String()))
		if data == nil {
			return nil
		}
		found, err := l.decode(data)
		closed = &found
		return err
	})
	return closed, err
}

// put stores a record, as closed if it has a time of closing.
func (l ledger) put(r record) error {
	// The ledger never starts anything again, so it has no use for what may hold secrets.
	request := r.Order.Request
	r.Order.Request = cluster.Request{Name: request.Name, Kind: request.Kind, Workload: request.Workload, Outputs: request.Outputs, Repeatable: request.Repeatable}
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	key := []byte(r.Order.Attempt.String())
	return l.db.Update(func(tx *bolt.Tx) error {
		open, closed := tx.Bucket(openBucket), tx.Bucket(closedBucket)
		if r.ClosedAt.IsZero() {
			return errors.Join(open.Put(key, data), closed.Delete(key))
		}
		return errors.Join(closed.Put(key, data), open.Delete(key), tx.Bucket(removalQueue).Put(queueKey(r), nil))
	})
}

func queueKey(r record) []byte {
	return append(binary.BigEndian.AppendUint64(nil, uint64(r.ClosedAt.UnixNano())), r.Order.Attempt.String()...)
}

// sweep visits the records in a queue that closed before a time, and takes out
// those for which visit returns true. From the removal queue they go on to the
// forgetting queue, and from that for good.
func (l ledger) sweep(queue []byte, before time.Time, visit func(record) bool) error {
	const batch = 256
	limit := string(queueKey(record{ClosedAt: before})[:8])
	for from := ""; ; {
		keys, records, err := l.peek(queue, from, limit, batch)
		if err != nil || len(keys) == 0 {
			return err
		}
		from = keys[len(keys)-1] + "\x00"
		var done []string
		for _, key := range keys {
			if found, current := records[key]; !current || visit(found) {
				done = append(done, key)
			}
		}
		if len(done) > 0 {
			if err := l.db.Update(func(tx *bolt.Tx) error { return l.advance(tx, queue, done) }); err != nil {
				return err
			}
		}
	}
}

func (l ledger) peek(queue []byte, from, limit string, count int) (keys []string, records map[string]record, err error) {
	records = make(map[string]record)
	err = l.db.View(func(tx *bolt.Tx) error {
		cursor := tx.Bucket(queue).Cursor()
		for key, _ := cursor.Seek([]byte(from)); key != nil && string(key) < limit && len(keys) < count; key, _ = cursor.Next() {
			keys = append(keys, string(key))
			if found, current := l.queued(tx, string(key)); current {
				records[string(key)] = found
			}
		}
		return nil
	})
	return keys, records, err
}

// queued returns the record of a queue's key, unless the attempt has been opened again since.
func (l ledger) queued(tx *bolt.Tx, key string) (found record, current bool) {
	found, err := l.decode(tx.Bucket(closedBucket).Get([]byte(key[8:])))
	return found, err == nil && string(queueKey(found)) == key
}

func (l ledger) advance(tx *bolt.Tx, queue []byte, keys []string) error {
	for _, key := range keys {
		err := tx.Bucket(queue).Delete([]byte(key))
		if _, current := l.queued(tx, key); current && string(queue) == string(removalQueue) {
			err = errors.Join(err, tx.Bucket(forgettingQueue).Put([]byte(key), nil))
		} else if current {
			err = errors.Join(err, tx.Bucket(closedBucket).Delete([]byte(key[8:])))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
