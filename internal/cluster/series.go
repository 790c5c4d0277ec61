package cluster

import "time"

// SeriesQuery asks for the history of samples. With a VM it selects that VM on every host
// that it was on, with only a Host that host's own samples, and with neither everything.
type SeriesQuery struct {
	Host string `json:"host,omitempty"`
	VM   string `json:"vm,omitempty"`
	// From is the first moment, and Until the one past the last. Zero is no bound.
	From  time.Time `json:"from,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// Step thins the samples to one point in each such span; 0 leaves them as stored.
	Step Seconds `json:"step_s,omitempty"`
	// Metrics are names as in [Metric.String]. None means all.
	Metrics []string `json:"metrics,omitempty"`
	// Cursor is the Next of the page before.
	Cursor string `json:"cursor,omitempty"`
}

// SeriesPage is part of the answer to a [SeriesQuery], in order of VM and then host.
// Its last series may go on in the next page.
type SeriesPage struct {
	Series []Series `json:"series"`
	// Next is empty on the last page.
	Next string `json:"next,omitempty"`
}

// Series is the history of a host, or of a VM while on that host.
type Series struct {
	Host  string      `json:"host"`
	VM    string      `json:"vm,omitempty"`
	Times []time.Time `json:"times"` // of a thinned point, the start of its step
	// Mean and Peak hold, by the name of a metric, a number for each time.
	Mean map[string][]Maybe `json:"mean"`
	Peak map[string][]Maybe `json:"peak"`
}

// ParseMetric is the inverse of [Metric.String].
func ParseMetric(name string) (Metric, error) {
	for metric := range MetricCount {
		if metric.String() == name {
			return metric, nil
		}
	}
	return 0, oneOf("metric", name, metricNames[:])
}
