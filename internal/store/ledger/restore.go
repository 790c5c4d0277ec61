package ledger

import (
	"errors"
	"time"

	"github.com/snugvm/snug/internal/control"
	"github.com/snugvm/snug/internal/store"
)

// Rewind readies the copy of a backup at path for use; see [control.Rewind].
func Rewind(path string, now time.Time) (err error) {
	db, err := store.Open(path, format)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	l := &Ledger{db}
	saved, err := l.Load()
	if err != nil {
		return err
	}
	return l.Save(control.Rewind(now, saved), nil)
}
