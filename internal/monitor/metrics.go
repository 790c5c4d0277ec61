package monitor

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	roundSeconds prometheus.Histogram
	failedLooks  prometheus.Counter
}

// newMetrics registers nothing if the configuration has no registerer.
func newMetrics(m *Monitor) metrics {
	const prefix = "snug_monitor_"
	factory := promauto.With(m.config.Metrics)
	attempts := func(name, help string, counts func(*attempt) bool) {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: prefix + name, Help: help}, func() (count float64) {
			m.mutex.Lock()
			defer m.mutex.Unlock()
			for _, a := range m.attempts {
				if counts(a) {
					count++
				}
			}
			return count
		})
	}
	attempts("running_attempts", "Attempts that have been accepted and have not ended.", func(a *attempt) bool { return a.Exit == nil })
	attempts("unacknowledged_exits", "Exits that the agent or the placer has yet to commit.", func(a *attempt) bool { return a.Exit != nil })
	factory.NewGaugeFunc(prometheus.GaugeOpts{Name: prefix + "spooled_bytes", Help: "Samples that wait on disk."},
		func() float64 { return float64(m.spool.bytes.Load()) })
	factory.NewCounterFunc(prometheus.CounterOpts{Name: prefix + "dropped_bytes_total", Help: "Samples dropped from a full spool."},
		func() float64 { return float64(m.spool.droppedBytes.Load()) })
	return metrics{
		roundSeconds: factory.NewHistogram(prometheus.HistogramOpts{
			Name: prefix + "round_seconds", Help: "Time taken to look at everything and report.", Buckets: prometheus.ExponentialBuckets(1e-3, 4, 7),
		}),
		failedLooks: factory.NewCounter(prometheus.CounterOpts{Name: prefix + "failed_looks_total", Help: "Times that a driver could not see its hosts."}),
	}
}
