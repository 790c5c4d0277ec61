// Package store opens, backs up and checks snug's bbolt files. What is in them
// belongs to its subpackages.
package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// Why a store cannot be used. Each comes wrapped with the file's path.
var (
	ErrLocked   = errors.New("is in use by another snug process")
	ErrNewer    = errors.New("was written by a newer snug")
	ErrForeign  = errors.New("is not the expected store")
	ErrDamaged  = errors.New("is damaged")
	ErrDiskFull = errors.New("cannot grow, since the disk is full")
)

// Format describes one kind of store.
type Format struct {
	// Name tells one kind from another, and is kept in the file.
	Name string
	// Steps[i] takes a store from version i to version i+1. The first sets up an empty one.
	Steps []func(*bolt.Tx) error
}

// Version returns the version that this program writes.
func (f Format) Version() uint64 { return uint64(len(f.Steps)) }

// CreateBuckets returns a step that adds buckets.
func CreateBuckets(names ...[]byte) func(*bolt.Tx) error {
	return func(tx *bolt.Tx) error {
		for _, name := range names {
			if _, err := tx.CreateBucket(name); err != nil {
				return err
			}
		}
		return nil
	}
}

var (
	formatBucket = []byte("snug")
	nameKey      = []byte("name")
	versionKey   = []byte("version")
)

// DB is an open store. Its transactions return an error where bbolt would panic on a damaged page.
type DB struct {
	bolt *bolt.DB
	path string
}

// Open opens the store at path for this process alone, creating it if need be,
// and brings it to the format's version in one transaction.
func Open(path string, format Format) (*DB, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	_, err := os.Lstat(path)
	isNew := errors.Is(err, os.ErrNotExist)
	db, version, err := open(path, format, bolt.Options{InitialMmapSize: mapBytes})
	if errors.Is(err, syscall.ENOMEM) {
		// Shared machines often limit a process's address space.
		db, version, err = open(path, format, bolt.Options{})
	}
	if isNew && errors.Is(err, ErrDiskFull) {
		// Half a header would read as a damaged store.
		_ = os.Remove(path)
	}
	if err != nil {
		return nil, err
	}
	// A file that was copied into place may have come with wider rights.
	if err = os.Chmod(path, 0o600); err == nil && version < format.Version() {
		err = db.Update(func(tx *bolt.Tx) error { return format.migrate(tx, version) })
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// mapBytes is the address space that a store starts with. Growing it waits for
// every reader, and so would stall writers behind a backup.
const mapBytes = 32 << 30

func open(path string, format Format, options bolt.Options) (db *DB, version uint64, err error) {
	db = &DB{path: path}
	var file *os.File
	options.Timeout, options.FreelistType = 500*time.Millisecond, bolt.FreelistMapType
	options.OpenFile = func(name string, flag int, mode os.FileMode) (_ *os.File, err error) {
		file, err = os.OpenFile(name, flag, mode)
		return file, err
	}
	err = db.guard(func() (err error) {
		db.bolt, err = bolt.Open(path, 0o600, &options)
		return err
	})
	if err != nil {
		if file != nil {
			// After a panic bbolt still holds its lock.
			_ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN)
			_ = file.Close()
		}
		return nil, 0, db.explainOpen(err)
	}
	db.bolt.AllocSize = 1 << 20 // a small store stays a small file
	err = db.View(func(tx *bolt.Tx) (err error) {
		version, err = db.inspect(tx, format)
		return err
	})
	if err != nil {
		return nil, 0, errors.Join(err, db.Close())
	}
	return db, version, nil
}

func (db *DB) explainOpen(err error) error {
	_, fromSystem := errors.AsType[syscall.Errno](err)
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return fmt.Errorf("%s %w", db.path, ErrLocked)
	case errors.Is(err, ErrDamaged), errors.Is(err, ErrDiskFull):
		return err
	case fromSystem:
		return fmt.Errorf("open the store %s: %w", db.path, err)
	}
	return db.Damaged(fmt.Errorf("it does not read as a store: %w", err))
}

// inspect returns the version of the store, which is 0 if it is empty.
func (db *DB) inspect(tx *bolt.Tx, format Format) (uint64, error) {
	info, err := os.Stat(db.path)
	if err != nil {
		return 0, err
	}
	if info.Size() < tx.Size() {
		return 0, db.Damaged(fmt.Errorf("it is cut short at %d of %d bytes", info.Size(), tx.Size()))
	}
	if first, _ := tx.Cursor().First(); first == nil {
		return 0, nil
	}
	bucket := tx.Bucket(formatBucket)
	if bucket == nil || string(bucket.Get(nameKey)) != format.Name {
		return 0, fmt.Errorf("%s %w: it should be snug's %s store", db.path, ErrForeign, format.Name)
	}
	version := binary.BigEndian.Uint64(bucket.Get(versionKey))
	if version > format.Version() {
		return 0, fmt.Errorf("%s %w: its format is %d, and this one reads up to %d", db.path, ErrNewer, version, format.Version())
	}
	return version, nil
}

func (f Format) migrate(tx *bolt.Tx, from uint64) error {
	for _, step := range f.Steps[from:] {
		if err := step(tx); err != nil {
			return err
		}
	}
	bucket, err := tx.CreateBucketIfNotExists(formatBucket)
	if err != nil {
		return err
	}
	return errors.Join(bucket.Put(nameKey, []byte(f.Name)), bucket.Put(versionKey, binary.BigEndian.AppendUint64(nil, f.Version())))
}

// View runs a read-only transaction.
func (db *DB) View(read func(*bolt.Tx) error) error {
	return db.guardPanic(func() error { return db.bolt.View(read) })
}

// Update runs a transaction, which is on disk if it returns nil and otherwise has changed nothing.
func (db *DB) Update(write func(*bolt.Tx) error) error {
	return db.guard(func() error { return db.bolt.Update(write) })
}

// UsedBytes returns the size of the pages in use. The file also holds free ones, which are used again.
func (db *DB) UsedBytes() (used int64, err error) {
	err = db.View(func(tx *bolt.Tx) error {
		used = tx.Size() - int64(db.bolt.Stats().FreeAlloc)
		return nil
	})
	return used, err
}

// Close waits for open transactions and releases the file.
func (db *DB) Close() error { return db.bolt.Close() }

// Damaged returns the error for contents that make no sense.
func (db *DB) Damaged(cause error) error {
	return fmt.Errorf("%s %w (%w): restore it from a backup", db.path, ErrDamaged, cause)
}

// guard is guardPanic for work that may find the store's disk full.
func (db *DB) guard(work func() error) error {
	err := db.guardPanic(work)
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return fmt.Errorf("%s %w; what it holds is unharmed", db.path, ErrDiskFull)
	}
	return err
}

// guardPanic turns the panics and faults of a damaged file into errors.
func (db *DB) guardPanic(work func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = db.Damaged(fmt.Errorf("%v", cause))
		}
	}()
	return work()
}
