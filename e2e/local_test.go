package e2e

import (
	"bytes"
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/cluster"
)

func localUser(t testing.TB) user {
	return user{t, []string{"SNUG_SERVER=", "SNUG_DATA=" + filepath.Join(t.TempDir(), "data")}}
}

func TestRunLearnsAndRemembers(t *testing.T) {
	t.Parallel()
	me := localUser(t)
	first := ask[api.Tasks](me, "run", writeFile(t, "%s", holdTasks("parallel: 1", 20, 120, 40, 100, 60, 80, 30, 110, 50, 90, 70))).Tasks
	require.Equal(t, []cluster.Model{cluster.ModelStarter, cluster.ModelHistory, cluster.ModelImage}, []cluster.Model{first[0].Model, first[1].Model, first[10].Model})

	later := ask[api.Tasks](me, "run", writeFile(t, "%s", holdTasks("parallel: 1", 85))).Tasks[0]
	require.Equal(t, cluster.ModelImage, later.Model)
	require.Less(t, later.Spec.MemoryBytes, 1.5*later.Used.PeakMemoryBytes.Or(0))
	require.Regexp(t, `scientific +hold +image +\d+`, me.snug("models"))
	require.Contains(t, me.snug("train", "hold"), "hold")
}

func TestBadInputIsRefusedAndNothingIsLost(t *testing.T) {
	t.Parallel()
	me := localUser(t)
	task := func(entries string) string { return writeFile(t, "tasks:\n  - {name: t, %s}\n", entries) }
	const good = "image: a, category: web, params: {clients: 3}, command: ['true']"
	me.snug("run", task(good))

	for entries, want := range map[string]string{
		"image: b, category: webb, command: [ls]":                      `file.yaml:2: `,
		"image: a, category: cache, command: [ls]":                     "web",
		"image: a, category: web, params: {clinets: 3}, command: [ls]": `"clients"`,
		good + ", resorces: {cpu: 1}":                                  `did you mean "resources"`,
		good + ", resources: {cpu: -1}":                                "negative",
		good + ", resources: {memory: 900TiB}":                         "can never fit",
		good + ", kind: kvm":                                           "no host has a driver for tasks of kind kvm",
		"image: a, category: web, command: [no-such-program]":          "no-such-program",
	} {
		me.refused(want, "run", task(entries))
	}
	me.refused("snug up", "submit", task(good))
	require.Len(t, ask[api.Tasks](me, "tasks").Tasks, 2, "the good task, and the one whose program is missing")
}

// lingering returns a task file whose task leaves a detached child, and a way to tell whether any of it is alive.
func lingering(t *testing.T) (file string, alive func() bool) {
	mark := rand.Text()
	file = writeFile(t, `tasks: [{name: linger, image: sh, category: web,
		command: [sh, -c, "(setsid sh -c 'sleep 600; : $0' $0 &); sleep 600; :", %s]}]`, mark)
	return file, func() bool {
		paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
		for _, path := range paths {
			if line, _ := os.ReadFile(path); bytes.Contains(line, []byte(": $0\x00"+mark)) {
				return true
			}
		}
		return false
	}
}

func TestInterruptingRunLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	me := localUser(t)
	file, alive := lingering(t)
	run := startDaemon(t, "", me.env, "snug", "run", file)
	await(t, "the task's child", alive)
	me.refused("is in use by another snug process", "tasks")

	require.ErrorContains(t, run.stop(syscall.SIGINT), "exit status 130")
	require.False(t, alive())
	task := ask[cluster.Task](me, "tasks", "linger")
	require.Equal(t, cluster.TaskCancelled, task.State)
	for _, pattern := range []string{"*", "*/*", "*/*/*", "*/*/*/*", "*/*/*/*/*"} {
		groups, _ := filepath.Glob("/sys/fs/cgroup/" + pattern + task.ID + "*")
		require.Empty(t, groups)
	}
}

func TestUpServesOtherCommandsAndRequeuesOnInterrupt(t *testing.T) {
	t.Parallel()
	me := localUser(t)
	up := startDaemon(t, "", me.env, "snug", "up", "--listen", "127.0.0.1:0")
	up.awaitOutput("snug is up")
	file, alive := lingering(t)
	me.snug("submit", file)
	await(t, "the task's child", alive)

	require.NoError(t, up.stop(syscall.SIGINT))
	require.False(t, alive())
	require.Equal(t, cluster.TaskWaiting, ask[cluster.Task](me, "tasks", "linger").State)

	me.snug("run", writeFile(t, "%s", holdTasks("parallel: 1", 10)))
	me.refused("is missing", "cancel", "")
	me.refused("no placer is running", "logs", "--follow", "linger")

	up.start()
	await(t, "the second attempt", alive)
	await(t, "snug up", func() bool { return strings.Count(up.output(), "snug is up") == 2 })
	me.snug("cancel", "linger")
	require.Equal(t, 2, me.awaitState("linger", cluster.TaskCancelled).Attempts)
	require.False(t, alive())

	localUser(t).refused("needs TLS", "up", "--listen", "0.0.0.0:0")
}
