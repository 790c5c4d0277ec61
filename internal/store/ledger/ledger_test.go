package ledger_test

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/control"
	"github.com/snugvm/snug/internal/store/ledger"
	"github.com/snugvm/snug/internal/store/storetest"
)

var (
	writeFixture = flag.String("write-fixture", "", "write a small store of today's format to this file, compressed")

	epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	host  = control.HostRecord{Host: cluster.Host{Name: "a", Capacity: cluster.Resources{"cpu": 4}}, Monitor: "a", Drain: true, Abandoned: []cluster.Attempt{{Task: "2", Number: 1}}}
	token = ledger.Token{ID: "t", Hash: []byte{1, 2}, User: "ada", Role: "user", CreatedAt: epoch}
	key   = ledger.Submission{At: epoch, Digest: []byte{3}, IDs: []string{"1"}}
	drain = cluster.Action{At: epoch, Verb: "drain", Subject: "a", Reason: "asked by olga"}
	tasks = []control.TaskRecord{
		record("1", "ada", "Sort-Logs", cluster.TaskSucceeded, true),
		record("2", "bob", "render", cluster.TaskWaiting, true),
		record("3", "ada", "pay", cluster.TaskWaiting, false),
		record("4", "ada", "bill", cluster.TaskStarting, false),
	}
)

func record(id, user, name string, state cluster.TaskState, repeatable bool) control.TaskRecord {
	workload := cluster.Workload{Category: cluster.Web, Image: user + "'s", Params: cluster.Params{"n": {Number: 2}, "mode": {Text: "fast"}}}
	task := cluster.Task{
		ID: id, User: user, State: state, Host: "a", Attempts: 1, SubmittedAt: epoch, Spec: cluster.Spec{CPU: 1, MemoryBytes: 1 << 30},
		Request: cluster.Request{Name: name, Workload: workload, Command: []string{"true"}, Repeatable: &repeatable},
		Used:    cluster.Usage{CPUSeconds: cluster.Known(0)}, History: []cluster.Transition{{At: epoch, State: state}},
	}
	if state.Final() {
		task.FinishedAt = epoch.Add(time.Hour)
	}
	return control.TaskRecord{Task: task, Kills: 1, KilledAt: 5}
}

func open(t *testing.T, dir string) *ledger.Ledger {
	t.Helper()
	l, err := ledger.Open(dir)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, l.Close()) })
	return l
}

func filled(t *testing.T, dir string) *ledger.Ledger {
	t.Helper()
	l := open(t, dir)
	changes := control.Changes{Tasks: tasks, Hosts: []control.HostRecord{host}, Actions: []cluster.Action{drain}}
	require.NoError(t, l.Save(changes, map[string]ledger.Submission{"key": key}))
	require.NoError(t, l.AddToken(token))
	return l
}

// TestEveryFormatOpensWhole reads a store of each format version. None of them is ever rewritten.
func TestEveryFormatOpensWhole(t *testing.T) {
	if *writeFixture != "" {
		storetest.WriteFixture(t, *writeFixture, filled(t, t.TempDir()).Backup)
	}
	for _, content := range storetest.Fixtures(t) {
		path := filepath.Join(t.TempDir(), ledger.FileName)
		require.NoError(t, os.WriteFile(path, content, 0o600))
		require.NoError(t, ledger.Check(path))

		l := open(t, filepath.Dir(path))
		saved, err := l.Load()
		require.NoError(t, err)
		require.Equal(t, control.Changes{Tasks: tasks[1:], Hosts: []control.HostRecord{host}}, saved)
		ended, _, _ := l.Task("1")
		tokens, _ := l.Tokens()
		submission, _, _ := l.Submission("key")
		actions, _, _ := l.Actions(0, 10)
		require.Equal(t, []any{tasks[0].Task, []ledger.Token{token}, key, []cluster.Action{drain}}, []any{ended, tokens, submission, actions})
	}
}

func TestFindTasks(t *testing.T) {
	l := filled(t, t.TempDir())
	for want, filter := range map[string]ledger.Filter{
		"432": {},
		"21":  {Before: "3"},
		"431": {User: "ada", Before: "9"},
		"3":   {User: "ada", States: []string{"waiting", "running"}},
		"1":   {Search: "t-LOG"},
		"2":   {Image: "bob's"},
		"":    {Name: "sort-logs"},
	} {
		ids, err := l.FindTasks(filter, 3)
		require.NoError(t, err)
		require.Equal(t, want, strings.Join(ids, ""), "%+v", filter)
	}
}

func TestPruneKeepsWhatIsLiveOrRecent(t *testing.T) {
	l := filled(t, t.TempDir())
	for _, step := range []struct {
		after time.Duration
		left  string
	}{{time.Minute, "4321"}, {2 * time.Hour, "432"}} {
		require.NoError(t, l.Prune(epoch.Add(step.after), epoch.Add(step.after)))
		ids, err := l.FindTasks(ledger.Filter{}, 10)
		require.NoError(t, err)
		require.Equal(t, step.left, strings.Join(ids, ""))
	}
	actions, _, _ := l.Actions(0, 10)
	_, found, _ := l.Submission("key")
	require.Empty(t, actions)
	require.False(t, found)
}

func TestARestoredStoreStartsNothingTwice(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, filled(t, dir).Close())
	require.NoError(t, ledger.Rewind(filepath.Join(dir, ledger.FileName), epoch.Add(time.Hour)))

	l := open(t, dir)
	for id, want := range map[string]cluster.TaskState{"2": cluster.TaskWaiting, "3": cluster.TaskFailed, "4": cluster.TaskRunning} {
		task, _, err := l.Task(id)
		require.NoError(t, err)
		require.Equal(t, want, task.State)
	}
}
