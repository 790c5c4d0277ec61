package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/cluster"
)

func readFile(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(data)
}

func TestFilesAndCheckpointsTravelBetweenHosts(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	config := filepath.Join(s.dir, "placer", "snug.yaml")
	require.NoError(t, os.WriteFile(config, []byte(strings.Replace(readFile(t, config), "placer:\n", "placer:\n  lost_after: 3s\n", 1)), 0o600))
	const settings = "report_interval: 100ms, drivers: {process: {sole_user: ada}}"
	first := s.start().addHost("first", settings)
	ada, bob := s.newUser("ada", api.User), s.newUser("bob", api.User)

	t.Log("inputs go out and outputs come back, in several pieces each")
	file := writeFile(t, `tasks: [{name: shout, image: tr, category: big-data, inputs: [words], outputs: ["*.txt"],
		command: [sh, -c, "tr a-z A-Z <words >loud.txt"]}]`)
	words, results := strings.Repeat("word\n", 1<<20), t.TempDir()
	ada.refused("no such file", "run", file)
	require.NoError(t, os.WriteFile(filepath.Join(filepath.Dir(file), "words"), []byte(words), 0o600))
	id := ask[api.Tasks](ada, "run", file, "--outputs", results).Tasks[0].ID
	require.True(t, strings.ToUpper(words) == readFile(t, results, "shout", "loud.txt"))
	require.Equal(t, filepath.Join(results, "shout."+id)+"\n", ada.snug("fetch", "shout", "--outputs", results))
	ada.refused("exists", "fetch", "shout", "--outputs", results)
	bob.refused("there is no task", "fetch", id, "--outputs", results)

	t.Log("a task that lacks an output has failed, and nobody can name another's inputs")
	ada.refused(`the task made no "absent"`, "run", "--outputs", results,
		writeFile(t, `tasks: [{name: idle, image: sh, category: web, outputs: [absent], command: ["true"]}]`))
	upload := ask[cluster.Task](ada, "tasks", id).Upload
	why := "the placer does not have them"
	if os.Geteuid() != 0 {
		why = "run only the processes of ada"
	}
	bob.refused(why, "run", writeFile(t, `tasks: [{name: peek, image: sh, category: web, upload: %s, command: [cat, words]}]`, upload))

	t.Log("a task whose host is lost goes on from its checkpoint on another")
	ada.snug("submit", writeFile(t, `tasks: [{name: count, image: sh, category: web, outputs: [result], command: [sh, -c,
		"cp $SNUG_CHECKPOINT_DIR/state result && exit; cd $SNUG_CHECKPOINT_DIR; echo $SNUG_ATTEMPT >state.tmp; mv state.tmp state; sleep 600"]}]`))
	id = ada.awaitState("count", cluster.TaskRunning).ID
	await(t, "the checkpoint's copy", func() bool {
		return s.hasCheckpoint(id)
	})
	s.addHost("second", settings)
	require.Error(t, first.stop(syscall.SIGKILL))
	task := ada.awaitState("count", cluster.TaskSucceeded)
	require.Equal(t, "second", task.Host)
	ada.snug("fetch", "count", "--outputs", results)
	require.Equal(t, "snug-"+id+"-1\n", readFile(t, results, "count", "result"))

	t.Log("the host that returns has its stale copy stopped")
	first.start()
	await(t, "the stale copy's end", func() bool {
		running, err := os.ReadDir(filepath.Join(s.dir, "first", "process", "running"))
		return err == nil && len(running) == 0
	})
}
