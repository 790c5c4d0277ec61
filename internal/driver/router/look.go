package router

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/prometheus/procfs"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
)

// Look implements [driver.Driver].
func (d *Driver) Look(ctx context.Context) ([]driver.View, error) {
	// While a lab is being changed, missing routers mean nothing.
	steady := d.changing.TryLock()
	if steady {
		defer d.changing.Unlock()
	}
	entries, err := os.ReadDir(d.config.Dir)
	if err != nil {
		return nil, err
	}
	view := driver.View{Host: cluster.Host{Kinds: []cluster.Kind{cluster.KindRouter}}}
	for _, entry := range entries {
		attempt, _ := cluster.ParseAttempt(entry.Name())
		l, err := d.open(attempt)
		if err != nil {
			view.Partial = view.Partial || !errors.Is(err, driver.ErrNotFound)
			continue
		}
		living := l.living()
		sighting := driver.Sighting{Start: &l.Start, Reading: measure(living), VM: cluster.VM{
			Name: attempt.String(), Attempt: attempt, Kind: cluster.KindRouter, Demand: l.Start.Spec.Demand(),
			Pinned: true, PinnedBecause: "is a lab",
		}}
		if steady {
			sighting.End = l.end(ctx, len(living))
		}
		view.VMs = append(view.VMs, sighting)
	}
	return []driver.View{view}, nil
}

// end is nil while any router of a finished lab runs: its user keeps the rest if one fails.
// It clears away a lab whose building or stopping was cut off.
func (l *lab) end(ctx context.Context, living int) *driver.End {
	switch {
	case l.Built && !l.Stopped && living > 0, l.kill(ctx) != nil:
		return nil
	case l.Stopped:
		return &driver.End{}
	case !l.Built:
		return &driver.End{Outcome: cluster.OutcomeLost, Detail: "its monitor ended while building it"}
	}
	return &driver.End{Outcome: cluster.OutcomeLost, Detail: "its routers are gone: its host may have restarted"}
}

// measure adds up the processes in the sandboxes, through the /proc of each.
func measure(sandboxes []int) driver.Reading {
	var reading driver.Reading
	var seconds, need, footprint float64
	for _, pid := range sandboxes {
		inside, err := procfs.NewFS(fmt.Sprintf("/proc/%d/root/proc", pid))
		if err != nil {
			return reading
		}
		processes, _ := inside.AllProcs()
		for _, process := range processes {
			stat, _ := process.Stat()
			status, _ := process.NewStatus()
			seconds += stat.CPUTime()
			need += float64(status.RssAnon + status.RssShmem)
			footprint += float64(status.VmRSS)
		}
	}
	if len(sandboxes) > 0 {
		reading.Totals.Set(cluster.MetricCPU, seconds)
		reading.Levels.Set(cluster.MetricMemory, need)
		reading.Levels.Set(cluster.MetricFootprint, footprint)
	}
	return reading
}
