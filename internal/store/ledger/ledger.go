// Package ledger is the placer's store: tasks, hosts, tokens and the action log.
package ledger

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"path/filepath"

	bolt "go.etcd.io/bbolt"

	"github.com/snugvm/snug/internal/control"
	"github.com/snugvm/snug/internal/store"
)

// FileName is the store's name in the placer's directory.
const FileName = "placer.db"

var (
	tasksBucket       = []byte("tasks")       // ID to control.TaskRecord
	summariesBucket   = []byte("summaries")   // ID to summary, so that a search decodes no task
	submissionsBucket = []byte("submissions") // idempotency key to Submission
	hostsBucket       = []byte("hosts")       // name to control.HostRecord
	actionsBucket     = []byte("actions")     // sequence number to cluster.Action
	tokensBucket      = []byte("tokens")      // ID to Token
	clusterBucket     = []byte("cluster")

	consolidationKey = []byte("consolidation")
)

var format = store.Format{Name: "placer", Steps: []func(*bolt.Tx) error{
	store.CreateBuckets(tasksBucket, summariesBucket, submissionsBucket, hostsBucket, actionsBucket, tokensBucket, clusterBucket),
}}

// Ledger is an open placer store. It is safe for concurrent use.
type Ledger struct{ *store.DB }

// Open opens the store in dir, creating it if need be.
func Open(dir string) (*Ledger, error) {
	db, err := store.Open(filepath.Join(dir, FileName), format)
	if err != nil {
		return nil, err
	}
	return &Ledger{db}, nil
}

// Check reads every record of a store that nobody has open.
func Check(path string) error {
	return store.Check(path, format, func(tx *bolt.Tx) error {
		_, err := load(tx, true)
		return errors.Join(err, each(tx.Bucket(tokensBucket), func(Token) {}))
	})
}

// Save commits the controller's changes together with the submissions that led to them.
func (l *Ledger) Save(changes control.Changes, submissions map[string]Submission) error {
	return l.Update(func(tx *bolt.Tx) error {
		errs := []error{saveTasks(tx, changes.Tasks)}
		for key, submission := range submissions {
			errs = append(errs, put(tx.Bucket(submissionsBucket), []byte(key), submission))
		}
		for _, name := range changes.ForgottenHosts {
			errs = append(errs, tx.Bucket(hostsBucket).Delete([]byte(name)))
		}
		for _, host := range changes.Hosts {
			errs = append(errs, put(tx.Bucket(hostsBucket), []byte(host.Name), host))
		}
		for _, action := range changes.Actions {
			sequence, err := tx.Bucket(actionsBucket).NextSequence()
			errs = append(errs, err, put(tx.Bucket(actionsBucket), binary.BigEndian.AppendUint64(nil, sequence), action))
		}
		if changes.Consolidation != nil {
			errs = append(errs, put(tx.Bucket(clusterBucket), consolidationKey, changes.Consolidation))
		}
		return errors.Join(errs...)
	})
}

// Load returns what a controller needs in order to go on: all but the tasks that have ended.
func (l *Ledger) Load() (saved control.Changes, err error) {
	err = l.View(func(tx *bolt.Tx) error {
		if saved, err = load(tx, false); err != nil {
			return l.Damaged(err)
		}
		return nil
	})
	return saved, err
}

func load(tx *bolt.Tx, endedToo bool) (saved control.Changes, err error) {
	saved.Tasks, err = loadTasks(tx, endedToo)
	if data := tx.Bucket(clusterBucket).Get(consolidationKey); data != nil {
		err = errors.Join(err, json.Unmarshal(data, &saved.Consolidation))
	}
	hostsErr := each(tx.Bucket(hostsBucket), func(host control.HostRecord) { saved.Hosts = append(saved.Hosts, host) })
	return saved, errors.Join(err, hostsErr)
}

func put(bucket *bolt.Bucket, key []byte, record any) error {
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return bucket.Put(key, data)
}

func each[T any](bucket *bolt.Bucket, visit func(T)) error {
	return bucket.ForEach(func(_, data []byte) error {
		var record T
		err := json.Unmarshal(data, &record)
		if err == nil {
			visit(record)
		}
		return err
	})
}

// before puts the cursor on the last key under the given one, or with none on the last of all.
func before(cursor *bolt.Cursor, key []byte) (found, value []byte) {
	if len(key) > 0 {
		if found, _ := cursor.Seek(key); found != nil {
			return cursor.Prev()
		}
	}
	return cursor.Last()
}
