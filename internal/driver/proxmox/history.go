package proxmox

import (
	"context"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/snugvm/snug/internal/cluster"
)

// LongestStep is the most time that one point of [Driver.History] stands for.
const LongestStep = 12 * time.Hour

// historyRow is a row of RRD data. A gap is a row with its time alone.
type historyRow struct {
	resource
	Time           number `json:"time"`
	MemoryPressure number `json:"pressurememorysome"` // percent
}

// History passes on the series of each guest that is not stopped, one at a time, for the timeframe
// "week" or "month". A guest whose history cannot be read has none. A peak is the highest mean over a minute.
func (d *Driver) History(ctx context.Context, timeframe string, receive func(cluster.Series)) error {
	s, err := d.survey(ctx, false)
	if err != nil {
		return err
	}
	guests := slices.DeleteFunc(s.sortedGuests(), func(g *guest) bool { return g.isStopped() || !s.nodes[g.Node].online })
	var receiving sync.Mutex
	return each(ctx, d.api, guests, func(ctx context.Context, g *guest) error {
		var means, peaks []historyRow
		for function, rows := range map[string]*[]historyRow{"AVERAGE": &means, "MAX": &peaks} {
			if err := d.api.get(ctx, g.path()+"/rrddata", url.Values{"timeframe": {timeframe}, "cf": {function}}, rows); err != nil {
				return unlessRefused(err)
			}
		}
		receiving.Lock()
		defer receiving.Unlock()
		receive(g.series(means, peaks))
		return nil
	})
}

func (g *guest) series(means, peaks []historyRow) cluster.Series {
	series := cluster.Series{Host: g.Node, VM: g.name(), Mean: map[string][]cluster.Maybe{}, Peak: map[string][]cluster.Maybe{}}
	// The two replies may lie either side of a step, so rows are matched by time.
	position := make(map[number]int, len(means))
	for i, row := range means {
		position[row.Time] = i
		series.Times = append(series.Times, time.Unix(int64(row.Time.Or(0)), 0))
	}
	fill := func(columns map[string][]cluster.Maybe, rows []historyRow) {
		put := func(metric cluster.Metric, i int, value cluster.Maybe) {
			if columns[metric.String()] == nil {
				columns[metric.String()] = make([]cluster.Maybe, len(means))
			}
			columns[metric.String()][i] = value
		}
		for _, row := range rows {
			if i, known := position[row.Time]; known {
				metric, memory := row.memory(g.Type)
				put(metric, i, memory)
				put(cluster.MetricCPU, i, row.CPU.times(row.MaxCPU))
				// A VM's is that of its process on the host, and says nothing of the guest's own memory.
				if g.Type == lxc {
					put(cluster.MetricMemoryPressure, i, row.MemoryPressure.times(number{cluster.Known(0.01)}))
				}
			}
		}
	}
	fill(series.Mean, means)
	fill(series.Peak, peaks)
	return series
}
