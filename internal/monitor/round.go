package monitor

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
	"github.com/snugvm/snug/internal/probe"
)

// rounds makes the reports and the samples. One goroutine owns it.
type rounds struct {
	*Monitor
	reportCount, batchCount uint64
	// used is when each source's views were seen that have been reported.
	used      map[*source]time.Time
	series    map[seriesKey]*series
	sampledAt time.Time
}

// seriesKey has the UUID, so that a guest does not inherit the counters of an earlier one of its name.
type seriesKey struct{ host, vm, uuid string }

// series turns one host's or VM's totals into rates, over both kinds of interval.
type series struct {
	report, sample probe.Meter
	readAt         time.Time
}

// round is what one round has gathered so far.
type round struct {
	reports  map[string]*cluster.Report
	listed   map[cluster.Attempt]bool
	samples  []cluster.Sample
	sampling bool
}

func newRounds(m *Monitor) *rounds {
	return &rounds{Monitor: m, used: make(map[*source]time.Time), series: make(map[seriesKey]*series)}
}

// repeat starts with short pauses, for a placer that comes up just after the monitor.
func (r *rounds) repeat() {
	for pause := 250 * time.Millisecond; r.pause(min(pause, r.config.ReportInterval), r.reportNow); {
		pause = min(2*pause, r.config.ReportInterval)
		r.run(r.life)
	}
}

// run looks at everything once. A slow driver's hosts are reported in the round after it answers.
func (r *rounds) run(ctx context.Context) {
	defer prometheus.NewTimer(r.metrics.roundSeconds).ObserveDuration()
	patience, cancel := context.WithTimeout(ctx, max(r.config.ReportInterval/2, time.Second))
	_ = r.look(patience, r.sources...)
	cancel()

	now := time.Now()
	gathered := &round{
		reports: make(map[string]*cluster.Report), listed: make(map[cluster.Attempt]bool),
		sampling: now.Sub(r.sampledAt) >= r.config.SampleInterval-r.config.ReportInterval/2,
	}
	var own driver.Reading
	if !r.config.RemoteOnly {
		own.Totals, own.Levels = r.probe.Read(ctx)
		report := &cluster.Report{Host: r.host}
		r.measureHost(gathered, report, now, own)
		gathered.reports[r.host.Name] = report
	}
	r.mutex.Lock()
	for _, s := range r.sources {
		r.addSource(gathered, s)
	}
	r.addUnseen(gathered)
	r.mutex.Unlock()

	for _, host := range slices.Sorted(maps.Keys(gathered.reports)) {
		report := gathered.reports[host]
		r.reportCount++
		report.Incarnation, report.Counter = r.incarnation, r.reportCount
		if err := bus.Reports.Tell(r.conn, *report); r.conn.Connected() {
			r.warn("cannot send a report", err, "host", host)
		}
	}
	if gathered.sampling {
		r.sampledAt = now
		r.spoolSamples(gathered.samples)
		forgotten := now.Add(-2 * max(r.config.SampleInterval, lookTimeout))
		maps.DeleteFunc(r.series, func(_ seriesKey, s *series) bool { return s.readAt.Before(forgotten) })
	}
}

func (r *rounds) spoolSamples(samples []cluster.Sample) {
	for chunk := range slices.Chunk(samples, cluster.MaxBatchSamples) {
		r.batchCount++
		r.warn("cannot keep samples", r.spool.add(cluster.Batch{Monitor: r.conn.Name(), Incarnation: r.incarnation, Counter: r.batchCount, Samples: chunk}))
	}
}

// addSource adds a driver's views. An old view of a remote host is no heartbeat,
// so it is left out; one of our own host is the best that there is, and partial.
func (r *rounds) addSource(gathered *round, s *source) {
	fresh := s.seenAt.After(r.used[s])
	r.used[s] = s.seenAt
	isOwn := func(view driver.View) bool { return view.Host.Name == "" }
	if own := gathered.reports[r.host.Name]; own != nil && !fresh && (s.seenAt.IsZero() || slices.ContainsFunc(s.views, isOwn)) {
		own.Partial = true
		if s.failure != nil {
			own.Host.Notes = union(own.Host.Notes, []string{"a driver does not answer: " + s.failure.Error()})
		}
	}
	for i := range s.views {
		view := &s.views[i]
		report := gathered.reports[r.hostOf(view)]
		if report == nil && fresh && !isOwn(*view) {
			report = &cluster.Report{Host: view.Host}
			gathered.reports[view.Host.Name] = report
			r.measureHost(gathered, report, s.seenAt, view.Reading)
		} else if report != nil {
			join(&report.Host, view.Host, fresh)
			report.Partial = report.Partial || !fresh
		} else {
			continue
		}
		report.Partial = report.Partial || view.Partial
		report.Rules = append(report.Rules, view.Rules...)
		for j := range view.VMs {
			r.addSighting(gathered, report, &view.VMs[j], s.seenAt, fresh)
		}
	}
}

// join adds what another driver says of a host. One that names the host knows its cluster, and so describes it best.
func join(host *cluster.Host, other cluster.Host, answers bool) {
	if !answers {
		other.Kinds = nil // so that nothing new is sent to it
	}
	if other.Name != "" {
		*host, other = other, *host
	}
	host.Kinds = union(host.Kinds, other.Kinds)
	host.Features = union(host.Features, other.Features)
	host.Notes = union(host.Notes, other.Notes)
	host.Address, host.SoleUser = cmp.Or(host.Address, other.Address), cmp.Or(host.SoleUser, other.SoleUser)
	if host.Images == nil {
		host.Images = other.Images
	}
	host.AlwaysOn, host.OnBecause = host.AlwaysOn || other.AlwaysOn, cmp.Or(host.OnBecause, other.OnBecause)
}

func union[T cmp.Ordered](a, b []T) []T {
	both := slices.Concat(a, b)
	slices.Sort(both)
	return slices.Compact(both)
}

func (r *rounds) addSighting(gathered *round, report *cluster.Report, sighting *driver.Sighting, at time.Time, fresh bool) {
	vm, a := sighting.VM, r.attempts[sighting.VM.Attempt]
	if sighting.End != nil && (a == nil || a.placerHasExit) {
		return
	}
	vm.Host = report.Host.Name
	var use cluster.Resources
	if fresh && sighting.End == nil {
		values := r.measure(gathered, seriesKey{vm.Host, vm.Name, vm.UUID}, at, sighting.Reading)
		use = useOf(values)
		if a != nil {
			r.count(a, values, at)
		}
	}
	if a != nil && a.Order.Spec.MemoryBytes > 0 {
		vm.Demand = a.Order.Spec.Demand()
	}
	gathered.listed[vm.Attempt] = true
	report.VMs, report.VMUse = append(report.VMs, vm), append(report.VMUse, use)
}

// addUnseen lists the attempts that no driver shows: those still starting, and those whose exit is on its way.
func (r *rounds) addUnseen(gathered *round) {
	for id, a := range r.attempts {
		report := gathered.reports[a.Order.Host]
		gone := a.placerHasExit || a.Exit == nil && (a.Moving || !a.missingSince.IsZero())
		if report != nil && !gathered.listed[id] && !gone {
			vm := cluster.VM{Name: id.String(), Attempt: id, Host: a.Order.Host, Kind: a.Order.Request.KindOrDefault(), Demand: a.Order.Spec.Demand()}
			report.VMs, report.VMUse = append(report.VMs, vm), append(report.VMUse, nil)
		}
	}
}

func (r *rounds) measureHost(gathered *round, report *cluster.Report, at time.Time, reading driver.Reading) {
	values := r.measure(gathered, seriesKey{host: report.Host.Name}, at, reading)
	report.Use = useOf(values)
	if watts, known := values.Get(cluster.MetricWatts); known {
		report.Watts = cluster.Known(watts)
	}
}

// measure returns the values since the last report, and adds a sample if one is due.
func (r *rounds) measure(gathered *round, key seriesKey, at time.Time, reading driver.Reading) cluster.Values {
	s, known := r.series[key]
	if !known {
		s = new(series)
		r.series[key] = s
	}
	s.readAt = at
	if gathered.sampling || !known {
		values := s.sample.Read(at, reading.Totals, reading.Levels)
		// One guest with a name that cannot be stored must not cost the others their samples.
		if gathered.sampling && values != (cluster.Values{}) && (key.vm == "" || cluster.ValidateName(key.vm) == nil) {
			gathered.samples = append(gathered.samples, cluster.Sample{Host: key.host, VM: key.vm, At: at, Values: values})
		}
	}
	return s.report.Read(at, reading.Totals, reading.Levels)
}

// useOf returns the values that are also dimensions of capacity.
func useOf(values cluster.Values) cluster.Resources {
	use := make(cluster.Resources, 2)
	put := func(dimension string, amount float64, known bool) {
		if known && cluster.Known(amount).IsKnown() {
			use[dimension] = amount
		}
	}
	cores, known := values.Get(cluster.MetricCPU)
	put(cluster.CPU, cores, known)
	bytes, known := values.Get(cluster.MetricMemory)
	put(cluster.Memory, bytes, known)
	in, knownIn := values.Get(cluster.MetricNetworkIn)
	out, knownOut := values.Get(cluster.MetricNetworkOut)
	put(cluster.Network, in+out, knownIn && knownOut)
	return use
}
