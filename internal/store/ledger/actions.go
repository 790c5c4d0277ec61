package ledger

import (
	"encoding/binary"
	"encoding/json"

	bolt "go.etcd.io/bbolt"

	"github.com/snugvm/snug/internal/cluster"
)

// Actions returns up to limit entries of the log, newest first, from before the
// numbered one or with 0 from the end. If there are more, next continues the list.
func (l *Ledger) Actions(from uint64, limit int) (actions []cluster.Action, next uint64, err error) {
	var start []byte
	if from > 0 {
		start = binary.BigEndian.AppendUint64(nil, from)
	}
	actions = []cluster.Action{}
	err = l.View(func(tx *bolt.Tx) error {
		cursor := tx.Bucket(actionsBucket).Cursor()
		for key, data := before(cursor, start); key != nil; key, data = cursor.Prev() {
			if len(actions) == limit {
				next = binary.BigEndian.Uint64(key) + 1
				break
			}
			var action cluster.Action
			if err := json.Unmarshal(data, &action); err != nil {
				return l.Damaged(err)
			}
			actions = append(actions, action)
		}
		return nil
	})
	return actions, next, err
}
