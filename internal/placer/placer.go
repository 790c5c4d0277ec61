// Package placer is the daemon that users talk to. It feeds the controller with
// requests and with what the monitors say, commits what it decides, and then carries that out.
package placer

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/control"
	"github.com/snugvm/snug/internal/driver/power"
	"github.com/snugvm/snug/internal/store/ledger"
	"github.com/snugvm/snug/internal/store/parcels"
)

// Config says how a placer runs. Only Dir, Listen and Log are needed.
type Config struct {
	Dir string
	// Listen is the address of the HTTP API. Off loopback it needs CertFile and KeyFile.
	Listen            string
	CertFile, KeyFile string
	Control           control.Settings
	SpeaksFor         bus.Speakers
	// Power gives, by host, the way to switch it on and off.
	Power map[string]power.Config
	// Keep is how long ended tasks and logged actions are kept. The default is 90 days.
	Keep time.Duration
	// LocalUser is whose name the token in the data directory bears.
	LocalUser string
	// Doorway, if set, lets operators add hosts.
	Doorway *Doorway
	Mode    Mode

	Log *slog.Logger
	// Metrics is served at /metrics, with the placer's own added.
	Metrics *prometheus.Registry
}

// Mode says which tasks a placer starts.
type Mode int

// The modes. The last two are for a placer that lasts only as long as one command.
const (
	AllTasks Mode = iota
	OwnTasks      // those submitted to it; any that were waiting go on waiting
	NoTasks
)

// Placer is a running placer.
type Placer struct {
	started time.Time
	config  Config
	conn    *bus.Conn
	ledger  *ledger.Ledger
	tokens  *tokens
	parcels *parcels.Store
	metrics *metrics
	server  *http.Server
	local   Local

	switches map[string]power.Switch // by host

	// mu is held by the loop until its commit is done, so nobody sees what a crash would undo.
	mu sync.Mutex
	// deciding is taken after mu and guards what follows. The loop lets go of it while it waits for the disk.
	deciding    sync.Mutex
	saving      []control.TaskRecord // in the commit under way
	control     *control.Control
	stepped     time.Time
	lastID      int64
	submissions map[string]ledger.Submission // not yet committed
	committed   chan struct{}                // closed, and replaced, whenever a task has changed
	fault       error                        // of the last commit

	inbox chan *job
	// reported is closed once a host has reported.
	reported     chan struct{}
	markReported sync.Once
	alive        context.Context
	stop         context.CancelFunc
	running      sync.WaitGroup
}

// Start opens the placer's store and serves until [Placer.Close].
func Start(config Config, conn *bus.Conn) (_ *Placer, err error) {
	config.Keep = cmp.Or(config.Keep, 90*24*time.Hour)
	config.Metrics = cmp.Or(config.Metrics, prometheus.NewRegistry())
	if err := config.Control.Validate(); err != nil {
		return nil, err
	}
	p := &Placer{started: time.Now(), config: config, conn: conn, inbox: make(chan *job, maxBatch), committed: make(chan struct{}), reported: make(chan struct{})}
	if err := p.preparePower(); err != nil {
		return nil, err
	}
	if p.ledger, err = ledger.Open(config.Dir); err != nil {
		return nil, err
	}
	p.alive, p.stop = context.WithCancel(context.Background())
	defer func() {
		if err != nil {
			err = errors.Join(err, p.Close())
		}
	}()
	if err := p.claim(); err != nil {
		return nil, err
	}
	if p.tokens, err = loadTokens(p.ledger); err != nil {
		return nil, err
	}
	if err := p.restore(); err != nil {
		return nil, err
	}
	p.metrics = newMetrics(p, config.Metrics)
	p.running.Go(p.loop)
	p.running.Go(p.tidy)
	if err := errors.Join(p.openParcels(), p.listenToMonitors()); err != nil {
		return nil, err
	}
	return p, p.serveHTTP()
}

// claim refuses to be a second placer on one NATS, since the two would each book the same room.
func (p *Placer) claim() error {
	ctx, cancel := context.WithTimeout(p.alive, 2*time.Second)
	defer cancel()
	if _, err := bus.PlacerPresent.Ask(ctx, p.conn, bus.Nothing{}); err == nil {
		return errors.New("another placer is active on this NATS, and there can be only one")
	}
	return bus.PlacerPresent.Serve(p.alive, p.conn, func(context.Context, string, bus.Nothing) (bus.Nothing, error) { return bus.Nothing{}, nil })
}

// Local returns how an operator on this machine reaches the placer.
func (p *Placer) Local() Local { return p.local }

// AwaitReport waits until the controller knows what some host is like now.
func (p *Placer) AwaitReport(ctx context.Context) error {
	select {
	case <-p.reported:
		return p.command(ctx, func(*control.Control, time.Time) error { return nil })
	case <-ctx.Done():
		return ctx.Err()
	}
}

// WindDown starts no more tasks, and waits for the processes that are being stopped. A placer of [AllTasks] stops them all.
func (p *Placer) WindDown(ctx context.Context) error {
	for {
		var left int
		var committed chan struct{}
		err := p.command(ctx, func(c *control.Control, now time.Time) error {
			left, committed = c.WindDown(now, p.config.Mode == AllTasks), p.committed
			return nil
		})
		if err != nil || left == 0 {
			return err
		}
		select {
		case <-committed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Close stops serving. Tasks keep running.
func (p *Placer) Close() error {
	p.stop()
	var err error
	if p.server != nil {
		err = p.server.Close()
	}
	p.running.Wait()
	return errors.Join(err, p.ledger.Close())
}

func (p *Placer) tidy() {
	for ticks, releases := time.Tick(time.Hour), time.Tick(5*time.Second); ; {
		select {
		case <-p.alive.Done():
			return
		case <-releases:
			p.ledger.Release()
		case now := <-ticks:
			if err := p.ledger.Prune(now.Add(-p.config.Keep), now.Add(-24*time.Hour)); err != nil {
				p.config.Log.Error("old records could not be deleted", "error", err)
			}
		}
	}
}

// routes builds the API.
func (p *Placer) routes() *api.Server {
	server := api.NewServer(p.tokens.authenticate, p.config.Log)
	p.serveTasks(server)
	p.serveParcels(server)
	p.serveHosts(server)
	p.serveConsolidation(server)
	p.serveModels(server)
	p.tokens.serve(server)
	api.Join.Serve(server, p.join)
	api.ServeBackup(server, p.backup)
	return server
}
