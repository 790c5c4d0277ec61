package ledger

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	bolt "go.etcd.io/bbolt"
	"golang.org/x/sync/errgroup"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/control"
)

// summary is a task's state, user, image and name, and the last two in lower case, joined by NUL, which no name holds.
type summary []byte

func summarise(task *cluster.Task) summary {
	return fmt.Appendf(nil, "%s\x00%s\x00%s\x00%s\x00%s", task.State, task.User, task.Image, task.Name, strings.ToLower(task.Name+"\x00"+task.Image))
}

func (s summary) fields() (state, user, image, name, searchable []byte) {
	state, rest, _ := bytes.Cut(s, []byte{0})
	user, rest, _ = bytes.Cut(rest, []byte{0})
	image, rest, _ = bytes.Cut(rest, []byte{0})
	name, searchable, _ = bytes.Cut(rest, []byte{0})
	return state, user, image, name, searchable
}

func (s summary) ended() bool {
	state, _, _ := bytes.Cut(s, []byte{0})
	return cluster.TaskState(state).Final()
}

func saveTasks(tx *bolt.Tx, records []control.TaskRecord) error {
	tasks, summaries := tx.Bucket(tasksBucket), tx.Bucket(summariesBucket)
	summaries.FillPercent = 0.9 // keys come in order, and a summary hardly grows
	for i := range records {
		record := &records[i]
		if err := errors.Join(put(tasks, []byte(record.ID), record), summaries.Put([]byte(record.ID), summarise(&record.Task))); err != nil {
			return err
		}
	}
	return nil
}

func loadTasks(tx *bolt.Tx, endedToo bool) ([]control.TaskRecord, error) {
	var encoded [][]byte
	tasks, cursor := tx.Bucket(tasksBucket), tx.Bucket(summariesBucket).Cursor()
	for id, value := cursor.First(); id != nil; id, value = cursor.Next() {
		if endedToo || !summary(value).ended() {
			encoded = append(encoded, bytes.Clone(tasks.Get(id)))
		}
	}
	// Decoding is most of the time that a restart takes.
	records := make([]control.TaskRecord, len(encoded))
	var decoders errgroup.Group
	for first, stride := 0, runtime.GOMAXPROCS(0); first < stride; first++ {
		decoders.Go(func() error {
			for i := first; i < len(encoded); i += stride {
				if err := jsonv2.Unmarshal(encoded[i], &records[i]); err != nil {
					return err
				}
				encoded[i] = nil
			}
			return nil
		})
	}
	return records, decoders.Wait()
}

// Task returns a task as last saved.
func (l *Ledger) Task(id string) (task cluster.Task, found bool, err error) {
	found, err = l.get(tasksBucket, id, &task)
	return task, found, err
}

func (l *Ledger) get(bucket []byte, key string, record any) (found bool, err error) {
	err = l.View(func(tx *bolt.Tx) error {
		data := tx.Bucket(bucket).Get([]byte(key))
		if found = data != nil; found {
			return json.Unmarshal(data, record)
		}
		return nil
	})
	return found, err
}

// LastTaskID returns the greatest ID of any task, or "".
func (l *Ledger) LastTaskID() (id string, err error) {
	err = l.View(func(tx *bolt.Tx) error {
		key, _ := tx.Bucket(summariesBucket).Cursor().Last()
		id = string(key)
		return nil
	})
	return id, err
}

// Filter selects tasks. What is left empty selects all.
type Filter struct {
	States            []string
	User, Image, Name string
	// Search is part of the ID, name or image, in any letter case.
	Search string
	// Before is an ID that every task selected precedes.
	Before string
}

// FindTasks returns the IDs of up to limit tasks, newest first.
func (l *Ledger) FindTasks(filter Filter, limit int) (ids []string, err error) {
	search := []byte(strings.ToLower(filter.Search))
	err = l.View(func(tx *bolt.Tx) error {
		cursor := tx.Bucket(summariesBucket).Cursor()
		for id, value := before(cursor, []byte(filter.Before)); id != nil && len(ids) < limit; id, value = cursor.Prev() {
			state, user, image, name, searchable := summary(value).fields()
			if (len(filter.States) == 0 || slices.Contains(filter.States, string(state))) &&
				(filter.User == "" || filter.User == string(user)) &&
				(filter.Image == "" || filter.Image == string(image)) &&
				(filter.Name == "" || filter.Name == string(name)) &&
				(bytes.Contains(searchable, search) || bytes.Contains(id, search)) {
				ids = append(ids, string(id))
			}
		}
		return nil
	})
	return ids, err
}

// Submission remembers what was queued under an idempotency key.
type Submission struct {
	At time.Time `json:"at"`
	// Digest is that of the requests, to tell a repeat from a key that is being reused.
	Digest []byte   `json:"digest"`
	IDs    []string `json:"ids"`
}

// Submission returns what was queued under a key.
func (l *Ledger) Submission(key string) (submission Submission, found bool, err error) {
	found, err = l.get(submissionsBucket, key, &submission)
	return submission, found, err
}
