package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/cluster"
)

// holdTasks is a task file in which each task holds so many MiB of memory.
func holdTasks(extra string, sizes ...int) string {
	file := []byte("defaults: {image: hold, category: scientific, " + extra + "}\ntasks:\n")
	for _, size := range sizes {
		file = fmt.Appendf(file, "  - {name: hold-%d, params: {mib: %[1]d}, command: [dd, if=/dev/zero, of=/dev/null, bs=%[1]dM, count=1]}\n", size)
	}
	return string(file)
}

func TestSeparateDaemonsLearnAcrossTwoHostTypes(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1).start()
	old := s.addHost("old-1", "type: xeon, labels: {age: old}, capacity: {cpu: 2}, drivers: {process: {sole_user: ada}}")
	s.addHost("new-1", "type: epyc, labels: {age: new}, capacity: {cpu: 2}, drivers: {process: {sole_user: ada}}")
	ada, bob := s.newUser("ada", api.User), s.newUser("bob", api.User)

	t.Log("runs on both hosts teach one model, which sizes for both types")
	for host, sizes := range map[string][]int{"old": {20, 40, 60, 80, 100, 120}, "new": {30, 50, 70, 90, 110, 130}} {
		for _, task := range ask[api.Tasks](ada, "run", writeFile(t, "%s", holdTasks("requires: {age: "+host+"}", sizes...))).Tasks {
			require.Equal(t, host+"-1", task.Host)
			require.InDelta(t, task.Params["mib"].Number*(1<<20), task.Used.PeakMemoryBytes.Or(0), 25<<20)
		}
	}
	prediction := ask[cluster.Prediction](ada, "predict", "hold", "mib=75")
	require.Equal(t, cluster.ModelImage, prediction.Model)
	require.Len(t, prediction.Specs, 2)
	require.InDelta(t, 100<<20, prediction.Specs["xeon"].MemoryBytes, 25<<20)

	t.Log("a task's output and status outlive the monitor, the placer and the agent")
	ada.snug("submit", writeFile(t, `tasks: [{name: patient, image: sh, category: web, requires: {age: old},
		command: [sh, -c, "echo before; sleep 2; echo after; exit 7"]}]`))
	id := ada.awaitState("patient", cluster.TaskRunning).ID
	for _, d := range []*daemon{old, s.placer, s.agent} {
		require.Error(t, d.stop(syscall.SIGKILL))
		d.start()
	}
	await(t, "the placer", func() bool { _, err := ada.try("hosts"); return err == nil })
	task := ada.awaitState("patient", cluster.TaskFailed)
	require.Equal(t, []int{1, 7}, []int{task.Attempts, task.Status})
	require.Equal(t, "before\nafter\n", ada.snug("logs", "patient"))

	t.Log("users keep to their own tasks and role")
	require.Empty(t, ask[api.Tasks](bob, "tasks").Tasks)
	for _, verb := range []string{"tasks", "logs", "cancel"} {
		bob.refused("there is no task", verb, id)
	}
	bob.refused("needs the role operator", "host", "drain", "old-1")
	require.Contains(t, s.operator.snug("tasks"), "patient")

	t.Log("there is one placer and one agent")
	for _, role := range []string{"placer", "agent"} {
		await(t, "the agent", func() bool { _, err := ada.try("models"); return err == nil })
		second := startDaemon(t, s.dir, nil, "snug-"+role, "--config", role+"/snug.yaml", "--data", "second")
		second.awaitOutput("there can be only one")
	}

	user{t: t}.refused("belongs to snug-monitor", "hosts", "--data", filepath.Join(s.dir, "old-1"))

	t.Log("no secret is logged")
	seed, err := os.ReadFile(filepath.Join(s.dir, "placer", "issuer.seed"))
	require.NoError(t, err)
	for _, d := range []*daemon{old, s.placer, s.agent} {
		for _, secret := range []string{string(seed), strings.TrimPrefix(s.operator.env[2], "SNUG_TOKEN="), "NKEY"} {
			require.NotContains(t, d.output(), secret)
		}
	}
}
