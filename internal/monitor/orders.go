package monitor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
)

// attempt is an attempt whose record is open.
type attempt struct {
	record
	// source is nil after a restart, until a driver shows the VM.
	source *source
	// busy is set during a start, stop or move, and actedAt when one ends.
	// What a driver showed before then says nothing of the attempt.
	busy    bool
	actedAt time.Time
	// stopWaits means that a Stop came during another action.
	stopWaits bool
	// abort cancels a start under way.
	abort         context.CancelFunc
	missingSince  time.Time
	placerHasExit bool
	// countedAt is the time of the last reading in the tally, and savedTally the last that was saved for its own sake.
	countedAt  time.Time
	savedTally tally
	// checkpoint is the newest that was seen, and copiedCheckpoint the last that was dealt with.
	checkpoint, copiedCheckpoint string

	// copying is held while a checkpoint is on its way.
	copying sync.Mutex
	// saving keeps an older record from overwriting a newer one.
	saving sync.Mutex
}

// save makes the attempt's record durable as it now is.
func (m *Monitor) save(a *attempt) error {
	a.saving.Lock()
	defer a.saving.Unlock()
	m.mutex.Lock()
	now := a.record
	m.mutex.Unlock()
	return m.ledger.put(now)
}

// find returns an attempt's record, and the attempt too if that is open. Both are nil
// for one never seen. The caller holds the mutex: an attempt is closed before it is dropped.
func (m *Monitor) find(id cluster.Attempt) (*attempt, *record, error) {
	if !id.Valid() {
		return nil, nil, bus.Refuse(fmt.Errorf("%q is no attempt", id))
	}
	if a := m.attempts[id]; a != nil {
		return a, &a.record, nil
	}
	closed, err := m.ledger.closedRecord(id)
	return nil, closed, err
}

// start accepts an attempt, or answers again for one that it knows.
func (m *Monitor) start(order cluster.Start) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	a, known, err := m.find(order.Attempt)
	switch {
	case err != nil:
		return err
	case known != nil && known.Exit != nil:
		return m.repeatExit(a, known)
	case a != nil && !a.busy && a.missingSince.IsZero():
		return bus.Started.Tell(m.conn, cluster.Started{Attempt: order.Attempt, Host: a.Order.Host})
	case known != nil:
		return nil
	}
	s := m.route(order)
	if s == nil && !m.hasSeenEveryDriver() {
		return fmt.Errorf("cannot start %s until every driver has answered", order.Attempt)
	}
	ctx, abort := context.WithCancel(m.life)
	a = &attempt{record: record{Order: order, AcceptedAt: time.Now()}, source: s, busy: true, abort: abort}
	m.attempts[order.Attempt] = a
	m.spawn(func() {
		defer abort()
		m.launch(ctx, a, s, order)
	})
	return nil
}

// repeatExit answers an order for an attempt that has ended, unless its exit is still on its way.
func (m *Monitor) repeatExit(a *attempt, ended *record) error {
	if a != nil && !a.placerHasExit {
		return nil
	}
	return bus.PlacerExits.Tell(m.conn, *ended.Exit)
}

// launch records the order before it acts, so that no restart can start the attempt twice.
func (m *Monitor) launch(ctx context.Context, a *attempt, s *source, order cluster.Start) {
	err := m.save(a)
	if err == nil && s == nil {
		err = fmt.Errorf("host %s has no driver for kind %s", order.Host, order.Request.KindOrDefault())
	}
	if err = cmp.Or(err, ctx.Err()); err == nil {
		err = m.startWithParcels(ctx, s, order)
	}
	if err == nil {
		_ = bus.Started.Tell(m.conn, cluster.Started{Attempt: order.Attempt, Host: order.Host}) // a report says so too
	}
	m.update(func() {
		// A start that is unknown, or cut short by our own closing, is settled by looking.
		if driver.ResultOf(err) == cluster.ResultFailed && m.life.Err() == nil {
			end := driver.FailedStart(err)
			if a.Stop != "" {
				end = &driver.End{}
			}
			a.AcceptedAt = time.Time{}
			m.finish(a, end)
		}
		a.abort = nil
		m.release(a)
	})
}

// release ends an action on the attempt, and has its effect looked at. The caller holds the mutex.
func (m *Monitor) release(a *attempt) {
	a.busy, a.actedAt = false, time.Now()
	if a.source != nil {
		a.source.lookNow.raise()
	}
	if a.stopWaits {
		m.halt(a)
	}
}

// stop records the wish to end an attempt, and acts on it.
func (m *Monitor) stop(order cluster.Stop) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	a, known, err := m.find(order.Attempt)
	switch {
	case err != nil:
		return err
	case known != nil && known.Exit != nil:
		return m.repeatExit(a, known)
	case known != nil && !known.ClosedAt.IsZero():
		return nil // it has moved away and runs on, so the order will be repeated to its new host
	}
	outcome := cmp.Or(order.Outcome, cluster.OutcomeCancelled)
	if a == nil {
		a = &attempt{record: record{Order: cluster.Start{Attempt: order.Attempt, Host: order.Host}, Stop: outcome, Elsewhere: true}}
		m.attempts[order.Attempt] = a
		m.finish(a, &driver.End{Detail: "it was not on this host"})
	} else if a.Stop == "" {
		a.Stop = outcome
		m.halt(a)
	}
	return nil
}

// halt has the driver stop the attempt, after any action under way. The caller holds the mutex.
func (m *Monitor) halt(a *attempt) {
	if a.abort != nil {
		a.abort()
	}
	if a.stopWaits = a.busy; a.busy || a.Exit != nil {
		return
	}
	a.busy = true
	s, order := m.sourceOf(a, &a.record), cluster.Stop{Attempt: a.Order.Attempt, Host: a.Order.Host, Outcome: a.Stop}
	m.spawn(func() {
		// A full disk must not keep a task from being stopped.
		m.warn("cannot record a stop", m.save(a), "attempt", order.Attempt)
		err := errors.New("no driver has it")
		if s != nil {
			err = s.Stop(m.life, order)
		}
		if !errors.Is(err, driver.ErrNotFound) {
			m.warn("cannot stop an attempt yet", err, "attempt", order.Attempt)
		}
		m.update(func() { m.release(a) })
	})
}

func (m *Monitor) resize(order cluster.Resize) error {
	m.mutex.Lock()
	a := m.attempts[order.Attempt]
	running := a != nil && a.Exit == nil
	m.mutex.Unlock()
	if !running {
		return nil
	}
	resizer, err := driverOf[driver.Resizer](m, order.Attempt, "be resized")
	if err != nil {
		return err
	}
	if err := resizer.Resize(m.life, order); err != nil {
		return fmt.Errorf("resize %s: %w", order.Attempt, err)
	}
	m.update(func() { a.Order.Spec, a.actedAt = order.Spec, time.Now() })
	return m.save(a)
}

func (m *Monitor) output(ctx context.Context, _ string, request bus.OutputRequest) ([]byte, error) {
	if request.Offset < 0 {
		return nil, bus.Refuse(errors.New("the offset is negative"))
	}
	keeper, err := driverOf[driver.OutputKeeper](m, request.Attempt, "show its output")
	if err != nil {
		return nil, err
	}
	output, err := keeper.Output(ctx, request.Attempt, request.Offset, bus.MaxOutputBytes)
	if errors.Is(err, driver.ErrNotFound) {
		return nil, m.explainNoOutput(request.Attempt)
	}
	return output, err
}

// explainNoOutput returns nil for an attempt that has printed nothing, and a refusal if its output is gone.
func (m *Monitor) explainNoOutput(id cluster.Attempt) error {
	closed, err := m.ledger.closedRecord(id)
	if closed != nil && time.Since(closed.ClosedAt) > m.config.Grace {
		return bus.Refuse(fmt.Errorf("the output of %s was removed %v after it ended", id, m.config.Grace))
	}
	return err
}

func (m *Monitor) console(ctx context.Context, _ string, request bus.ConsoleRequest) (string, error) {
	console, err := driverOf[driver.Console](m, request.Attempt, "take commands")
	if err != nil {
		return "", err
	}
	reply, err := console.Command(ctx, request.Attempt, request.Console, request.Input)
	if errors.Is(err, driver.ErrNotFound) {
		err = bus.Refuse(err)
	}
	return reply, err
}

// driverOf returns an attempt's driver as a T, or a refusal that says what the attempt cannot do.
func driverOf[T any](m *Monitor, id cluster.Attempt, deed string) (able T, err error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	a, known, err := m.find(id)
	if err != nil {
		return able, err
	}
	if known == nil {
		return able, bus.Refuse(fmt.Errorf("%s is not known to monitor %s", id, m.conn.Name()))
	}
	if s := m.sourceOf(a, known); s != nil {
		if able, is := s.Driver.(T); is {
			return able, nil
		}
	}
	return able, bus.Refuse(fmt.Errorf("%s, of kind %s, cannot %s", id, known.Order.Request.KindOrDefault(), deed))
}
