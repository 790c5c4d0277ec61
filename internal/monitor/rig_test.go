package monitor

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
	"github.com/snugvm/snug/internal/driver/process"
)

const patience = time.Minute

var quiet = slog.New(slog.DiscardHandler)

func TestMain(m *testing.M) {
	process.Supervise()
	os.Exit(m.Run())
}

// inbox stands in for one topic of the placer or the agent.
type inbox[M any] struct {
	mutex    sync.Mutex
	received []M
	failure  error
}

func listen[M any](r *rig, topic bus.Topic[M, bus.Nothing]) *inbox[M] {
	box := new(inbox[M])
	require.NoError(r.t, topic.Serve(r.listening, r.conn, func(_ context.Context, _ string, message M) (bus.Nothing, error) {
		box.mutex.Lock()
		defer box.mutex.Unlock()
		if box.failure == nil {
			box.received = append(box.received, message)
		}
		return bus.Nothing{}, box.failure
	}))
	return box
}

func (b *inbox[M]) fail(err error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.failure = err
}

func (b *inbox[M]) take() (taken []M) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	taken, b.received = b.received, nil
	return taken
}

// next returns the first message from now or earlier that matches, and drops those before it.
func (b *inbox[M]) next(t testing.TB, matches func(M) bool) (found M) {
	t.Helper()
	require.Eventually(t, func() bool {
		b.mutex.Lock()
		defer b.mutex.Unlock()
		i := slices.IndexFunc(b.received, matches)
		if i >= 0 {
			found, b.received = b.received[i], b.received[i+1:]
		}
		return i >= 0
	}, patience, time.Millisecond)
	return found
}

func anything[M any](M) bool { return true }

// rig is a real NATS server, with inboxes in the placer's and the agent's place.
type rig struct {
	t                       testing.TB
	server                  *bus.Server
	conn                    *bus.Conn
	listening               context.Context
	stopListening           context.CancelFunc
	samples                 *bus.SampleReader
	reports                 *inbox[cluster.Report]
	started                 *inbox[cluster.Started]
	squeezed                *inbox[cluster.Squeezed]
	moved                   *inbox[cluster.Moved]
	placerExits, agentExits *inbox[cluster.Exit]
}

func newRig(t testing.TB) *rig {
	r := newRigWithoutStream(t)
	require.NoError(t, r.samples.Prepare(t.Context()))
	return r
}

func newRigWithoutStream(t testing.TB) *rig {
	server, err := bus.StartServer(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(server.Close)
	r := &rig{t: t, server: server}
	r.conn = r.connect("others")
	r.samples = bus.NewSampleReader(r.conn, 1)
	r.listen()
	return r
}

func (r *rig) listen() {
	r.listening, r.stopListening = context.WithCancel(r.t.Context())
	r.reports, r.started, r.squeezed, r.moved = listen(r, bus.Reports), listen(r, bus.Started), listen(r, bus.Squeezed), listen(r, bus.Moved)
	r.placerExits, r.agentExits = listen(r, bus.PlacerExits), listen(r, bus.AgentExits)
}

func (r *rig) connect(name string) *bus.Conn {
	conn, err := r.server.Connect(name, quiet)
	require.NoError(r.t, err)
	r.t.Cleanup(conn.Close)
	return conn
}

func (r *rig) config() Config {
	return Config{Dir: r.t.TempDir(), Log: quiet, Type: "small", ReportInterval: 20 * time.Millisecond}
}

func (r *rig) monitor(name string, config Config, drivers ...driver.Driver) *Monitor {
	r.t.Helper()
	m, err := Start(r.t.Context(), config, r.connect(name), drivers...)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { require.NoError(r.t, m.Close()) })
	return m
}

func (r *rig) flush(m *Monitor) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	require.NoError(r.t, m.Flush(ctx))
}

func ask[M, R any](r *rig, topic bus.Topic[M, R], monitor string, message M) R {
	r.t.Helper()
	reply, err := topic.AskMonitor(r.t.Context(), r.conn, monitor, message)
	require.NoError(r.t, err)
	return reply
}

// report returns a report of the host that was made after the call.
func (r *rig) report(host string) cluster.Report {
	r.t.Helper()
	r.reports.take()
	var last cluster.Report
	for range 3 {
		last = r.reports.next(r.t, func(report cluster.Report) bool { return report.Host.Name == host })
	}
	return last
}

func (r *rig) awaitVMs(host string, names ...string) cluster.Report {
	r.t.Helper()
	r.reports.take()
	return r.reports.next(r.t, func(report cluster.Report) bool {
		return report.Host.Name == host && slices.Equal(vmNames(report), names)
	})
}

func vmNames(report cluster.Report) (names []string) {
	for _, vm := range report.VMs {
		names = append(names, vm.Name)
	}
	slices.Sort(names)
	return names
}

func guest(task, host string) cluster.Start {
	return cluster.Start{
		Attempt: cluster.Attempt{Task: task, Number: 1}, Host: host, User: "ada", Spec: cluster.Spec{CPU: 1, MemoryBytes: 1 << 30},
		Request: cluster.Request{Kind: cluster.KindKVM, Workload: cluster.Workload{Category: cluster.Web, Image: "shop"}},
	}
}

// hypervisor is a driver whose guests exist only in memory.
type hypervisor struct {
	mutex sync.Mutex
	// remote names the hosts that it stands for. With none it runs on the monitor's own.
	remote  []string
	guests  map[cluster.Attempt]driver.Sighting
	starts  int
	removed []cluster.Attempt
	partial bool
	blind   error
	// onStart may delay or fail a start.
	onStart func(context.Context) error
	// target takes the guests that move, and moveResult is what Migrate then says.
	target     *hypervisor
	moveResult error
}

func newHypervisor(remote ...string) *hypervisor {
	h := &hypervisor{remote: remote, guests: make(map[cluster.Attempt]driver.Sighting)}
	h.target = h
	return h
}

func (h *hypervisor) with(change func()) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	change()
}

func (h *hypervisor) change(attempt cluster.Attempt, change func(*driver.Sighting)) (err error) {
	h.with(func() {
		sighting, exists := h.guests[attempt]
		if !exists {
			err = driver.ErrNotFound
			return
		}
		change(&sighting)
		h.guests[attempt] = sighting
	})
	return err
}

func (h *hypervisor) Look(context.Context) (views []driver.View, err error) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	kinds := []cluster.Kind{cluster.KindKVM}
	if h.remote == nil {
		return []driver.View{{Host: cluster.Host{Kinds: kinds}, VMs: slices.Collect(maps.Values(h.guests)), Partial: h.partial}}, h.blind
	}
	for _, name := range h.remote {
		view := driver.View{Host: cluster.Host{Name: name, Type: "type-" + name, Kinds: kinds}}
		for _, sighting := range h.guests {
			if sighting.VM.Host == name {
				view.VMs = append(view.VMs, sighting)
			}
		}
		views = append(views, view)
	}
	return views, h.blind
}

func (h *hypervisor) Start(ctx context.Context, order cluster.Start) error {
	var hook func(context.Context) error
	h.with(func() { h.starts, hook = h.starts+1, h.onStart })
	var err error
	if hook != nil {
		err = hook(ctx)
	}
	if err == nil || errors.Is(err, driver.ErrUnknown) {
		vm := cluster.VM{Name: order.Attempt.String(), Attempt: order.Attempt, Host: order.Host, Kind: cluster.KindKVM, UUID: "u"}
		h.with(func() { h.guests[order.Attempt] = driver.Sighting{VM: vm, Start: &order} })
	}
	return err
}

func (h *hypervisor) Stop(_ context.Context, order cluster.Stop) error {
	return h.change(order.Attempt, func(s *driver.Sighting) { s.End = &driver.End{} })
}

func (h *hypervisor) Resize(_ context.Context, order cluster.Resize) error {
	return h.change(order.Attempt, func(*driver.Sighting) {})
}

func (h *hypervisor) Migrate(_ context.Context, order cluster.Migrate) error {
	if driver.ResultOf(h.moveResult) != cluster.ResultFailed {
		attempt, _ := cluster.ParseAttempt(order.Move.VM)
		var sighting driver.Sighting
		h.with(func() {
			sighting = h.guests[attempt]
			delete(h.guests, attempt)
		})
		sighting.VM.Host = order.Move.To
		h.target.with(func() { h.target.guests[attempt] = sighting })
	}
	return h.moveResult
}

func (h *hypervisor) Remove(_ context.Context, attempt cluster.Attempt) error {
	h.with(func() {
		delete(h.guests, attempt)
		h.removed = append(h.removed, attempt)
	})
	return nil
}

func (h *hypervisor) Close() error { return nil }

func (h *hypervisor) startCount() (count int) {
	h.with(func() { count = h.starts })
	return count
}

func (h *hypervisor) succeed(attempt cluster.Attempt) {
	_ = h.change(attempt, func(s *driver.Sighting) {
		s.End = &driver.End{Outcome: cluster.OutcomeSucceeded, Used: cluster.Usage{RuntimeSeconds: cluster.Known(2)}}
	})
}

// stopAll cancels every attempt that has not ended. [Monitor.Flush] waits for that.
func (m *Monitor) stopAll() {
	var orders []cluster.Stop
	m.update(func() {
		for id, a := range m.attempts {
			orders = append(orders, cluster.Stop{Attempt: id, Host: a.Order.Host, Outcome: cluster.OutcomeCancelled})
		}
	})
	for _, order := range orders {
		m.warn("cannot stop an attempt", m.stop(order))
	}
}
