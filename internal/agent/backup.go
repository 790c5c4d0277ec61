package agent

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"time"

	"github.com/snugvm/snug/internal/bus"
)

const (
	pieceBytes = 512 << 10 // a third more in JSON
	// snapshotPatience is how long a snapshot waits for its reader. While it is open, the store cannot reuse freed pages.
	snapshotPatience = time.Minute
)

var errSnapshotGone = errors.New("the backup was given up, since it stalled or the agent restarted")

// snapshot is a read transaction that is being copied out.
type snapshot struct {
	content io.Reader
	expiry  *time.Timer
	close   func()
}

func (a *Agent) backup(_ context.Context, request bus.BackupRequest) (piece bus.BackupPiece, err error) {
	if piece.Snapshot = request.Snapshot; piece.Snapshot == "" {
		piece.Snapshot = a.takeSnapshot()
	}
	found, ok := a.snapshots.Load(piece.Snapshot)
	if !ok {
		return piece, errSnapshotGone
	}
	open := found.(*snapshot)
	open.expiry.Reset(snapshotPatience)
	var data bytes.Buffer
	if _, err = io.CopyN(&data, open.content, pieceBytes); err != nil {
		open.close()
	}
	if piece.Data, piece.Last = data.Bytes(), errors.Is(err, io.EOF); piece.Last {
		return piece, nil
	}
	return piece, err
}

func (a *Agent) takeSnapshot() (name string) {
	name = rand.Text()
	reader, writer := io.Pipe()
	ctx, cancel := context.WithCancel(a.ctx)
	expiry := time.AfterFunc(snapshotPatience, cancel)
	a.snapshots.Store(name, &snapshot{reader, expiry, cancel})
	context.AfterFunc(ctx, func() {
		expiry.Stop()
		a.snapshots.Delete(name)
		writer.CloseWithError(errSnapshotGone)
	})
	a.working.Go(func() { writer.CloseWithError(a.store.Backup(writer)) })
	return name
}
