package placer

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/control"
	"github.com/snugvm/snug/internal/store/checkpoint"
)

// checkpoints keeps each task's newest checkpoint for its next attempt.
type checkpoints struct {
	*Placer
	store *checkpoint.Store
}

func (p *Placer) serveCheckpoints() error {
	store, err := checkpoint.Open(filepath.Join(p.config.Dir, "checkpoints"))
	if err != nil {
		return err
	}
	c := checkpoints{p, store}
	p.running.Go(c.prune)
	return errors.Join(bus.PutCheckpoint.Serve(p.alive, p.conn, c.put), bus.GetCheckpoint.Serve(p.alive, p.conn, c.get))
}

// checkHolder keeps one host from another's checkpoints, and a stale copy from overwriting newer work.
func (c checkpoints) checkHolder(monitor string, attempt cluster.Attempt) (err error) {
	c.read(func(state *control.Control) {
		task, known := state.Task(attempt.Task)
		holder, _ := state.MonitorOf(task.Host)
		if !known || task.State.Final() || task.Attempt() != attempt || holder != monitor {
			err = bus.Refuse(fmt.Errorf("monitor %q does not hold the latest attempt at task %q", monitor, attempt.Task))
		}
	})
	return err
}

func (c checkpoints) put(_ context.Context, monitor string, chunk bus.CheckpointChunk) (bus.Nothing, error) {
	allowed := func() error { return c.checkHolder(monitor, chunk.Attempt) }
	err := allowed()
	if err == nil {
		err = c.store.Append(chunk.Attempt, chunk.Offset, chunk.Data)
	}
	if errors.Is(err, checkpoint.ErrTooLarge) {
		err = bus.Refuse(err)
	}
	if err == nil && chunk.Last {
		err = c.store.Commit(chunk.Attempt, chunk.Checksum, allowed)
	}
	return bus.Nothing{}, err
}

func (c checkpoints) get(_ context.Context, monitor string, request bus.CheckpointRequest) ([]byte, error) {
	if err := c.checkHolder(monitor, request.Attempt); err != nil {
		return nil, err
	}
	return c.store.Read(request.Attempt.Task, request.Offset, bus.CheckpointChunkBytes)
}

func (c checkpoints) prune() {
	latest := func(id string) (attempt cluster.Attempt, live bool) {
		c.read(func(state *control.Control) {
			task, known := state.Task(id)
			attempt, live = task.Attempt(), known && !task.State.Final()
		})
		return attempt, live
	}
	for ticks := time.Tick(time.Minute); ; {
		if err := c.store.Prune(latest); err != nil {
			c.config.Log.Error("old checkpoints could not be deleted", "error", err)
		}
		select {
		case <-c.alive.Done():
			return
		case <-ticks:
		}
	}
}
