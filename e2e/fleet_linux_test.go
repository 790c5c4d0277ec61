package e2e

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/cluster"
)

const (
	// A generated host has guests that snug did not start, and room for as many tasks, all of one size.
	guestsPerHost, tasksPerHost = 5, 5
	valuesPerSample             = 10
	// These are a monitor's defaults.
	reportInterval, sampleInterval = 5 * time.Second, 10 * time.Second
)

var workloadSize = cluster.Resources{cluster.CPU: 2, cluster.Memory: 4 << 30}

// fleet is generated monitors on real NATS. Each host has its own reports and batches, evenly spread in time.
type fleet struct {
	*site
	hosts   []*generatedHost
	working sync.WaitGroup
	// made counts the samples taken, and late is the furthest that any host fell behind its schedule.
	made, late atomic.Int64
}

type generatedHost struct {
	conn    *bus.Conn
	mutex   sync.Mutex
	report  cluster.Report
	running map[cluster.Attempt]cluster.Start
}

// speaksFor is the setting that lets so many generated monitors in.
func speaksFor(monitors int) string {
	entries := make([]string, monitors)
	for i := range entries {
		entries[i] = fmt.Sprintf("rack%d: [rack%[1]d-*]", i)
	}
	return "speaks_for: {" + strings.Join(entries, ", ") + "}"
}

func startFleet(s *site, monitors, hosts int) *fleet {
	f, client := &fleet{site: s}, s.client(s.operator)
	for i := range monitors {
		conn, own := f.join(client, fmt.Sprint("rack", i)), map[string]*generatedHost{}
		for j := i; j < hosts; j += monitors {
			h := newGeneratedHost(conn, fmt.Sprint(conn.Name(), "-", j), j)
			own[h.report.Host.Name], f.hosts = h, append(f.hosts, h)
		}
		require.NoError(s.t, bus.Start.Serve(s.t.Context(), conn, func(_ context.Context, _ string, order cluster.Start) (bus.Nothing, error) {
			return bus.Nothing{}, own[order.Host].start(order)
		}))
	}
	s.t.Cleanup(f.working.Wait)
	for i, h := range f.hosts {
		first := time.Now().Add(sampleInterval * time.Duration(i) / time.Duration(hosts))
		f.every(first, reportInterval, h.sendReport)
		f.every(first, sampleInterval, func(at time.Time) { f.sendSamples(h, at) })
	}
	return f
}

func (f *fleet) join(client *api.Client, name string) *bus.Conn {
	member, err := api.Join.Call(f.t.Context(), client, api.JoinInput{Body: api.JoinRequest{Name: name}})
	require.NoError(f.t, err)
	signed, err := jwt.ParseDecoratedJWT([]byte(member.Credentials))
	require.NoError(f.t, err)
	key, err := jwt.ParseDecoratedUserNKey([]byte(member.Credentials))
	require.NoError(f.t, err)
	conn, err := bus.Connect(strings.Join(member.URLs, ","), name, slog.Default(),
		nats.UserJWT(func() (string, error) { return signed, nil }, key.Sign), nats.Secure(f.tls()))
	require.NoError(f.t, err)
	f.t.Cleanup(conn.Close)
	return conn
}

func (f *fleet) every(due time.Time, interval time.Duration, do func(due time.Time)) {
	f.working.Go(func() {
		for ; ; due = due.Add(interval) {
			select {
			case <-f.t.Context().Done():
				return
			case <-time.After(time.Until(due)):
			}
			if late := int64(time.Since(due)); late > f.late.Load() {
				f.late.Store(late)
			}
			do(due)
		}
	})
}

// insist repeats what a monitor would keep until it is acknowledged.
func (f *fleet) insist(try func(context.Context) error) {
	for f.t.Context().Err() == nil {
		ctx, cancel := context.WithTimeout(f.t.Context(), 10*time.Second)
		err := try(ctx)
		if cancel(); err == nil {
			return
		}
		time.Sleep(time.Second)
	}
}

func newGeneratedHost(conn *bus.Conn, name string, number int) *generatedHost {
	const slots = guestsPerHost + tasksPerHost
	h := &generatedHost{conn: conn, running: map[cluster.Attempt]cluster.Start{}}
	h.report.Host = cluster.Host{
		Name: name, Type: fmt.Sprint("type-", number%3), Speed: 1, Power: cluster.PowerTable{120, 400},
		Kinds: []cluster.Kind{cluster.KindKVM, cluster.KindProcess}, Labels: map[string]string{"rack": conn.Name()},
		Capacity: cluster.Resources{cluster.CPU: slots * workloadSize[cluster.CPU], cluster.Memory: 64 << 30, cluster.Disk: 4e12, cluster.Network: 1e10},
	}
	for i := range guestsPerHost {
		h.report.VMs = append(h.report.VMs, cluster.VM{
			Name: fmt.Sprint("guest-", number, "-", i), Host: name, Kind: cluster.KindKVM, Demand: workloadSize,
			UUID: fmt.Sprintf("%08x-0000-4000-8000-%012x", number, i),
		})
	}
	return h
}

func (h *generatedHost) start(order cluster.Start) error {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if _, known := h.running[order.Attempt]; !known {
		h.running[order.Attempt] = order
		h.report.VMs = append(h.report.VMs, cluster.VM{
			Name: order.Attempt.String(), Attempt: order.Attempt, Host: order.Host, Kind: cluster.KindProcess, Demand: order.Spec.Demand(),
			Pinned: true, PinnedBecause: "it is a process",
		})
	}
	return bus.Started.Tell(h.conn, cluster.Started{Attempt: order.Attempt, Host: order.Host})
}

func randomUse(workloads float64) cluster.Resources {
	return cluster.Resources{cluster.CPU: workloads * rand.Float64(), cluster.Memory: workloads * float64(1<<30+rand.IntN(1<<30)), cluster.Network: 1e6 * rand.Float64()}
}

func (h *generatedHost) sendReport(time.Time) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.report.Counter++
	report := h.report
	report.Use = randomUse(float64(len(report.VMs)))
	for range report.VMs {
		report.VMUse = append(report.VMUse, randomUse(1))
	}
	_ = bus.Reports.Tell(h.conn, report)
}

func (f *fleet) sendSamples(h *generatedHost, at time.Time) {
	h.mutex.Lock()
	batch := cluster.Batch{Monitor: h.conn.Name(), Samples: make([]cluster.Sample, 1+len(h.report.VMs))}
	for i := range batch.Samples {
		sample := &batch.Samples[i]
		if sample.Host, sample.At = h.report.Host.Name, at; i > 0 {
			sample.VM = h.report.VMs[i-1].Name
		}
		for metric := range cluster.Metric(valuesPerSample) {
			sample.Set(metric, 1e6*rand.Float64())
		}
	}
	h.mutex.Unlock()
	data, err := batch.MarshalBinary()
	if err != nil {
		f.t.Error(err)
		return
	}
	f.made.Add(int64(len(batch.Samples)))
	f.insist(func(ctx context.Context) error { return bus.PublishSamples(ctx, h.conn, data) })
}

// endTask has a task of some host succeed, and reports whether that host had one.
func (f *fleet) endTask() bool {
	h := f.hosts[rand.IntN(len(f.hosts))]
	h.mutex.Lock()
	host, order := h.report.Host, h.running[h.report.VMs[len(h.report.VMs)-1].Attempt]
	h.mutex.Unlock()
	if !order.Attempt.Valid() {
		return false
	}
	exit := cluster.Exit{
		Attempt: order.Attempt, Workload: order.Request.Workload, Spec: order.Spec, Outcome: cluster.OutcomeSucceeded,
		Host:      cluster.HostRef{Name: host.Name, Type: cluster.HostType{Name: host.Type, Speed: host.Speed}},
		StartedAt: time.Now().Add(-time.Hour), FinishedAt: time.Now(),
		Used: cluster.Usage{
			RuntimeSeconds: cluster.Known(3600), CPUSeconds: cluster.Known(3600 * rand.Float64()), PeakMemoryBytes: cluster.Known(randomUse(1)[cluster.Memory]),
		},
	}
	for _, topic := range []bus.Topic[cluster.Exit, bus.Nothing]{bus.AgentExits, bus.PlacerExits} {
		f.insist(func(ctx context.Context) error { _, err := topic.Ask(ctx, h.conn, exit); return err })
	}
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.report.VMs = slices.DeleteFunc(h.report.VMs, func(vm cluster.VM) bool { return vm.Attempt == order.Attempt })
	return true
}
