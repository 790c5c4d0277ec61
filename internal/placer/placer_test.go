package placer_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/placer"
	"github.com/snugvm/snug/internal/store/ledger"
)

var quiet = slog.New(slog.DiscardHandler)

// rig is a placer with no agent, on which tests play the monitors.
type rig struct {
	testing.TB
	*placer.Placer
	dir      string
	server   *bus.Server
	operator *api.Client
}

func newRig(t testing.TB, dir string) *rig {
	server, err := bus.StartServer(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(server.Close)
	r := &rig{TB: t, dir: dir, server: server}
	r.start()
	t.Cleanup(func() { require.NoError(t, r.Close()) })
	return r
}

func (r *rig) start() {
	var err error
	r.Placer, err = placer.Start(placer.Config{Dir: r.dir, Listen: "127.0.0.1:0", LocalUser: "olga", Log: quiet}, r.connect(bus.PlacerName))
	require.NoError(r, err)
	r.operator = r.Local().Client()
}

func (r *rig) connect(name string) *bus.Conn {
	conn, err := r.server.Connect(name, quiet)
	require.NoError(r, err)
	r.Cleanup(conn.Close)
	return conn
}

func call[In, Out any](r *rig, route api.Route[In, Out], client *api.Client, in In) Out {
	r.Helper()
	out, err := route.Call(r.Context(), client, in)
	require.NoError(r, err)
	return out
}

func status[In, Out any](r *rig, route api.Route[In, Out], client *api.Client, in In) int {
	_, err := route.Call(r.Context(), client, in)
	if failure, ok := errors.AsType[*api.Error](err); ok {
		return failure.Status
	}
	require.NoError(r, err)
	return http.StatusOK
}

func (r *rig) newUser(name string, role api.Role) (*api.Client, api.NewToken) {
	token := call(r, api.CreateToken, r.operator, api.TokenInput{Body: api.TokenRequest{User: name, Role: role}})
	return &api.Client{URL: r.operator.URL, Token: token.Secret, HTTP: r.operator.HTTP}, token
}

// submission asks for tasks of a given size, which need no agent.
func submission(key string, count int) api.SubmitInput {
	in := api.SubmitInput{Key: key}
	for i := range count {
		in.Body.Tasks = append(in.Body.Tasks, cluster.Request{
			Name: fmt.Sprint("t", i), Workload: cluster.Workload{Category: cluster.Web, Image: "i"}, Command: []string{"true"},
			Resources: cluster.Resources{cluster.CPU: 1, cluster.Memory: 1 << 30},
		})
	}
	return in
}

func report(name string) cluster.Report {
	return cluster.Report{Host: cluster.Host{Name: name, Kinds: cluster.Kinds(), Capacity: cluster.Resources{cluster.CPU: 4, cluster.Memory: 8 << 30}}}
}

func TestARetriedSubmissionMakesOneTaskAcrossARestart(t *testing.T) {
	r := newRig(t, t.TempDir())
	var twins sync.WaitGroup
	for range 8 {
		twins.Go(func() { _, _ = api.Submit.Call(t.Context(), r.operator, submission("once", 2)) })
	}
	twins.Wait()
	require.NoError(t, r.Close())
	r.start()

	again := call(r, api.Submit, r.operator, submission("once", 2)).Tasks
	listed := call(r, api.ListTasks, r.operator, api.TaskQuery{}).Tasks
	require.Len(t, listed, 2)
	require.Equal(t, listed[1].ID, again[0].ID)
	require.Equal(t, http.StatusUnprocessableEntity, status(r, api.Submit, r.operator, submission("once", 3)))

	ada, _ := r.newUser("ada", api.User)
	require.Equal(t, "ada", call(r, api.Submit, ada, submission("once", 2)).Tasks[0].User, "keys are each user's own")
}

func TestRolesAndOwnership(t *testing.T) {
	r := newRig(t, t.TempDir())
	ada, token := r.newUser("ada", api.User)
	bob, _ := r.newUser("bob", api.User)
	viewer, _ := r.newUser("vic", api.Viewer)
	starts := make(chan cluster.Start, 8)
	monitor := r.connect("h")
	require.NoError(t, bus.Start.Serve(t.Context(), monitor, func(_ context.Context, _ string, order cluster.Start) (bus.Nothing, error) {
		starts <- order
		return bus.Nothing{}, nil
	}))
	require.NoError(t, bus.Reports.Tell(monitor, report("h")))
	task := api.TaskPath{ID: call(r, api.Submit, ada, submission("", 1)).Tasks[0].ID}
	attempt := (<-starts).Attempt

	for _, code := range []int{
		status(r, api.GetTask, bob, task),
		status(r, api.Cancel, bob, task),
		status(r, api.Extend, bob, api.ExtendInput{TaskPath: task, Body: api.Extension{By: 1}}),
		status(r, api.GetOutput, bob, api.OutputQuery{AttemptQuery: api.AttemptQuery{TaskPath: task}}),
		status(r, api.TaskSeries, bob, api.TaskSeriesQuery{AttemptQuery: api.AttemptQuery{TaskPath: task}}),
		status(r, api.Console, bob, api.ConsoleInput{TaskPath: task}),
		status(r, api.WaitTasks, bob, api.WaitInput{Body: api.Wait{IDs: []string{task.ID}}}),
	} {
		require.Equal(t, http.StatusNotFound, code)
	}
	require.Empty(t, call(r, api.ListTasks, bob, api.TaskQuery{}).Tasks)
	require.Empty(t, call(r, api.GetHost, bob, api.HostPath{Name: "h"}).VMs[0].Name)
	require.Equal(t, attempt.String(), call(r, api.GetHost, ada, api.HostPath{Name: "h"}).VMs[0].Name)

	urgent := submission("", 1)
	urgent.Body.Tasks[0].Priority = 1
	require.Equal(t, http.StatusUnprocessableEntity, status(r, api.Submit, ada, urgent))
	require.Equal(t, http.StatusForbidden, status(r, api.Submit, viewer, submission("", 1)))
	require.Equal(t, http.StatusForbidden, status(r, api.ExportRuns, ada, api.ScopeQuery{}))
	_, err := ada.Backup(t.Context(), api.PlacerStore)
	require.ErrorContains(t, err, "needs the role operator")

	stored, err := os.ReadFile(filepath.Join(r.dir, ledger.FileName))
	require.NoError(t, err)
	require.NotContains(t, string(stored), token.Secret)
	call(r, api.RevokeToken, r.operator, api.TokenPath{ID: token.ID})
	require.Equal(t, http.StatusUnauthorized, status(r, api.GetTask, ada, task))
}

func TestAMonitorSpeaksOnlyForItsOwnHost(t *testing.T) {
	r := newRig(t, t.TempDir())
	monitor := r.connect("a")
	_, err := bus.Reports.Ask(t.Context(), monitor, report("b"))
	require.ErrorContains(t, err, `may not speak for host "b"`)
	_, err = bus.PlacerExits.Ask(t.Context(), monitor, cluster.Exit{Host: cluster.HostRef{Name: "b"}})
	require.ErrorContains(t, err, `may not speak for host "b"`)
	require.Empty(t, call(r, api.ListHosts, r.operator, api.HostQuery{}).Hosts)
}

func TestRequestsAreGuardedAndBounded(t *testing.T) {
	r := newRig(t, t.TempDir())
	send := func(method, path, body string, change func(*http.Request)) (int, string) {
		request, err := http.NewRequestWithContext(t.Context(), method, r.operator.URL+path, strings.NewReader(body))
		require.NoError(t, err)
		request.Header.Set("Authorization", "Bearer "+r.operator.Token)
		change(request)
		response, err := r.operator.HTTP.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		text, _ := io.ReadAll(response.Body)
		return response.StatusCode, string(text)
	}
	anonymous := func(request *http.Request) { request.Header.Del("Authorization") }
	plain := func(*http.Request) {}
	for _, test := range []struct {
		method, path, body string
		change             func(*http.Request)
		status             int
		says               string
	}{
		{"GET", "/healthz", "", anonymous, 200, "ok"},
		{"GET", "/metrics", "", anonymous, 401, "token"},
		{"GET", "/metrics", "", plain, 200, `snug_placer_tasks{state="waiting"} 0`},
		{"GET", "/api/v1/openapi.json", "", anonymous, 401, "token"},
		{"GET", "/api/v1/openapi.json", "", plain, 200, `"/api/v1/tasks/{id}/cancel"`},
		{"GET", "/api/v1/me", "", func(r *http.Request) { r.Host = "snug.example" }, 421, "name"},
		{"POST", "/api/v1/tasks", "{}", func(r *http.Request) { r.Header.Set("Sec-Fetch-Site", "cross-site") }, 403, "cross-origin"},
		{"POST", "/api/v1/tasks", `{"tasks": [{"name": "t", "imgae": "i"}]}`, plain, 422, "imgae"},
		{"POST", "/api/v1/tasks", strings.Repeat(" ", api.MaxBodyBytes+1), plain, 413, "too large"},
		{"POST", "/api/v1/tasks", `{"tasks": [{"env": {"KEY": "hush"}}]`, plain, 400, "JSON"},
		{"GET", "/api/v1/tasks?limit=1001", "", plain, 422, "limit"},
		{"GET", "/api/v1/models", "", plain, 503, "no answer from the agent"},
		{"GET", "/api/v1/backup/agent", "", plain, 503, "no answer from the agent"},
	} {
		code, text := send(test.method, test.path, test.body, test.change)
		require.Equal(t, test.status, code, "%s: %s", test.path, text)
		require.Contains(t, text, test.says, test.path)
		require.NotContains(t, text, "hush")
	}
}

func TestAFullDiskRefusesWorkAndLosesNone(t *testing.T) {
	dir := t.TempDir()
	if err := exec.Command("mount", "-t", "tmpfs", "-o", "size=3m", "tmpfs", dir).Run(); err != nil {
		t.Skip("a small file system needs root")
	}
	t.Cleanup(func() { require.NoError(t, syscall.Unmount(dir, 0)) })
	ballast := filepath.Join(dir, "ballast")
	require.NoError(t, os.WriteFile(ballast, make([]byte, 2<<20), 0o600))
	r := newRig(t, dir)

	accepted := 0
	for status(r, api.Submit, r.operator, submission("", 100)) == http.StatusOK {
		accepted += 100
	}
	require.Equal(t, http.StatusInsufficientStorage, status(r, api.Submit, r.operator, submission("", 1000)))
	require.NoError(t, os.Remove(ballast))
	call(r, api.Submit, r.operator, submission("", 100))

	count := 0
	for query := (api.TaskQuery{}); count == 0 || query.Cursor != ""; {
		page := call(r, api.ListTasks, r.operator, query)
		count, query.Cursor = count+len(page.Tasks), page.Next
	}
	require.Equal(t, accepted+100, count)
}
