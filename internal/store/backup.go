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
	db, version, err := open(path, format, bolt.Options{ReadOnly: true, PreLoadFreelist: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	return db.View(func(tx *bolt.Tx) error {
		fault := checkPages(tx)
		if fault == nil && contents != nil && version == format.Version() {
			fault = contents(tx)
		}
		if fault != nil {
			return db.Damaged(fault)
		}
		return nil
	})
}

// checkPages prepares the way for bbolt's own check, which trusts a page's length,
// and runs in a goroutine of its own where a fault would end the program.
func checkPages(tx *bolt.Tx) error {
	pages := int(tx.Size()) / tx.DB().Info().PageSize
	for id := 2; id < pages; id++ {
		page, err := tx.Page(id)
		if err != nil {
			return err
		}
		if page.Type != "free" {
			if id += page.OverflowCount; id >= pages {
				return fmt.Errorf("page %d runs past the end", page.ID)
			}
		}
	}
	fault := tx.ForEach(func(_ []byte, bucket *bolt.Bucket) error { return walk(bucket) })
	if fault == nil {
		for found := range tx.Check(bolt.WithKVStringer(shortText{})) {
			fault = cmp.Or(fault, found)
		}
	}
	return fault
}

func walk(bucket *bolt.Bucket) error {
	var previous []byte
	seeker := bucket.Cursor()
	return bucket.ForEach(func(key, value []byte) error {
		if found, _ := seeker.Seek(key); len(key) > bolt.MaxKeySize || !bytes.Equal(found, key) || bytes.Compare(key, previous) <= 0 {
			return fmt.Errorf("the key %s is out of place", shortText{}.KeyToString(key))
		}
		if previous = key; value == nil && bucket.Bucket(key) != nil {
			return walk(bucket.Bucket(key))
		}
		return nil
	})
}

// shortText quotes only the start of a key or value, whose length may be wrong.
type shortText struct{}

func (shortText) KeyToString(key []byte) string { return fmt.Sprintf("%q", key[:min(len(key), 40)]) }

func (s shortText) ValueToString(value []byte) string { return s.KeyToString(value) }
