//go:build !linux

package store

// Release leaves it to the system to take back the pages that have been read.
func (db *DB) Release() {}
