package clusterfile

import (
	"maps"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format"
	"github.com/snugvm/snug/internal/sched"
	"github.com/snugvm/snug/internal/sim"
)

// Variant is a scenario's settings with some of them changed.
type Variant struct {
	Name string
	sim.Settings
}

// readVariants reads a mapping of names to what differs from the simulation's settings.
func (r *reader) readVariants(mapping format.Value) {
	for name, changes := range mapping.Entries() {
		if err := cluster.ValidateName(name); err != nil {
			changes.Failf("the name %w", err)
		}
		variant := Variant{name, r.Scenario.Settings}
		r.readSettings(changes, &variant.Settings)
		r.checkGeneratedVMs(changes, &variant.Settings)
		r.Scenario.Variants = append(r.Scenario.Variants, variant)
	}
}

// readSettings reads over what settings holds, as do the functions that it calls.
func (r *reader) readSettings(value format.Value, settings *sim.Settings) {
	entry := struct {
		sim.Settings
		Migration format.Value `json:"migration"`
		Prices    format.Value `json:"prices"`
		Failures  format.Value `json:"failures"`
		Scheduler format.Value `json:"scheduler"`
		Policy    format.Value `json:"policy"`
	}{Settings: *settings}
	value.Decode(&entry)
	*settings = entry.Settings
	requirePositive(under(value, "duration"), settings.Duration)
	checkInterval(under(value, "interval"), settings.Interval, settings.Duration)
	checkInterval(under(value, "usage_interval"), settings.UsageInterval, settings.Duration)
	if settings.Duration > sim.MaxDuration {
		value.At("duration").Failf("a simulation lasts at most %d years", sim.MaxYears)
	}
	readMigration(entry.Migration, &settings.Migration)
	r.readPrices(entry.Prices, &settings.Prices)
	readFailures(entry.Failures, &settings.Failures)
	readScheduler(entry.Scheduler, &settings.Scheduling)
	readPolicy(entry.Policy, &settings.Policy)
}

func checkInterval(value format.Value, interval, duration cluster.Seconds) {
	requirePositive(value, interval)
	switch {
	case !value.IsSet():
	case interval < sim.MinInterval:
		value.Failf("must be at least %g s", sim.MinInterval)
	case duration/interval > sim.MaxIntervals:
		value.Failf("the duration of %.0f s is more than %d such intervals", duration, sim.MaxIntervals)
	}
}

// under returns the value under a key, which is not set if the key is not there.
func under(mapping format.Value, key string) format.Value {
	if value := mapping.At(key); value != mapping {
		return value
	}
	return format.Value{}
}

// readShare reads a share that is below the whole.
func readShare(value format.Value) float64 {
	var share format.Share
	if value.Decode(&share); share >= 1 {
		value.Failf("must be below 1; a percentage needs its %% sign")
	}
	return float64(share)
}

func readMigration(value format.Value, migration *sim.Migration) {
	entry := struct {
		Bandwidth format.Rate `json:"bandwidth"`
		PerHost   int         `json:"per_host"`
	}{format.Rate(migration.Bandwidth), migration.PerHost}
	value.Decode(&entry)
	requirePositive(under(value, "bandwidth"), entry.Bandwidth)
	requirePositive(under(value, "per_host"), entry.PerHost)
	*migration = sim.Migration{Bandwidth: float64(entry.Bandwidth), PerHost: entry.PerHost}
}

func (r *reader) readPrices(value format.Value, prices *sim.Prices) {
	if !value.IsSet() {
		return
	}
	offered := cluster.Resources{}
	for i := range r.Cluster.Hosts {
		maps.Copy(offered, r.Cluster.Hosts[i].Capacity)
	}
	for name, entry := range value.Entries() {
		price, dimension := entry.Number(), format.Dimension(name)
		switch r.Units[dimension] {
		case format.Bytes:
			price /= humanize.GiByte
		case format.BytesPerSecond:
			price /= humanize.MByte / 8
		}
		switch {
		case strings.EqualFold(name, "kwh"):
			prices.KWh = price
		case name == "host":
			prices.Host = price
		case offered[dimension] > 0:
			prices.Resources = prices.Resources.With(cluster.Resources{dimension: price})
		default:
			entry.Fail(format.Unknown("price", name, append(offered.Dimensions(), "kwh", "host")))
		}
	}
}

func readFailures(value format.Value, failures *sim.Failures) {
	entry := struct {
		sim.Failures
		Probability format.Value     `json:"probability"`
		Detection   *cluster.Seconds `json:"detection"`
		Checkpoint  format.Value     `json:"checkpoint"`
	}{Failures: *failures}
	value.Decode(&entry)
	*failures = entry.Failures
	requirePositive(under(value, "repair"), failures.Repair)
	if entry.Probability.IsSet() {
		failures.Probability = readShare(entry.Probability)
	}
	if entry.Detection != nil {
		failures.Detection = cluster.Known(float64(*entry.Detection))
	}
	readCheckpoint(entry.Checkpoint, &failures.Checkpoint)
}

func readCheckpoint(value format.Value, checkpoint *sim.Checkpoint) {
	entry := struct {
		Every format.Value    `json:"every"`
		Cost  cluster.Seconds `json:"cost"`
	}{Cost: checkpoint.Cost}
	value.Decode(&entry)
	checkpoint.Cost = entry.Cost
	switch every := sim.CheckpointRule(strings.ToLower(entry.Every.Text())); {
	case !entry.Every.IsSet():
	case every == sim.Young || every == sim.Daly:
		checkpoint.Every, checkpoint.Rule = 0, every
	case every == "never":
		checkpoint.Every, checkpoint.Rule = 0, ""
	default:
		seconds, err := format.ParseIn(format.Seconds, entry.Every.Text())
		if checkpoint.Every, checkpoint.Rule = cluster.Seconds(seconds), ""; err != nil || seconds == 0 {
			entry.Every.Failf("%.60q is not a time above 0, young, daly or never", entry.Every.Text())
		}
	}
	if checkpoint.Rule != "" && checkpoint.Cost == 0 {
		value.Failf("the interval of %s follows from what a checkpoint costs: give a cost above 0", checkpoint.Rule)
	}
}

// readScheduler reads a name or a mapping.
func readScheduler(value format.Value, s *sim.Scheduling) {
	entry := struct {
		Name         string          `json:"name"`
		Construction string          `json:"construction"`
		Improvement  string          `json:"improvement"`
		Steps        int             `json:"steps"`
		Every        cluster.Seconds `json:"every"`
		Weights      *struct {
			Makespan  float64 `json:"makespan"`
			FlowTime  float64 `json:"flow_time"`
			Deadlines float64 `json:"deadlines"`
			Energy    float64 `json:"energy"`
		} `json:"weights"`
	}{s.Name, s.Construction, s.Improvement, s.Steps, s.Every, nil}
	if value.IsMapping() {
		value.Decode(&entry)
	} else if value.IsSet() {
		entry.Name = value.Text()
	}
	s.Name, s.Construction, s.Improvement, s.Steps, s.Every = entry.Name, entry.Construction, entry.Improvement, entry.Steps, entry.Every
	if entry.Weights != nil {
		s.Weights = sched.Weights(*entry.Weights)
	}
	_, err := sched.New(s.Options)
	value.Fail(err)
}

// ReadSettings reads a file that has only the keys simulation, compare and script, for a scenario that came from elsewhere.
func ReadSettings(path string, scenario *Scenario) error {
	root, err := format.ReadDocument(path)
	if err != nil {
		return err
	}
	var keys struct {
		Simulation format.Value `json:"simulation"`
		Compare    format.Value `json:"compare"`
		Script     format.Value `json:"script"`
	}
	root.Decode(&keys)
	r := newReader()
	r.Cluster, r.Scenario, r.hosts, r.vms = scenario.Cluster, *scenario, map[string]int{}, map[string]int{}
	r.Units[cluster.Memory], r.Units[cluster.Disk], r.Units[cluster.Network] = format.Bytes, format.Bytes, format.BytesPerSecond
	for i := range r.Cluster.Hosts {
		r.hosts[r.Cluster.Hosts[i].Name] = i
	}
	for i := range r.Cluster.VMs {
		r.vms[r.Cluster.VMs[i].Name] = i
	}
	r.readScenario(&scenarioKeys{Simulation: keys.Simulation, Compare: keys.Compare, Script: keys.Script})
	*scenario = r.Scenario
	scenario.Path = path
	return root.Err()
}
