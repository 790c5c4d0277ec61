package ledger

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"
)

// pruneBatch is the most records deleted in one transaction, so that no commit waits long behind it.
const pruneBatch = 2000

// Prune deletes tasks that ended and actions that were taken before history,
// and submissions made before keys.
func (l *Ledger) Prune(history, keys time.Time) error {
	return errors.Join(
		l.prune(history, true, tasksBucket, summariesBucket),
		l.prune(history, true, actionsBucket),
		l.prune(keys, false, submissionsBucket),
	)
}

// dated reads the times of any record that can be pruned.
type dated struct {
	At          time.Time `json:"at"`
	SubmittedAt time.Time `json:"submitted_at"`
	FinishedAt  time.Time `json:"finished_at"`
}

// prune deletes from all the buckets the keys whose record in the first is older than cutoff.
func (l *Ledger) prune(cutoff time.Time, inOrder bool, buckets ...[]byte) error {
	var old [][]byte
	err := l.View(func(tx *bolt.Tx) error {
		cursor := tx.Bucket(buckets[0]).Cursor()
		for key, data := cursor.First(); key != nil; key, data = cursor.Next() {
			var record dated
			if err := json.Unmarshal(data, &record); err != nil {
				return l.Damaged(err)
			}
			if inOrder && (record.At.After(cutoff) || record.SubmittedAt.After(cutoff)) {
				break
			}
			if slices.ContainsFunc([]time.Time{record.At, record.FinishedAt}, func(t time.Time) bool { return !t.IsZero() && t.Before(cutoff) }) {
				old = append(old, bytes.Clone(key))
			}
		}
		return nil
	})
	for keys := range slices.Chunk(old, pruneBatch) {
		err = errors.Join(err, l.Update(func(tx *bolt.Tx) (err error) {
			for _, bucket := range buckets {
				for _, key := range keys {
					err = errors.Join(err, tx.Bucket(bucket).Delete(key))
				}
			}
			return err
		}))
	}
	return err
}
