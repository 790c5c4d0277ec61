package e2e

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/cluster"
)

// briskHost has room for eight of the tasks below, and reports often.
const briskHost = "type: plain, capacity: {cpu: 8}, report_interval: 500ms, sample_interval: 1s, drivers: {process: {sole_user: olga}}"

// witness is a directory in which tasks note what they did, out of snug's sight.
type witness struct {
	t   testing.TB
	dir string
}

func newWitness(t testing.TB) witness {
	// Under root, tasks have accounts of their own, which cannot enter t.TempDir.
	dir, err := os.MkdirTemp("", "snug-witness") //nolint:usetesting // see above
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	require.NoError(t, os.Chmod(dir, 0o777))
	return witness{t, dir}
}

// task runs a script in the witness's directory, after noting its attempt in the file "began".
func (w witness) task(name string, repeatable bool, script string) cluster.Request {
	return cluster.Request{
		Name: name, Workload: cluster.Workload{Category: cluster.Scientific, Image: "sleep"}, Repeatable: &repeatable,
		Resources: cluster.Resources{cluster.CPU: 1, cluster.Memory: 64 << 20},
		Workdir:   w.dir, Command: []string{"sh", "-c", "echo $SNUG_ATTEMPT >> began; " + script},
	}
}

// until is a script that waits for [witness.signal], or for the end of the test.
func until(signal string) string {
	return fmt.Sprintf(`while [ -e "$PWD/began" -a ! -e %s ]; do sleep 0.1; done`, signal)
}

func (w witness) signal(name string) {
	require.NoError(w.t, os.WriteFile(filepath.Join(w.dir, name), nil, 0o600))
}

func (w witness) lines(file string) []string {
	data, _ := os.ReadFile(filepath.Join(w.dir, file))
	return strings.Fields(string(data))
}

func submit(t testing.TB, client *api.Client, requests ...cluster.Request) []cluster.Task {
	t.Helper()
	accepted, err := api.Submit.Call(t.Context(), client, api.SubmitInput{Body: api.Submission{Tasks: requests}})
	require.NoError(t, err)
	return accepted.Tasks
}

// traffic is users who keep submitting short tasks, and repeat each submission until it is acknowledged.
type traffic struct {
	witness
	client *api.Client
	stop   context.CancelFunc
	users  sync.WaitGroup
	// acknowledged gives the name of each task by its ID.
	acknowledged sync.Map
}

func startTraffic(s *site) *traffic {
	ctx, stop := context.WithCancel(s.t.Context())
	load := &traffic{witness: newWitness(s.t), client: s.client(s.operator), stop: stop}
	s.t.Cleanup(load.users.Wait)
	for user := range 3 {
		load.users.Go(func() {
			for i := 0; ctx.Err() == nil; i++ {
				script := fmt.Sprintf("sleep %.2f; echo $SNUG_ATTEMPT >> ended", rand.Float64())
				load.insist(load.task(fmt.Sprint("task-", user, "-", i), i%2 == 0, script))
				time.Sleep(rand.N(500 * time.Millisecond))
			}
		})
	}
	return load
}

func (l *traffic) insist(request cluster.Request) {
	in := api.SubmitInput{Key: request.Name, Body: api.Submission{Tasks: []cluster.Request{request}}}
	for ; l.t.Context().Err() == nil; time.Sleep(50 * time.Millisecond) {
		accepted, err := api.Submit.Call(l.t.Context(), l.client, in)
		if err == nil {
			if other, taken := l.acknowledged.Swap(accepted.Tasks[0].ID, request.Name); taken {
				l.t.Errorf("%s has the ID of %s", request.Name, other)
			}
			return
		}
		if answer, answered := errors.AsType[*api.Error](err); answered && answer.Status != http.StatusServiceUnavailable {
			l.t.Errorf("%s was refused: %v", request.Name, err)
			return
		}
	}
}

// audit ends the traffic, waits for its tasks, and holds snug's records against the witness's.
func (l *traffic) audit() {
	l.stop()
	l.users.Wait()
	var tasks []cluster.Task
	await(l.t, "every task to end", func() bool {
		live, err := api.ListTasks.Call(l.t.Context(), l.client, api.TaskQuery{States: []string{"waiting", "starting", "running", "stopping"}})
		return err == nil && len(live.Tasks) == 0
	})
	for query := (api.TaskQuery{Search: "task-"}); ; {
		page, err := api.ListTasks.Call(l.t.Context(), l.client, query)
		require.NoError(l.t, err)
		if tasks, query.Cursor = append(tasks, page.Tasks...), page.Next; page.Next == "" {
			break
		}
	}

	acknowledged, stored := map[any]any{}, map[any]any{}
	l.acknowledged.Range(func(id, name any) bool { acknowledged[id] = name; return true })
	for _, task := range tasks {
		stored[task.ID] = task.Name
	}
	require.NotEmpty(l.t, acknowledged)
	require.Equal(l.t, acknowledged, stored, "every acknowledged task is there once, and no other")

	began, ended, starts := l.lines("began"), l.lines("ended"), map[string]int{}
	for name, times := range count(began) {
		require.Equal(l.t, 1, times, "%s began more than once", name)
		attempt, _ := cluster.ParseAttempt(name)
		starts[attempt.Task]++
	}
	runs, succeeded := l.awaitRuns(began), 0
	for _, task := range tasks {
		require.True(l.t, task.MayRepeat() || starts[task.ID] <= 1, "%s is not repeatable, and ran %d times", task.Name, starts[task.ID])
		if task.State != cluster.TaskSucceeded {
			// A monitor that dies in the middle of a start cannot always tell whether the command ran.
			require.False(l.t, task.MayRepeat(), "%s is %s: %+v", task.Name, task.State, task.History)
			require.NotContains(l.t, ended, task.Attempt().String(), "%s ran to its end, but is %s: %+v", task.Name, task.State, task.History)
			continue
		}
		succeeded++
		require.Contains(l.t, ended, task.Attempt().String(), "%s succeeded without running to its end", task.Name)
		require.Equal(l.t, cluster.OutcomeSucceeded, runs[task.Attempt().String()], task.Name)
	}
	require.Greater(l.t, succeeded, len(tasks)/2)
	l.t.Logf("%d tasks, of which %d succeeded; %d commands began; %d runs", len(tasks), succeeded, len(began), len(runs))
}

// awaitRuns waits until the agent has one run of each attempt, and returns their outcomes.
func (l *traffic) awaitRuns(attempts []string) map[string]cluster.Outcome {
	var outcomes map[string]cluster.Outcome
	await(l.t, "a run of every attempt that began", func() bool {
		outcomes = map[string]cluster.Outcome{}
		for query := (api.ScopeQuery{}); ; {
			page, err := api.ExportRuns.Call(l.t.Context(), l.client, query)
			if err != nil {
				return false
			}
			for _, run := range page.Items {
				require.NotContains(l.t, outcomes, run.ID, "a run is stored twice")
				outcomes[run.ID] = run.Outcome
			}
			if query.Cursor = page.Next; page.Next == "" {
				return !slices.ContainsFunc(attempts, func(name string) bool { return outcomes[name] == "" })
			}
		}
	})
	return outcomes
}

func count(names []string) map[string]int {
	counts := map[string]int{}
	for _, name := range names {
		counts[name]++
	}
	return counts
}
