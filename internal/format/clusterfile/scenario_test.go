package clusterfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/sched"
	"github.com/snugvm/snug/internal/sim"
)

const scenarioStart = `hosts: [{name: h, count: 2, capacity: {cpu: 8, memory: 8GiB}}]
vms:
  - {name: plain, demand: {cpu: 1}}
`

const fullScenario = scenarioStart + `  - {name: a, count: 2, demand: {cpu: 4, memory: 1GiB}, usage: {CPU: [24, 34], memory: 50}, arrives: 1m, leaves: 600s}
  - {name: b, demand: {cpu: 2}, speed: 1000, sharing: Time, spare: true}
tasks:
  - {name: t, count: 2, length: 15000, arrives: 22.5, vm: b, deadline: 1m}
  - {name: u, runtimes: {a-1: 12.5, b: 1m}, cores: 2}
script:
  - {at: 0, move: a-1, to: h-2}
  - {at: 1h, fail: h-1, repair: 2h}
workload:
  tasks: [{name: drawn, count: 9, runtime: [1s, 1m], gap: 5s}]
  vms: [{name: drawn, count: 3, sizes: [{cpu: 1}], usage: {cpu: {mean: [10, 30], daily: 20%}}}]
simulation:
  duration: 24h
  migration: {bandwidth: 500Mbit, per_host: 3}
  power: {boot: 2m, cooling: 0.4}
  prices: {kwh: 0.3, memory: 2}
  failures: {probability: 1%, detection: 0, checkpoint: {every: daly, cost: 5}}
  scheduler: {name: search, weights: {flow_time: 2}}
compare:
  fixed: {failures: {checkpoint: {every: 10m}}, scheduler: mct}
`

func TestAScenarioIsRead(t *testing.T) {
	file, err := Parse("s.yaml", strings.NewReader(fullScenario))
	require.NoError(t, err)
	s := file.Scenario
	traced := sim.Life{Usage: map[string][]float64{"cpu": {24, 34}, "memory": {50}}, Arrives: 60, Leaves: 600}
	require.Equal(t, []sim.Life{{}, traced, traced, {Speed: 1000, Sharing: sim.TimeShared, Spare: true}}, s.Lives)
	require.Equal(t, []sim.Task{
		{Name: "t-2", Length: 15000, Cores: 1, Arrives: 22.5, Deadline: 60, VM: "b", Line: 7},
		{Name: "u", Runtimes: map[string]float64{"a-1": 12.5, "b": 60}, Cores: 2, Line: 8},
	}, s.Tasks[1:])
	require.Equal(t, []sim.Action{{Move: "a-1", To: "h-2"}, {At: 3600, Fail: "h-1", Repair: 7200}}, s.Script)
	require.Equal(t, sim.TaskGroup{Name: "drawn", Count: 9, Runtime: sim.Range{Low: 1, High: 60}, Gap: 5, Line: 13}, s.Workload.Tasks[0])
	require.Equal(t, sim.Pattern{Mean: sim.Range{Low: 10, High: 30}, Daily: 0.2}, s.Workload.VMs[0].Usage["cpu"])
	require.Equal(t, sim.Recent{"cpu": {0.96, 1.36}, "memory": {1 << 29}}, s.Recent()["a-1"])

	settings := sim.Settings{
		Duration:   86400,
		Migration:  sim.Migration{Bandwidth: 62.5e6, PerHost: 3},
		Power:      sim.Power{Boot: 120, Cooling: 0.4},
		Prices:     sim.Prices{KWh: 0.3, Resources: cluster.Resources{"memory": 2.0 / (1 << 30)}},
		Failures:   sim.Failures{Probability: 0.01, Detection: cluster.Known(0), Checkpoint: sim.Checkpoint{Rule: sim.Daly, Cost: 5}},
		Scheduling: sim.Scheduling{Options: sched.Options{Name: "search", Weights: sched.Weights{FlowTime: 2}}},
	}
	require.Equal(t, settings, s.Settings)
	settings.Failures.Checkpoint, settings.Scheduling.Name = sim.Checkpoint{Every: 600, Cost: 5}, "mct"
	require.Equal(t, []Variant{{"fixed", settings}}, s.Variants)
}

func TestABadScenarioNamesLineAndCause(t *testing.T) {
	for line, cause := range map[string]string{
		"  - {name: a, demand: {cpu: 1}, usage: {memory: [1]}}":  "a demand only for cpu",
		"  - {name: a, demand: {cpu: 1}, usage: {cpu: []}}":      "no samples",
		"  - {name: a, demand: {cpu: 1}, usage: {cpu: [1, -2]}}": "negative",
		"  - {name: a, demand: {cpu: 1}, arrives: 9, leaves: 5}": "must leave after it arrives",
		"  - {name: a, demand: {cpu: 1}, sharing: spaces}":       `did you mean "space"`,
		"tasks: [{name: t}]":                                                    "exactly one of length",
		"tasks: [{name: t, length: 1, vm: plan}]":                               `did you mean "plain"`,
		"tasks: [{name: t, runtimes: {other: 1}}]":                              `unknown VM "other"`,
		"tasks: [{name: t, length: 1, cores: 0}]":                               "above 0",
		"tasks: [{name: t, length: 1}, {name: t, length: 2}]":                   "used twice",
		"tasks: [{name: t, length: 1, count: 1e9}]":                             "at most",
		"script: [{at: 1, fail: h}]":                                            "named h-1, h-2",
		"traces: log.swf":                                                       "expected a list",
		"script: [{fail: h-1}]":                                                 "needs a time",
		"script: [{at: 1, move: plain}]":                                        "go together",
		"simulation: {interval: 1e-9}":                                          "at least",
		"simulation: {interval: 0.01, duration: 30d}":                           "such intervals",
		"simulation: {duration: 1e12}":                                          "100 years",
		"simulation: {interval: 0}":                                             "above 0",
		"simulation: {failures: {probability: 2}}":                              "below 1",
		"simulation: {failures: {checkpoint: {every: young}}}":                  "give a cost",
		"simulation: {scheduler: fastest}":                                      "unknown scheduler",
		"simulation: {prices: {gpu: 1}}":                                        "unknown price",
		"workload: {vms: [{name: g, sizes: [{cpu: 1}]}]}":                       "need simulation.duration",
		"workload: {tasks: [{name: g, length: [3, 1]}]}":                        "[lowest, highest]",
		"workload: {tasks: [{name: g, length: 1}, {name: g, length: 1}]}":       "in use",
		"compare: {quick: {migration: {bandwidth: 1GiB}}, slow: {seed: 1}}    ": "must be a rate",
	} {
		_, err := Parse("s.yaml", strings.NewReader(scenarioStart+line))
		require.ErrorContains(t, err, "s.yaml:4: ", line)
		require.ErrorContains(t, err, cause, line)
	}
}

func TestAVariantKeepsToTheLimitsOfAWorkload(t *testing.T) {
	_, err := Parse("s.yaml", strings.NewReader(scenarioStart+`workload: {vms: [{name: g, count: 1000, sizes: [{cpu: 1}], lifetime: 10m}]}
simulation: {duration: 1h}
compare: {long: {duration: 3650d}}`))
	require.ErrorContains(t, err, "s.yaml:6: long: this makes about")
}

func writeScenarioFiles(t *testing.T, files map[string]string) string {
	t.Helper()
	directory := t.TempDir()
	for name, content := range files {
		path := filepath.Join(directory, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	}
	return directory
}

func TestTracesAreAddedBeforeWhatNamesThem(t *testing.T) {
	directory := writeScenarioFiles(t, map[string]string{
		"s.yaml": scenarioStart + `traces:
  - {format: planetlab, path: day, count: 2, sizes: [{cpu: 1}, {cpu: 2}]}
  - {format: swf, path: log.swf, speed: 10, prefix: old-}
script: [{at: 1h, remove: two}]
simulation: {interval: 60}`,
	})
	path := filepath.Join(directory, "s.yaml")
	s, err := ReadScenario(path, func(_, path string) (Trace, error) {
		require.Equal(t, directory, filepath.Dir(path))
		return Trace{VMs: []cluster.VM{{Name: "one"}, {Name: "two"}, {Name: "three"}}, Lives: []sim.Life{{}, {Arrives: 900}, {}}, Interval: 300,
			Tasks: []sim.Task{{Name: "job", Runtime: 60}}, Skipped: 1}, nil
	})
	require.NoError(t, err)
	require.Equal(t, []cluster.VM{{Name: "one", Demand: cluster.Resources{"cpu": 1}}, {Name: "two", Demand: cluster.Resources{"cpu": 2}}}, s.Cluster.VMs[1:])
	require.Equal(t, []sim.Life{{}, {}, {Arrives: 900}}, s.Lives)
	require.Equal(t, cluster.Seconds(300), s.UsageInterval)
	require.Equal(t, []sim.Task{{Name: "old-job", Length: 600, Line: 6}}, s.Tasks)
	require.Len(t, s.Script, 1)
	require.Len(t, s.Notes, 1)

	_, err = ReadScenario(path, func(string, string) (Trace, error) { return Trace{}, os.ErrNotExist })
	require.ErrorContains(t, err, "s.yaml:5: path: file does not exist")
}

func TestSettingsAreReadOverARecording(t *testing.T) {
	file, err := Parse("s.yaml", strings.NewReader(scenarioStart+"simulation: {duration: 1d}"))
	require.NoError(t, err)
	directory := writeScenarioFiles(t, map[string]string{"s.yaml": "simulation: {prices: {cpu: 2}}\nscript: [{at: 1h, drain: h-2}]"})
	s := file.Scenario
	require.NoError(t, ReadSettings(filepath.Join(directory, "s.yaml"), &s))
	require.Equal(t, sim.Settings{Duration: 86400, Prices: sim.Prices{Resources: cluster.Resources{"cpu": 2}}}, s.Settings)
	require.Equal(t, []sim.Action{{At: 3600, Drain: "h-2"}}, s.Script)
}

func FuzzScenario(f *testing.F) {
	f.Add(fullScenario)
	f.Fuzz(func(t *testing.T, text string) {
		if file, err := Parse("s.yaml", strings.NewReader(text)); err == nil {
			require.LessOrEqual(t, len(file.Scenario.Lives), len(file.Cluster.VMs))
		}
	})
}
