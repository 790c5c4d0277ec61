package probe

import (
	"time"

	"github.com/snugvm/snug/internal/cluster"
)

// Meter turns the totals of one host or VM into rates. The zero value is ready.
type Meter struct {
	totals cluster.Values
	at     time.Time
}

// Read returns the levels, with the rate of each total since the last call.
// A total that is new, or has gone backwards, has no rate for this interval.
func (m *Meter) Read(at time.Time, totals, levels cluster.Values) cluster.Values {
	seconds := at.Sub(m.at).Seconds()
	for metric := range cluster.MetricCount {
		now, known := totals.Get(metric)
		before, knownBefore := m.totals.Get(metric)
		if known && knownBefore && now >= before && seconds > 0 {
			levels.Set(metric, (now-before)/seconds)
		}
	}
	m.totals, m.at = totals, at
	return levels
}
