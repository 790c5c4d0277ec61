package monitor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
	"github.com/snugvm/snug/internal/format/archive"
)

// startWithParcels starts the attempt, with its inputs and its last checkpoint if its driver takes them.
func (m *Monitor) startWithParcels(ctx context.Context, s *source, order cluster.Start) error {
	carrier, carries := s.Driver.(driver.Carrier)
	if !carries {
		return s.Start(ctx, order)
	}
	parcels := make(map[cluster.Parcel]io.Reader)
	if len(order.Request.Inputs) > 0 || order.Request.Upload != "" {
		parcels[cluster.ParcelInputs] = m.receive(ctx, order.Attempt, cluster.ParcelInputs)
	}
	if order.Attempt.Number > 1 {
		parcels[cluster.ParcelCheckpoint] = m.receive(ctx, order.Attempt, cluster.ParcelCheckpoint)
	}
	return carrier.StartWith(ctx, order, parcels)
}

// receive reads a parcel from the placer, and waits while that is away.
func (m *Monitor) receive(ctx context.Context, id cluster.Attempt, parcel cluster.Parcel) io.Reader {
	return archive.Receive(func(offset int64) ([]byte, error) {
		return backoff.Retry(ctx, func() ([]byte, error) {
			ctx, cancel := context.WithTimeout(ctx, answerTimeout)
			defer cancel()
			data, err := bus.GetParcel.Ask(ctx, m.conn, bus.ParcelRequest{Attempt: id, Parcel: parcel, Offset: offset})
			if err != nil && !errors.Is(err, bus.ErrAway) {
				err = backoff.Permanent(err)
			}
			return data, err
		}, backoff.WithBackOff(newDelays()), backoff.WithMaxElapsedTime(0))
	})
}

// send gives the placer a parcel. If again is set, the fault was not the parcel's, and another try may work.
func (m *Monitor) send(carrier driver.Carrier, id cluster.Attempt, parcel cluster.Parcel) (again bool, err error) {
	pack := func(w io.Writer) error { return carrier.Pack(id, parcel, w) }
	err = archive.Send(pack, bus.PieceBytes, func(piece cluster.Piece) error {
		// The last piece waits for the whole parcel to reach the placer's disk.
		ctx, cancel := context.WithTimeout(m.life, answerTimeout*time.Duration(1+piece.Offset>>26))
		defer cancel()
		_, err := bus.PutParcel.Ask(ctx, m.conn, bus.ParcelPiece{Attempt: id, Parcel: parcel, Piece: piece})
		again = err != nil && !isRefusal(err)
		return err
	})
	return again, err
}

// noteCheckpoint has a checkpoint copied if it is new. The caller holds the mutex.
func (m *Monitor) noteCheckpoint(a *attempt, s *source, sighting *driver.Sighting) {
	carrier, carries := s.Driver.(driver.Carrier)
	if !carries || !a.Order.Request.MayRepeat() {
		return
	}
	a.checkpoint = sighting.Checkpoint
	if id := a.Order.Attempt; sighting.End == nil && a.checkpoint != a.copiedCheckpoint && a.copying.TryLock() {
		m.spawn(func() {
			defer a.copying.Unlock()
			m.copyCheckpoint(a, id, carrier)
		})
	}
}

// copyCheckpoint tries once: the next look tries again. The caller holds a.copying.
func (m *Monitor) copyCheckpoint(a *attempt, id cluster.Attempt, carrier driver.Carrier) {
	m.mutex.Lock()
	version, isNew := a.checkpoint, a.checkpoint != a.copiedCheckpoint
	m.mutex.Unlock()
	if !isNew {
		return
	}
	again, err := m.send(carrier, id, cluster.ParcelCheckpoint)
	if !again {
		m.update(func() { a.copiedCheckpoint = version })
	}
	if !errors.Is(err, bus.ErrAway) {
		m.warn("cannot copy a checkpoint", unlessNotFound(err), "attempt", id)
	}
}

// sendLastParcels sends what must be with the placer before the exit is, and returns the exit as it then stands.
func (m *Monitor) sendLastParcels(a *attempt, exit cluster.Exit) cluster.Exit {
	m.mutex.Lock()
	hasOutputs, hasCheckpoint := len(a.Order.Request.Outputs) > 0, a.checkpoint != ""
	m.mutex.Unlock()
	if exit.StartedAt.IsZero() || !hasOutputs && !hasCheckpoint {
		return exit
	}
	carrier, err := driverOf[driver.Carrier](m, exit.Attempt, "send files")
	switch mayRunAgain := exit.Outcome == cluster.OutcomeOutOfMemory || exit.Outcome == cluster.OutcomeLost; {
	case err != nil:
	case mayRunAgain:
		a.copying.Lock()
		defer a.copying.Unlock()
		m.copyCheckpoint(a, exit.Attempt, carrier)
	case hasOutputs && exit.Outcome != cluster.OutcomeCancelled:
		m.persist(func(context.Context) error {
			var again bool
			if again, err = m.send(carrier, exit.Attempt, cluster.ParcelOutputs); again {
				return err
			}
			return nil
		})
	}
	if err != nil && exit.Outcome == cluster.OutcomeSucceeded {
		exit.Outcome, exit.Detail = cluster.OutcomeFailed, fmt.Sprint("its outputs could not be collected: ", err)
	}
	return exit
}
