// Package monitor is the daemon on each host. It measures the host and its VMs,
// carries out the placer's orders through its drivers, and keeps each attempt's
// exit until the agent and the placer have both committed it.
package monitor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"time"

	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
	"github.com/snugvm/snug/internal/probe"
)

// Monitor is a running monitor.
type Monitor struct {
	config      Config
	log         *slog.Logger
	conn        *bus.Conn
	metrics     metrics
	ledger      ledger
	spool       *spool
	probe       *probe.Host
	host        cluster.Host
	sources     []*source
	incarnation uint64
	// reportNow asks for a round before the next is due.
	reportNow signal

	life      context.Context
	end       context.CancelFunc
	spawning  sync.Mutex
	workers   sync.WaitGroup
	closeOnce func() error

	// mutex guards what follows, and the changing parts of attempts and sources.
	mutex    sync.Mutex
	attempts map[cluster.Attempt]*attempt
	moving   map[string]bool
	// changed is closed and replaced when something that [Monitor.await] may wait for has happened.
	changed chan struct{}
}

// Start starts a monitor under the connection's name, which serves until it is
// closed: ctx only bounds the start. The monitor owns the drivers from now on,
// even if it fails. With none it only measures.
func Start(ctx context.Context, config Config, conn *bus.Conn, drivers ...driver.Driver) (*Monitor, error) {
	config = config.withDefaults(conn.Name())
	m := &Monitor{
		config: config, log: config.Log, conn: conn, probe: probe.OpenHost("/"), reportNow: newSignal(),
		attempts: make(map[cluster.Attempt]*attempt), moving: make(map[string]bool), changed: make(chan struct{}),
	}
	m.life, m.end = context.WithCancel(context.WithoutCancel(ctx))
	m.closeOnce = sync.OnceValue(m.close)
	for _, d := range drivers {
		m.sources = append(m.sources, &source{Driver: d, lookNow: newSignal()})
	}
	if err := m.open(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("start the monitor: %w", err), m.Close())
	}
	return m, nil
}

func (m *Monitor) open(ctx context.Context) (err error) {
	if err := m.config.validate(); err != nil {
		return err
	}
	if m.ledger, err = openLedger(m.config.Dir); err != nil {
		return err
	}
	if m.incarnation, err = m.ledger.nextIncarnation(time.Now()); err != nil {
		return err
	}
	if m.host, err = m.describeHost(ctx); err != nil {
		return err
	}
	if m.spool, err = openSpool(filepath.Join(m.config.Dir, "spool"), m.config.SpoolBytes, m.log); err != nil {
		return err
	}
	m.metrics = newMetrics(m)
	records, err := m.ledger.openRecords()
	if err != nil {
		return err
	}
	var undelivered []*attempt
	for _, found := range records {
		a := &attempt{record: found}
		m.update(func() { m.attempts[found.Order.Attempt] = a })
		if found.Exit != nil {
			undelivered = append(undelivered, a)
		}
	}
	for _, s := range m.sources {
		m.spawn(func() { m.watch(s) })
	}
	if err := m.serve(); err != nil {
		return err
	}
	rounds := newRounds(m)
	rounds.run(ctx)
	m.spawn(rounds.repeat)
	m.spawn(m.sendSamples)
	m.spawn(m.sweep)
	for _, a := range undelivered {
		m.spawn(func() { m.deliver(a) })
	}
	return ctx.Err()
}

func (m *Monitor) serve() error {
	return errors.Join(
		bus.Start.Serve(m.life, m.conn, order(m.start)),
		bus.Stop.Serve(m.life, m.conn, order(m.stop)),
		bus.Resize.Serve(m.life, m.conn, order(m.resize)),
		bus.Migrate.Serve(m.life, m.conn, order(m.migrate)),
		bus.Output.Serve(m.life, m.conn, m.output),
		bus.Console.Serve(m.life, m.conn, m.console),
	)
}

func order[O cluster.Order](carryOut func(O) error) func(context.Context, string, O) (bus.Nothing, error) {
	return func(_ context.Context, _ string, message O) (bus.Nothing, error) {
		return bus.Nothing{}, carryOut(message)
	}
}

// Flush returns once every stop under way has ended, and every exit and sample so far has been acknowledged.
func (m *Monitor) Flush(ctx context.Context) error {
	if err := m.look(ctx, m.sources...); err != nil {
		return err
	}
	m.spool.sendNow.raise()
	return m.await(ctx, func() bool {
		for _, a := range m.attempts {
			if a.Exit != nil || a.Stop != "" {
				return false
			}
		}
		return m.spool.isEmpty()
	})
}

// Close stops the monitor and closes its drivers. VMs keep running.
func (m *Monitor) Close() error { return m.closeOnce() }

func (m *Monitor) close() error {
	m.spawning.Lock()
	m.end()
	m.spawning.Unlock()
	m.workers.Wait()
	m.probe.Close()
	var errs []error
	for _, s := range m.sources {
		errs = append(errs, s.Close())
	}
	if m.ledger.db != nil {
		errs = append(errs, m.ledger.db.Close())
	}
	return errors.Join(errs...)
}

// spawn runs work beside the caller, unless the monitor is closing. Close waits for it.
func (m *Monitor) spawn(work func()) {
	m.spawning.Lock()
	defer m.spawning.Unlock()
	if m.life.Err() == nil {
		m.workers.Go(work)
	}
}

// update runs change under the mutex, and wakes those who await.
func (m *Monitor) update(change func()) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	change()
	close(m.changed)
	m.changed = make(chan struct{})
}

// await waits until done, which runs under the mutex, returns true.
func (m *Monitor) await(ctx context.Context, done func() bool) error {
	for {
		m.mutex.Lock()
		isDone, changed := done(), m.changed
		m.mutex.Unlock()
		if isDone {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		case <-m.life.Done():
			return errors.New("the monitor is closed")
		}
	}
}

// pause waits for a time or a signal, and reports whether the monitor still runs.
func (m *Monitor) pause(duration time.Duration, early signal) bool {
	select {
	case <-time.After(duration):
	case <-early:
	case <-m.life.Done():
	}
	return m.life.Err() == nil
}

func (m *Monitor) warn(what string, err error, details ...any) {
	if err != nil && m.life.Err() == nil {
		m.log.Warn(what, append(details, "error", err)...)
	}
}

// signal wakes one goroutine. Raising it twice before that wakes it once.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
