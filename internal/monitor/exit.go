package monitor

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
)

const (
	// agentHeadStart is the longest that an exit waits for the agent before it goes to the
	// placer, which sizes the next task at once and should gain from this run.
	agentHeadStart = time.Second
	answerTimeout  = 10 * time.Second
	// tombstoneLife is how long, beyond the grace period, an ended attempt cannot be started again.
	tombstoneLife = 7 * 24 * time.Hour
)

// finish makes the attempt's exit and has it delivered. The caller holds the mutex.
func (m *Monitor) finish(a *attempt, end *driver.End) {
	exit := &cluster.Exit{
		Attempt: a.Order.Attempt, Workload: a.Order.Request.Workload, Spec: a.Order.Spec, Host: m.hostRef(a.Order.Host),
		Outcome: cmp.Or(end.Outcome, a.Stop, cluster.OutcomeLost), Status: end.Status, Detail: end.Detail, Used: end.Used,
		SeenOff:   end.Outcome == cluster.OutcomeLost && !a.Elsewhere,
		StartedAt: a.AcceptedAt, FinishedAt: cmp.Or(end.At, time.Now()),
	}
	if seconds, known := end.Used.RuntimeSeconds.Get(); known {
		exit.StartedAt = exit.FinishedAt.Add(-cluster.Seconds(seconds).Duration())
	}
	a.Tally.complete(exit)
	a.Exit = exit
	m.spawn(func() {
		// Unrecorded, it is still worth delivering: the driver keeps the end until the record is closed.
		m.warn("cannot record an exit", m.save(a), "attempt", exit.Attempt)
		m.deliver(a)
	})
}

func (m *Monitor) hostRef(name string) cluster.HostRef {
	host := &m.host
	for _, s := range m.sources {
		for view := range s.viewsOf(m, name) {
			if view.Host.Name != "" {
				host = &view.Host
			}
		}
	}
	if host.Name != name {
		return cluster.HostRef{Name: name}
	}
	return cluster.HostRef{Name: name, Type: cluster.HostType{Name: host.Type, Speed: host.Speed}}
}

// deliver hands the exit to the agent and the placer, neither of which waits long for the other.
func (m *Monitor) deliver(a *attempt) {
	exit := *a.Exit
	agentTried, agentDone := newSignal(), make(chan struct{})
	go func() {
		defer close(agentDone)
		defer agentTried.raise()
		// What never started, or is of no known image, makes no run.
		if exit.Image != "" && !exit.StartedAt.IsZero() {
			m.handOver(bus.AgentExits, exit, agentTried)
		}
	}()
	m.pause(agentHeadStart, agentTried)
	if told := m.sendLastParcels(a, exit); m.life.Err() == nil {
		m.handOver(bus.PlacerExits, told, nil)
	}
	m.update(func() { a.placerHasExit = true })
	<-agentDone
	if m.life.Err() == nil {
		m.retire(a)
	}
}

// handOver sends an exit until it is acknowledged or refused, or the monitor closes.
func (m *Monitor) handOver(topic bus.Topic[cluster.Exit, bus.Nothing], exit cluster.Exit, tried signal) {
	m.persist(func(ctx context.Context) error {
		defer tried.raise()
		_, err := topic.Ask(ctx, m.conn, exit)
		if isRefusal(err) {
			m.warn("an exit was refused", err, "attempt", exit.Attempt)
			return nil
		}
		return err
	})
}

func isRefusal(err error) bool {
	_, refused := errors.AsType[*bus.Refusal](err)
	return refused
}

// persist repeats try until it works or the monitor closes.
func (m *Monitor) persist(try func(context.Context) error) {
	delays := newDelays()
	for warned := false; ; {
		ctx, cancel := context.WithTimeout(m.life, answerTimeout)
		err := try(ctx)
		cancel()
		if err != nil && !warned && !errors.Is(err, bus.ErrAway) {
			m.warn("cannot settle an exit yet", err)
			warned = true
		}
		if err == nil || !m.pause(delays.NextBackOff(), nil) {
			return
		}
	}
}

func newDelays() backoff.BackOff {
	delays := backoff.NewExponentialBackOff()
	delays.InitialInterval, delays.MaxInterval = 50*time.Millisecond, 2*time.Second
	return delays
}

// retire closes the record of an attempt that nobody needs to hear more of.
func (m *Monitor) retire(a *attempt) {
	var s *source
	var id cluster.Attempt
	m.update(func() { s, id = m.sourceOf(a, &a.record), a.Order.Attempt })
	m.persist(func(context.Context) error {
		m.update(func() { a.ClosedAt = time.Now() })
		return m.save(a)
	})
	if s != nil && a.Exit != nil && m.life.Err() == nil {
		if archiver, archives := s.Driver.(driver.Archiver); archives {
			m.warn("cannot tidy up after an attempt", unlessNotFound(archiver.Archive(id)), "attempt", id)
		}
	}
	m.update(func() {
		// A closing monitor keeps what it may have failed to record, lest a last order start it again.
		if m.life.Err() == nil {
			delete(m.attempts, id)
		}
	})
}

func unlessNotFound(err error) error {
	if errors.Is(err, driver.ErrNotFound) {
		return nil
	}
	return err
}

// sweep removes what ended attempts left once their grace period is over, and much later forgets them.
func (m *Monitor) sweep() {
	for {
		due := time.Now().Add(-m.config.Grace)
		m.warn("cannot sweep the ledger", errors.Join(
			m.ledger.sweep(removalQueue, due, m.remove),
			m.ledger.sweep(forgettingQueue, due.Add(-tombstoneLife), func(record) bool { return true }),
		))
		if !m.pause(min(max(m.config.Grace/4, m.config.ReportInterval), time.Minute), nil) {
			return
		}
	}
}

// remove reports whether nothing is left of the attempt that this monitor should delete.
func (m *Monitor) remove(closed record) bool {
	if closed.Elsewhere {
		return true
	}
	m.mutex.Lock()
	s, reopened := m.route(closed.Order), m.attempts[closed.Order.Attempt] != nil
	m.mutex.Unlock()
	if reopened || m.life.Err() != nil {
		return false
	}
	if s == nil { // its driver may be turned on again
		return time.Since(closed.ClosedAt) > m.config.Grace+tombstoneLife
	}
	err := unlessNotFound(s.Remove(m.life, closed.Order.Attempt))
	m.warn("cannot remove what an attempt left", err, "attempt", closed.Order.Attempt)
	return err == nil
}
