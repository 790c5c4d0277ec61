package store

import (
	bolt "go.etcd.io/bbolt"
	"golang.org/x/sys/unix"
)

// Release takes the pages that have been read out of the process's resident memory,
// which would otherwise grow to the size of the file. They stay in the page cache.
func (db *DB) Release() {
	// The transaction keeps the map in place. This is only advice, so a failure does no harm.
	_ = db.View(func(tx *bolt.Tx) error {
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, db.bolt.Info().Data, uintptr(tx.Size()), unix.MADV_DONTNEED)
		return nil
	})
}
