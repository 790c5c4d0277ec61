package store

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	bolt "go.etcd.io/bbolt"
)

// Backup writes the store as it is at this moment, while others go on using it.
// What it writes is itself a store.
func (db *DB) Backup(to io.Writer) error {
	return db.View(func(tx *bolt.Tx) error {
		_, err := tx.WriteTo(to)
		return err
	})
}

// Check reads the whole of a store that nobody has open, and reports the first fault. It changes nothing.
// If contents is not nil, it is asked whether what a sound file holds makes sense.
func Check(path string, format Format, contents func(*bolt.Tx) error) (err error) {
	if info, err := os.Stat(path); err == nil && info.Size() == 0 {
		return (&DB{path: path}).Damaged(errors.New("it is empty"))
	}
	db, version, err := open(path, format, true)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	return db.View(func(tx *bolt.Tx) error {
		// bbolt checks in a goroutine of its own, where a fault would end the program, so read everything here first.
		fault := tx.ForEach(func(_ []byte, bucket *bolt.Bucket) error { return walk(bucket) })
		if fault == nil {
			for found := range tx.Check() {
				fault = cmp.Or(fault, found)
			}
		}
		if fault == nil && contents != nil && version == format.Version() {
			fault = contents(tx)
		}
		if fault != nil {
			return db.Damaged(fault)
		}
		return nil
	})
}

func walk(bucket *bolt.Bucket) error {
	var previous []byte
	return bucket.ForEach(func(key, value []byte) error {
		if bytes.Compare(key, previous) <= 0 {
			return fmt.Errorf("the key %.40q is out of order", key)
		}
		if previous = key; value == nil && bucket.Bucket(key) != nil {
			return walk(bucket.Bucket(key))
		}
		return nil
	})
}
