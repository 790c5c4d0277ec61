package cli

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func runPlan(t *testing.T, arguments ...string) (output string, status int) {
	t.Helper()
	var written bytes.Buffer
	command := Snug()
	command.SetOut(&written)
	command.SetErr(&written)
	command.SetArgs(append([]string{"plan", "--steps", "5000"}, arguments...))
	status = Main(command)
	return written.String(), status
}

func planFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

const exampleCluster = "../../examples/cluster.yaml"

func TestPlanExplainsTheExample(t *testing.T) {
	output, status := runPlan(t, exampleCluster)
	require.Zero(t, status, output)
	for _, text := range []string{"db is pinned: it has local disks", "old is draining", "which saves 110 W", "████", "No plan for these VMs has a lower objective."} {
		require.Contains(t, output, text)
	}
}

func TestPlanClaimsNoMoreThanItsModeShows(t *testing.T) {
	output, _ := runPlan(t, exampleCluster, "--mode", "new")
	require.Contains(t, output, "No plan for these VMs in mode new")
}

func TestPlanCompares(t *testing.T) {
	output, status := runPlan(t, exampleCluster, "--compare", "snug,tasc", "--json")
	require.Zero(t, status, output)
	var comparison planComparison
	require.NoError(t, json.Unmarshal([]byte(output), &comparison))
	require.Len(t, comparison.Algorithms, 2)
	require.Less(t, comparison.Algorithms[0].Objective, comparison.Algorithms[1].Objective)

	output, _ = runPlan(t, exampleCluster, "--compare", "all")
	require.Contains(t, output, "late-acceptance")
}

func TestPlanSaysWhatIsLeftOut(t *testing.T) {
	output, status := runPlan(t, planFile(t, "hosts.csv", "name,cpu\na,4\n"), planFile(t, "vms.csv", "name,cpu\nsmall,2\nhuge,8\n"))
	require.Equal(t, statusIncomplete, status)
	require.Regexp(t, `(?s)small +a.*huge +a: too little cpu even when empty.*1 VM could not be placed`, output)
}

func TestPlanFailsWhereAPinBlocksADrain(t *testing.T) {
	output, status := runPlan(t, planFile(t, "hosts.csv", "name,cpu,state\na,4,drain\nb,4,\n"), planFile(t, "vms.csv", "name,cpu,host,pinned\ndb,2,a,yes\n"))
	require.Equal(t, statusIncomplete, status)
	require.Contains(t, output, "pinned VMs keep a from draining")
}

func TestPlanShowsTheVerdict(t *testing.T) {
	for percent, verdict := range map[string]string{"40": "overloads no host", "90": "it is unsafe: host"} {
		output, _ := runPlan(t, planFile(t, "cluster.yaml", `
hosts: [{name: h, count: 2, capacity: {cpu: 4}}]
vms:
  - {name: x, demand: {cpu: 4}, host: h-1, usage: {cpu: [40, `+percent+`]}}
  - {name: y, demand: {cpu: 4}, host: h-2, usage: {cpu: [40, 40]}}
limits: {overcommit: {cpu: 2}}
`))
		require.Contains(t, output, verdict)
	}
}

func TestPlanRefusesBadFlags(t *testing.T) {
	for flag, value := range map[string]string{"--algorithm": "best", "--compare": "snug,best", "--mode": "all", "--time": "0s", "--waiting": "nobody"} {
		_, status := runPlan(t, exampleCluster, flag, value)
		require.Equal(t, statusError, status, flag)
	}
}
