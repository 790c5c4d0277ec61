package placer

import (
	"cmp"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/control"
)

type metrics struct {
	placer        *Placer
	steps         prometheus.Histogram
	ended         *prometheus.CounterVec
	agentFailures prometheus.Counter
	tasks, hosts  *prometheus.Desc
}

func newMetrics(p *Placer, registry prometheus.Registerer) *metrics {
	factory := promauto.With(registry)
	m := &metrics{
		placer: p,
		steps: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "snug_placer_step_seconds", Help: "Time to decide on and commit one batch of events.",
			Buckets: prometheus.ExponentialBuckets(0.001, 4, 7),
		}),
		ended: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "snug_placer_tasks_ended_total", Help: "Tasks that have ended, by final state.",
		}, []string{"state"}),
		agentFailures: factory.NewCounter(prometheus.CounterOpts{
			Name: "snug_placer_sizing_failures_total", Help: "Times that the agent did not answer a request for sizes.",
		}),
		tasks: prometheus.NewDesc("snug_placer_tasks", "Tasks that are waiting or placed.", []string{"state"}, nil),
		hosts: prometheus.NewDesc("snug_placer_hosts", "Hosts, by state.", []string{"state"}, nil),
	}
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "snug_placer_backlog", Help: "Events and commands that wait for the controller.",
	}, func() float64 { return float64(len(p.inbox)) })
	registry.MustRegister(m)
	return m
}

func (m *metrics) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- m.tasks
	descriptions <- m.hosts
}

func (m *metrics) Collect(values chan<- prometheus.Metric) {
	var census control.Census
	m.placer.read(func(c *control.Control) { census = c.Census() })
	values <- prometheus.MustNewConstMetric(m.tasks, prometheus.GaugeValue, float64(census.Waiting), "waiting")
	values <- prometheus.MustNewConstMetric(m.tasks, prometheus.GaugeValue, float64(census.Placed), "placed")
	for _, state := range []cluster.HostState{cluster.HostUp, cluster.HostDrain, cluster.HostOff, cluster.HostLost} {
		values <- prometheus.MustNewConstMetric(m.hosts, prometheus.GaugeValue, float64(census.Hosts[state]), cmp.Or(string(state), "up"))
	}
}
