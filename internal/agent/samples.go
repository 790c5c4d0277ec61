package agent

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/store/performance"
)

const compactionInterval = 30 * time.Second

// ingest moves samples from JetStream to the store until the agent stops.
func (a *Agent) ingest(samples *bus.SampleReader) {
	pauses := backoff.ExponentialBackOff{InitialInterval: 250 * time.Millisecond, Multiplier: 2, MaxInterval: 10 * time.Second}
	for a.ctx.Err() == nil {
		backlog, err := samples.Read(a.ctx, a.addSamples)
		if err != nil {
			a.report("take in samples", err)
			a.sleep(pauses.NextBackOff())
			continue
		}
		pauses.Reset()
		a.metrics.backlog.Set(float64(backlog))
	}
}

func (a *Agent) addSamples(batches []cluster.Batch) error {
	var forbidden error
	for i := range batches {
		batches[i].Samples = slices.DeleteFunc(batches[i].Samples, func(sample cluster.Sample) bool {
			err := a.speakers.Check(batches[i].Monitor, sample.Host)
			forbidden = cmp.Or(forbidden, err)
			return err != nil
		})
	}
	if forbidden != nil {
		a.log.Warn("left out samples", "error", forbidden)
	}
	skipped, err := a.store.AddSamples(batches, time.Now())
	if err != nil {
		return err
	}
	if skipped > 0 {
		a.log.Warn("left out samples from an impossible time: check the hosts' clocks", "samples", skipped)
	}
	count := -skipped
	for _, batch := range batches {
		count += len(batch.Samples)
	}
	a.metrics.samples.Add(float64(count))
	return nil
}

func (a *Agent) compaction(keep performance.Retention) func() error {
	return func() error {
		err := a.store.Compact(a.ctx, time.Now(), keep)
		size, sizeErr := a.store.UsedBytes()
		a.metrics.storeBytes.Set(float64(size))
		return errors.Join(err, sizeErr)
	}
}

func (a *Agent) history(_ context.Context, query cluster.SeriesQuery) (cluster.SeriesPage, error) {
	page, err := a.store.History(query)
	if _, bad := errors.AsType[performance.QueryError](err); bad {
		err = bus.Refuse(err)
	}
	return page, err
}
