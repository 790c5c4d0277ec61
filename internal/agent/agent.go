// Package agent is the daemon that learns. It keeps samples and runs in the
// performance store, trains the predictor on them, and answers the placer over NATS.
package agent

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/robfig/cron/v3"

	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/calib"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format/runs"
	"github.com/snugvm/snug/internal/predict"
	"github.com/snugvm/snug/internal/store/performance"
)

// DefaultSchedule retrains every night at three, local time.
const DefaultSchedule = "0 3 * * *"

// Config sets up an agent. Only Dir is required.
type Config struct {
	// Dir holds the performance store.
	Dir string
	// Schedule is a cron expression for retraining every model.
	Schedule string
	// Retention bounds the samples. A part left zero is that of [performance.DefaultRetention].
	Retention performance.Retention
	// Flavours, if any, are the sizes that specs are rounded up to.
	Flavours []predict.Flavour
	// Replicas is how many NATS servers keep the stream of samples; the default is 1.
	Replicas  int
	SpeaksFor bus.Speakers
	Log       *slog.Logger
	Metrics   prometheus.Registerer
}

// ErrSecondAgent means that another agent already answers on the same NATS.
var ErrSecondAgent = errors.New("another agent is active on this NATS, and there can be only one")

// Agent is a running agent.
type Agent struct {
	log       *slog.Logger
	metrics   metrics
	speakers  bus.Speakers
	store     *performance.Store
	predictor *predict.Predictor

	// ctx ends when the agent stops, and working counts what must end before the store is closed.
	ctx     context.Context
	stop    context.CancelFunc
	working sync.WaitGroup
	// closing keeps new handlers from joining working once Close waits for it.
	closing sync.RWMutex

	// recalled is closed once the predictor has seen the stored runs, or recallErr says why not.
	recalled  chan struct{}
	recallErr error

	commits         chan *commit
	refitDue, saves signal
	snapshots       sync.Map // of *snapshot, by name
}

// Start opens the store and serves until ctx ends or Close is called. It does not wait for the
// stored runs to be read; requests that need them do.
func Start(ctx context.Context, config Config, conn *bus.Conn) (*Agent, error) {
	schedule, err := config.complete()
	if err != nil {
		return nil, err
	}
	starter, err := runs.Options{}.Parse("the starter set", bytes.NewReader(calib.StarterCSV))
	if err != nil {
		return nil, err
	}
	store, err := performance.Open(filepath.Join(config.Dir, performance.FileName))
	if err != nil {
		return nil, err
	}
	a := &Agent{
		log:       config.Log,
		metrics:   newMetrics(config.Metrics),
		speakers:  config.SpeaksFor,
		store:     store,
		predictor: predict.New(predict.Options{Starter: starter.Runs, Flavours: config.Flavours, Now: time.Now}),
		recalled:  make(chan struct{}),
		commits:   make(chan *commit),
		refitDue:  newSignal(),
		saves:     newSignal(),
	}
	a.ctx, a.stop = context.WithCancel(ctx)
	if err := a.start(config, schedule, conn); err != nil {
		return nil, errors.Join(err, a.Close())
	}
	return a, nil
}

func (c *Config) complete() (cron.Schedule, error) {
	c.Log = cmp.Or(c.Log, slog.Default())
	c.Retention.MaxBytes = cmp.Or(c.Retention.MaxBytes, performance.DefaultRetention.MaxBytes)
	c.Retention.MaxAge = cmp.Or(c.Retention.MaxAge, performance.DefaultRetention.MaxAge)
	switch {
	case c.Dir == "":
		return nil, errors.New("the agent needs a directory for its store")
	case c.Retention.MaxBytes < 1<<20:
		return nil, fmt.Errorf("samples need at least 1 MiB, but are given %d bytes", c.Retention.MaxBytes)
	case c.Retention.MaxAge < time.Hour:
		return nil, fmt.Errorf("samples must be kept for at least an hour, not %v", c.Retention.MaxAge)
	case c.Replicas < 0 || c.Replicas > 5:
		return nil, fmt.Errorf("NATS keeps 1 to 5 replicas, not %d", c.Replicas)
	}
	schedule, err := cron.ParseStandard(cmp.Or(c.Schedule, DefaultSchedule))
	if err == nil && schedule.Next(time.Now()).IsZero() {
		err = errors.New("that time never comes")
	}
	if err != nil {
		return nil, fmt.Errorf("the training schedule %q: %w", c.Schedule, err)
	}
	return schedule, nil
}

// natsPatience is how long Start waits for NATS, which it can do without.
const natsPatience = 2 * time.Second

func (a *Agent) start(config Config, schedule cron.Schedule, conn *bus.Conn) error {
	if err := a.store.EachModel(a.predictor.Restore); err != nil {
		return fmt.Errorf("read the models in %s: %w", config.Dir, err)
	}
	ctx, cancel := context.WithTimeout(a.ctx, natsPatience)
	defer cancel()
	if _, err := bus.AgentPresent.Ask(ctx, conn, bus.Nothing{}); err == nil {
		return ErrSecondAgent
	}
	if err := a.serveTopics(conn); err != nil {
		return err
	}
	samples := bus.NewSampleReader(conn, config.Replicas)
	// With the stream there, the monitors' first batches need not wait. Reading tries again and reports.
	_ = samples.Prepare(ctx)

	a.working.Go(func() { a.ingest(samples) })
	a.working.Go(func() { a.every(compactionInterval, "compact the samples", a.compaction(config.Retention)) })
	a.working.Go(func() {
		a.recallErr = a.recall()
		close(a.recalled)
		if a.report("read the stored runs", a.recallErr); a.recallErr != nil {
			return
		}
		a.refitDue.raise()
		a.working.Go(a.commitRuns)
		a.working.Go(func() { a.on(a.refitDue, "refit models", a.refitGrown) })
		a.working.Go(func() { a.on(a.saves, "store models", a.save) })
		a.every(time.Minute, "train on schedule", func() error { return a.trainIfOwed(schedule, time.Now()) })
	})
	return nil
}

// recall shows the predictor every stored run.
func (a *Agent) recall() error {
	err := a.store.EachRun(0, func(_ uint64, run cluster.Run) bool {
		a.predictor.Observe(run)
		return a.ctx.Err() == nil
	})
	return cmp.Or(err, a.ctx.Err())
}

// Close stops the agent and closes its store. What it has acknowledged is already on disk.
func (a *Agent) Close() error {
	a.closing.Lock()
	a.stop()
	a.closing.Unlock()
	a.working.Wait()
	return errors.Join(a.save(), a.store.Close())
}
