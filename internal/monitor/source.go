package monitor

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
)

const lookTimeout = time.Minute

// source is a driver with what it last showed. Each is looked at from its own
// goroutine, so one that hangs holds up no other.
type source struct {
	driver.Driver
	lookNow signal

	// views are from the last look that worked, which ended at seenAt. They are never changed.
	views  []driver.View
	seenAt time.Time
	// triedAt is when the last look began, and failure why it did not work.
	triedAt time.Time
	failure error
}

func (m *Monitor) hostOf(view *driver.View) string { return cmp.Or(view.Host.Name, m.host.Name) }

func (s *source) viewsOf(m *Monitor, host string) iter.Seq[*driver.View] {
	return func(yield func(*driver.View) bool) {
		for i := range s.views {
			if view := &s.views[i]; m.hostOf(view) == host && !yield(view) {
				return
			}
		}
	}
}

// route returns the driver for an order's kind and host, or nil. The caller holds the mutex.
func (m *Monitor) route(order cluster.Start) *source {
	for _, s := range m.sources {
		for view := range s.viewsOf(m, order.Host) {
			if view.Host.Runs(order.Request.KindOrDefault()) {
				return s
			}
		}
	}
	return nil
}

// sourceOf returns the driver of a record, whose attempt is nil if it is closed. The caller holds the mutex.
func (m *Monitor) sourceOf(a *attempt, r *record) *source {
	if a != nil && a.source != nil {
		return a.source
	}
	return m.route(r.Order)
}

func (m *Monitor) hasSeenEveryDriver() bool {
	return !slices.ContainsFunc(m.sources, func(s *source) bool { return s.seenAt.IsZero() })
}

// look returns once each of the sources has been looked at afresh, whether or not that worked.
func (m *Monitor) look(ctx context.Context, sources ...*source) error {
	asked := time.Now()
	for _, s := range sources {
		s.lookNow.raise()
	}
	return m.await(ctx, func() bool {
		return !slices.ContainsFunc(sources, func(s *source) bool { return s.triedAt.Before(asked) })
	})
}

// watch looks at a driver whenever the monitor or the driver asks.
func (m *Monitor) watch(s *source) {
	var changed <-chan struct{}
	if notifier, notifies := s.Driver.(driver.Notifier); notifies {
		changed = notifier.Changed()
	}
	for {
		select {
		case <-s.lookNow:
		case <-changed:
		case <-m.life.Done():
			return
		}
		began := time.Now()
		ctx, cancel := context.WithTimeout(m.life, lookTimeout)
		views, err := s.Look(ctx)
		if cancel(); err != nil {
			m.metrics.failedLooks.Inc()
		}
		m.update(func() {
			if s.failure == nil {
				m.warn("a driver cannot see its hosts", err)
			}
			if s.triedAt, s.failure = began, err; err == nil {
				s.views, s.seenAt = views, time.Now()
				m.settle(s)
			}
		})
	}
}

// settle brings the attempts into line with a driver's new views. The caller holds the mutex.
func (m *Monitor) settle(s *source) {
	seen := make(map[cluster.Attempt]bool)
	complete := make(map[string]bool, len(s.views))
	for i := range s.views {
		view := &s.views[i]
		complete[m.hostOf(view)] = !view.Partial && view.Host.State != cluster.HostLost
		for j := range view.VMs {
			if sighting := &view.VMs[j]; sighting.VM.Attempt != (cluster.Attempt{}) {
				seen[sighting.VM.Attempt] = true
				m.settleSeen(s, m.hostOf(view), sighting)
			}
		}
	}
	for id, a := range m.attempts {
		if !seen[id] && a.heeds(s) && complete[a.Order.Host] && m.sourceOf(a, &a.record) == s {
			m.settleMissing(s, a)
		}
	}
}

// heeds reports whether the source's last look can tell the attempt anything.
func (a *attempt) heeds(s *source) bool {
	return a.Exit == nil && a.ClosedAt.IsZero() && !a.busy && !s.triedAt.Before(a.actedAt)
}

func (m *Monitor) settleSeen(s *source, host string, sighting *driver.Sighting) {
	a := m.attempts[sighting.VM.Attempt]
	if a == nil {
		a = m.adopt(s, host, sighting)
	}
	if a == nil || !a.heeds(s) {
		return
	}
	a.source, a.missingSince, a.Elsewhere = s, time.Time{}, false
	if a.Order.Host != host {
		a.Order.Host, a.Moving = host, false
		m.saveSoon(a)
	}
	if start := sighting.Start; start != nil && sighting.VM.Kind != cluster.KindProcess {
		// A driver gives a guest more than was ordered if its image needs that.
		a.Order.Spec.MemoryBytes = max(a.Order.Spec.MemoryBytes, start.Spec.MemoryBytes)
	}
	m.noteCheckpoint(a, s, sighting)
	switch {
	case sighting.End != nil:
		m.finish(a, sighting.End)
	case a.Stop != "":
		if time.Since(a.actedAt) > m.config.ReportInterval/2 {
			m.halt(a)
		}
	case sighting.Squeezed:
		// It is said again at each look, for as long as it holds.
		_ = bus.Squeezed.Tell(m.conn, cluster.Squeezed{Attempt: a.Order.Attempt, Host: host, MemoryBytes: a.Order.Spec.MemoryBytes})
	}
}

// adopt opens a record for a VM of snug's that has none, as after a move from another monitor's host.
func (m *Monitor) adopt(s *source, host string, sighting *driver.Sighting) *attempt {
	_, closed, err := m.find(sighting.VM.Attempt)
	if err != nil {
		m.warn("cannot adopt a VM", err, "vm", sighting.VM.Name)
		return nil
	}
	// Its end is no news, and a look that began before it closed may be behind.
	if closed != nil && (closed.Exit != nil && sighting.End != nil || s.triedAt.Before(closed.ClosedAt)) {
		return nil
	}
	order := cluster.Start{Request: cluster.Request{Kind: sighting.VM.Kind}, Spec: cluster.Spec{}.With(sighting.VM.Demand)}
	if sighting.Start != nil {
		order = *sighting.Start
	}
	order.Attempt, order.Host = sighting.VM.Attempt, host
	a := &attempt{record: record{Order: order, AcceptedAt: sighting.Past.StartedAt, Tally: tally(sighting.Past.Used)}}
	m.attempts[order.Attempt] = a
	m.saveSoon(a)
	return a
}

func (m *Monitor) saveSoon(a *attempt) {
	id := a.Order.Attempt
	m.spawn(func() { m.warn("cannot record an attempt", m.save(a), "attempt", id) })
}

func (m *Monitor) settleMissing(s *source, a *attempt) {
	if a.missingSince.IsZero() {
		a.missingSince = s.seenAt
	}
	_, canMove := s.Driver.(driver.Migrator)
	a.Elsewhere = canMove
	switch {
	case a.Moving:
		a.ClosedAt = time.Now()
		m.spawn(func() { m.retire(a) })
	case a.Stop != "":
		m.finish(a, &driver.End{})
	// One that was moved by hand is given time to be reported by its new host.
	case !canMove || s.seenAt.Sub(a.missingSince) >= 3*m.config.ReportInterval:
		m.finish(a, &driver.End{Outcome: cluster.OutcomeLost, Detail: "it is no longer on its host"})
	}
}
