package cli

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/control"
	"github.com/snugvm/snug/internal/sim"
)

const smallScenario = `
hosts: [{name: h, count: 2, capacity: {cpu: 2}, power: [100, 200]}]
vms:
  - {name: "=slow", demand: {cpu: 1}, host: h-1, speed: 1}
  - {name: fast, demand: {cpu: 1}, host: h-1, speed: 4}
tasks: [{name: t, count: 4, length: 40}]
simulation: {policy: none}
`

func scenarioFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "scenario.yaml")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func runSimulate(t *testing.T, arguments ...string) (string, error) {
	t.Helper()
	var out bytes.Buffer
	command := Snug()
	command.SetOut(&out)
	command.SetErr(t.Output())
	command.SetArgs(append([]string{"simulate"}, arguments...))
	command.SilenceUsage = true
	err := command.ExecuteContext(t.Context())
	return out.String(), err
}

func simulated[T any](t *testing.T, arguments ...string) (answer T) {
	t.Helper()
	out, err := runSimulate(t, append(arguments, "--json")...)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal([]byte(out), &answer))
	return answer
}

type comparedAnswer struct{ Compared []contender }

func TestSimulateWritesHistories(t *testing.T) {
	directory := filepath.Join(t.TempDir(), "new")
	out, err := runSimulate(t, scenarioFile(t, smallScenario), "--scheduler", "round-robin", "--history", directory)
	require.NoError(t, err)
	require.Regexp(t, `makespan \(s\) +80\n`, out)
	for name, row := range map[string]string{
		"hosts.csv": "\n80,h-1,on,2,1.25,162.5,0\n",
		"vms.csv":   "\n80,fast,h-1,0.25,62.5\n",
		"tasks.csv": "\nt-3,'=slow,40,80,true\n",
		"moves.csv": "start_s,end_s,vm,from,to,reason,failed\n",
	} {
		content, err := os.ReadFile(filepath.Join(directory, name))
		require.NoError(t, err)
		require.Contains(t, string(content), row)
	}
}

func TestSimulateCompares(t *testing.T) {
	path := scenarioFile(t, smallScenario)
	makespans := map[string]float64{}
	for _, c := range simulated[comparedAnswer](t, path, "--compare", "--seeds", "2").Compared {
		require.Len(t, c.Runs, 2)
		makespans[c.Name] = c.Mean["makespan_s"]
	}
	require.Len(t, makespans, 9)
	require.Equal(t, []float64{80, 40}, []float64{makespans["round-robin"], makespans["search"]})

	path = scenarioFile(t, smallScenario+"workload: {tasks: [{name: drawn, count: 9, length: [1, 99]}]}\ncompare: {a: {}, b: {seed: 7}}")
	out, err := runSimulate(t, path, "--compare", "--scheduler", "sjf,mct")
	require.NoError(t, err)
	require.Regexp(t, `\nb, mct .* ± `, out)
}

func TestSimulateLeavesHostsOut(t *testing.T) {
	result := simulated[sim.Result](t, scenarioFile(t, smallScenario), "--without", "h-1")
	require.Len(t, result.Hosts, 1)
	require.Equal(t, "h-2", result.VMs[0].Host)
	require.Equal(t, 4, result.Finished)
}

func TestSimulateReadsTraces(t *testing.T) {
	path := scenarioFile(t, `
hosts: [{name: h, capacity: {cpu: 4}, power: [0, 400]}]
vms: [{name: worker, demand: {cpu: 2}, sharing: space}]
traces: [{format: planetlab, path: vm, sizes: [{cpu: 1}]}, {format: swf, path: log.swf}]`)
	for name, content := range map[string]string{"vm": "20\n80\n", "log.swf": "1 240 -1 60 2" + strings.Repeat(" -1", 13) + "\n"} {
		require.NoError(t, os.WriteFile(filepath.Join(filepath.Dir(path), name), []byte(content), 0o600))
	}
	result := simulated[sim.Result](t, path)
	require.Equal(t, cluster.Known(300), result.Tasks[0].Finish)
	require.InDelta(t, 300*50+60*200, result.EnergyKWh*3.6e6, 1e-6)
}

func TestSimulateRefusesBadFlags(t *testing.T) {
	path := scenarioFile(t, smallScenario)
	for flags, cause := range map[string]string{
		"--scheduler min-mim":   `did you mean "min-min"`,
		"--policy best":         "unknown policy",
		"--without h":           "unknown host",
		"--without h-1,h-2":     "leaves no hosts",
		"--seeds 0":             "--seeds must be",
		"--compare --history x": "not a comparison",
		"--last 3GiB":           "must be a time",
	} {
		_, err := runSimulate(t, append(strings.Fields(flags), path)...)
		require.ErrorContains(t, err, cause)
	}
}

func TestSimulateNamesTheLineOfWhatCannotRun(t *testing.T) {
	_, err := runSimulate(t, scenarioFile(t, strings.Replace(smallScenario, "length: 40", "length: 40, cores: 3", 1)))
	require.ErrorContains(t, err, "scenario.yaml:6: no VM can run task t-1")
	_, err = runSimulate(t, scenarioFile(t, strings.Replace(smallScenario, "none", "nune", 1)))
	require.ErrorContains(t, err, "scenario.yaml:7: unknown policy")
}

func TestSimulateSurvivesAFailureBeforeAnyVMRuns(t *testing.T) {
	const start = `
hosts: [{name: h, capacity: {cpu: 2}}]
vms: [{name: v, demand: {cpu: 1}, speed: 1}, {name: late, demand: {cpu: 1}, arrives: 10}]
tasks: [{name: t, length: 40}]
simulation: {power: {boot: 60}}
`
	for _, script := range []string{"script: [{at: 0, fail: h}]", "script: [{at: 5, fail: h}]"} {
		result := simulated[sim.Result](t, scenarioFile(t, start+script))
		require.Equal(t, 1, result.Finished, script)
	}
}

func TestSimulateReplaysTheCluster(t *testing.T) {
	host := cluster.Host{Name: "a", Capacity: cluster.Resources{cluster.CPU: 4}, Power: cluster.PowerTable{100, 200}}
	db := cluster.VM{Name: "db", Host: "a", Demand: cluster.Resources{cluster.CPU: 4}}
	// A stand-in for the placer, whose one VM has used half its size for the last hour.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var answer any = api.Hosts{Hosts: []control.HostStatus{{Host: host, VMs: []control.VMStatus{{VM: db}}}}}
		if until, err := time.Parse(time.RFC3339Nano, r.FormValue("until")); err == nil {
			answer = cluster.SeriesPage{Series: []cluster.Series{{Host: "a", VM: "db", Times: []time.Time{until.Add(-time.Hour)},
				Mean: map[string][]cluster.Maybe{cluster.CPU: {cluster.Known(2)}}}}}
		}
		_ = json.NewEncoder(w).Encode(answer)
	}))
	defer server.Close()
	t.Setenv("SNUG_TOKEN", "any")
	result := simulated[sim.Result](t, "--server", server.URL, "--last", "7d", scenarioFile(t, "simulation: {prices: {kwh: 2}}"))
	require.InDelta(t, 0.15, result.EnergyKWh, 1e-9)
	require.InDelta(t, 0.3, result.Cost, 1e-9)
}

func TestTheExperimentsRun(t *testing.T) {
	for _, name := range []string{"consolidation", "heuristics", "deadlines", "time-slices", "makespan", "recovery"} {
		path := filepath.Join("..", "..", "examples", "experiments", name+".yaml")
		compared := simulated[comparedAnswer](t, path, "--compare", "--seeds", "1").Compared
		require.Greater(t, len(compared), 1, name)
		for _, c := range compared {
			require.Zero(t, c.Mean["unplaced_vms"]+c.Mean["tasks_unfinished"], "%s: %s", name, c.Name)
		}
	}
}
