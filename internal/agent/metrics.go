package agent

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	samples, runs                    prometheus.Counter
	backlog, storeBytes              prometheus.Gauge
	predictions, trainings, failures *prometheus.CounterVec
	requestSeconds                   *prometheus.HistogramVec
}

// newMetrics registers nothing if registerer is nil.
func newMetrics(registerer prometheus.Registerer) metrics {
	const prefix = "snug_agent_"
	factory := promauto.With(registerer)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, labels)
	}
	gauge := func(name, help string) prometheus.Gauge {
		return factory.NewGauge(prometheus.GaugeOpts{Name: prefix + name, Help: help})
	}
	return metrics{
		samples:     counter("samples_total", "Samples committed to the store.").WithLabelValues(),
		runs:        counter("runs_total", "New runs committed to the store.").WithLabelValues(),
		predictions: counter("predictions_total", "Predictions, by the kind of model that made them.", "model"),
		trainings:   counter("trainings_total", "Models refitted, by whether the new one replaced the old.", "replaced"),
		failures:    counter("failures_total", "Background jobs that failed.", "work"),
		backlog:     gauge("backlog_batches", "Batches of samples that wait in JetStream."),
		storeBytes:  gauge("store_bytes", "How much of the performance store is in use."),
		requestSeconds: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: prefix + "request_seconds", Help: "Time taken to answer a request.", Buckets: prometheus.ExponentialBuckets(1e-4, 10, 7),
		}, []string{"request"}),
	}
}
