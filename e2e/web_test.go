package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/placer"
)

// website is a running snug up, and what it printed.
type website struct {
	URL, Data, Link string
	daemon          *daemon
	operator        user
}

func startWebsite(t testing.TB, env []string, flags ...string) *website {
	w := &website{daemon: startDaemon(t, "", env, append([]string{"snug", "up", "--json", "--listen", "127.0.0.1:0"}, flags...)...)}
	w.daemon.awaitOutput(`"link"`)
	require.NoError(t, json.Unmarshal([]byte(regexp.MustCompile(`(?m)^\{.*"link".*`).FindString(w.daemon.output())), w))
	w.operator = user{t, []string{"SNUG_DATA=" + w.Data}}
	return w
}

func (w *website) token(name string, role api.Role) api.NewToken {
	return ask[api.NewToken](w.operator, "token", "create", name, "--role", string(role))
}

// visitor is a browser without scripts.
type visitor struct {
	t      testing.TB
	url    string
	client *http.Client
	// prefix is that of the last page loaded, under which its links lead.
	prefix *string
}

var sessionPrefix = regexp.MustCompile(`^/s/\w+`)

// loaded is the page that a request ended on.
type loaded struct {
	status     int
	path, body string
}

func (w *website) visitor(t testing.TB) visitor {
	jar, err := cookiejar.New(nil)
	require.NoError(t, err)
	return visitor{t, w.URL, &http.Client{Jar: jar}, new("")}
}

func (w *website) signIn(t testing.TB, token api.NewToken) visitor {
	v := w.visitor(t)
	require.Equal(t, "/", v.post("/signin", "token="+token.Secret).path)
	return v
}

func (v visitor) do(method, path, form string, change func(*http.Request)) loaded {
	request, err := http.NewRequest(method, v.url+*v.prefix+strings.TrimPrefix(path, v.url), strings.NewReader(form))
	require.NoError(v.t, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	change(request)
	response, err := v.client.Do(request)
	require.NoError(v.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(v.t, err)
	*v.prefix = sessionPrefix.FindString(response.Request.URL.Path)
	return loaded{response.StatusCode, strings.TrimPrefix(response.Request.URL.Path, *v.prefix), string(body)}
}

func (v visitor) get(path string) loaded {
	return v.do(http.MethodGet, path, "", func(*http.Request) {})
}

func (v visitor) post(path, form string) loaded {
	return v.do(http.MethodPost, path, form, func(*http.Request) {})
}

// shows requires a page to load, and to hold each of the texts.
func (v visitor) shows(path string, texts ...string) {
	v.t.Helper()
	page := v.get(path)
	require.Equal(v.t, http.StatusOK, page.status, "%s: %s", path, page.body)
	for _, text := range texts {
		require.Contains(v.t, page.body, text, path)
	}
}

func TestWebPages(t *testing.T) {
	t.Parallel()
	ownData := filepath.Join(t.TempDir(), "data")
	site := startWebsite(t, []string{"SNUG_DATA=" + ownData}, "--demo")
	operator := site.visitor(t)
	require.Equal(t, "/", operator.get(site.Link).path)
	require.Equal(t, http.StatusForbidden, site.visitor(t).get(site.Link).status, "a link works once")
	require.Equal(t, "/", site.visitor(t).get(strings.TrimSpace(site.operator.snug("up", "--link"))).path)
	await(t, "every host to report", func() bool { return !strings.Contains(operator.get("/").body, "Not heard from") })

	operator.shows("/", "Simulated cluster", "sim-01", "sim-12")
	operator.shows("/?search=SIM-0&order=fullest&offset=8", "9 to 9 of 9")
	operator.shows("/?state=lost", "No host matches")
	operator.shows("/hosts/sim-01", "Drain this host")
	operator.shows("/models", "sort-logs")
	operator.shows("/model?category=big-data&image=sort-logs", "Predicted against used", "Retrain")
	operator.shows("/submit?image=sort-logs&param.input_bytes=3GB", "<td>large</td>", "<td>small</td>", "at once")
	operator.shows("/submit?image=sort-logs&param.input_bytes=much", "No prediction: input_bytes")
	operator.shows("/submit?image=sort-logs&cores=1000", "No prediction")
	require.Regexp(t, "was retrained|model stays", operator.post("/model/train", "category=big-data&image=sort-logs").body)
	require.Contains(t, operator.post("/model/rollback", "category=cache").body, "notice bad")
	require.Contains(t, operator.post("/plan/pause", "on=true").body, "Resume")
	require.Contains(t, operator.post("/drain", "on=true&host=nowhere&next=/plan").body, "There is no host")
	require.Contains(t, operator.post("/drain", "on=true&host=sim-01&next=/hosts/sim-01").body, "Stop draining")
	operator.shows("/plan", "drain <b>sim-01</b>")

	ownersToken := site.token("owner", api.User)
	owner, other, viewer := site.signIn(t, ownersToken), site.signIn(t, site.token("other", api.User)), site.signIn(t, site.token("viewer", api.Viewer))
	form := url.Values{"do": {"submit"}, "key": {"once"}, "kind": {"kvm"}, "image": {"debian"}, "name": {"<i>private</i>"}, "cores": {"1"}, "memory": {"1GiB"}}.Encode()
	task := owner.post("/submit", form)
	require.Contains(t, task.body, "&lt;i&gt;private&lt;/i&gt;")
	require.Equal(t, task.path, owner.post("/submit", form).path, "a form sent twice queues one task")
	await(t, "the task to run", func() bool { return strings.Contains(owner.get(task.path).body, `"state running"`) })
	owner.shows(task.path+"/output", "This task is simulated")
	owner.shows("/", task.path)
	for _, stranger := range []visitor{other, viewer} {
		require.Equal(t, http.StatusNotFound, stranger.get(task.path).status)
		require.NotContains(t, stranger.get("/tasks").body+stranger.get("/").body, task.path)
		require.Equal(t, http.StatusForbidden, stranger.get("/plan").status)
		require.NotContains(t, stranger.get(task.path+"/output").body, "This task is simulated")
		for action, form := range map[string]string{"/cancel": "", "/extend": "by=1m", "/console": "router=r1&input=show"} {
			require.Regexp(t, `notice bad" role="alert">(There is no task|.*role)`, stranger.post(task.path+action, form).body, action)
		}
	}
	require.Equal(t, http.StatusForbidden, viewer.get("/submit").status)

	for header, value := range map[string]string{"Sec-Fetch-Site": "same-site", "Origin": "http://127.0.0.1:1"} {
		refused := owner.do(http.MethodPost, task.path+"/cancel", "", func(r *http.Request) { r.Header.Set(header, value) })
		require.Equal(t, http.StatusForbidden, refused.status, header)
	}
	require.Equal(t, http.StatusMisdirectedRequest, owner.do(http.MethodGet, "/", "", func(r *http.Request) { r.Host = "snug.example.org" }).status)
	home, err := url.Parse(site.URL + *owner.prefix + "/")
	require.NoError(t, err)
	withSession := func(r *http.Request) { r.AddCookie(owner.client.Jar.Cookies(home)[0]) }
	require.Equal(t, http.StatusUnauthorized, site.visitor(t).do(http.MethodGet, api.Prefix+"/me", "", withSession).status, "a session is no token")
	owner.shows(task.path, "Cancel task")
	require.Contains(t, owner.post(task.path+"/cancel", "").body, "was cancelled")

	site.operator.snug("token", "revoke", ownersToken.ID)
	require.Equal(t, "/signin", owner.get("/tasks").path)

	require.NoError(t, site.daemon.stop(syscall.SIGTERM))
	require.NoDirExists(t, site.Data)
	require.NoDirExists(t, ownData)
}

func TestAModelIsRolledBack(t *testing.T) {
	t.Parallel()
	site := startWebsite(t, nil, "--data", t.TempDir())
	operator, user := site.visitor(t), site.signIn(t, site.token("user", api.User))
	operator.get(site.Link)
	local, err := placer.LocalClient(filepath.Join(site.Data, "placer"))
	require.NoError(t, err)
	model := func() cluster.ModelStatus {
		detail, err := api.GetModel.Call(t.Context(), local, api.ScopeQuery{Image: "sort"})
		require.NoError(t, err)
		return detail.ModelStatus
	}
	const scope = "category=big-data&image=sort"
	// Each batch needs more memory for the same input, so that a new model does better than the last.
	for batch := 1; batch == 1 || !model().CanRollBack; batch++ {
		require.Less(t, batch, 20, "no model was replaced")
		runs := []byte("id,image,category,param.input_bytes,peak_memory_bytes\n")
		for size := 1; size <= 60; size++ {
			runs = fmt.Appendf(runs, "%d-%d,sort,big-data,%de8,%de8\n", batch, size, size, batch*size)
		}
		history := filepath.Join(t.TempDir(), "runs.csv")
		require.NoError(t, os.WriteFile(history, runs, 0o600))
		site.operator.snug("import", history)
		operator.post("/model/train", scope)
	}
	newer := model().TrainedAt
	operator.shows("/model?"+scope, "Roll back")
	require.Contains(t, user.post("/model/rollback", scope).body, "notice bad")
	require.Equal(t, newer, model().TrainedAt)
	require.Contains(t, operator.post("/model/rollback", scope).body, "previous model is in use again")
	require.True(t, model().TrainedAt.Before(newer))
}

func TestReportsAreWritten(t *testing.T) {
	t.Parallel()
	u := user{t: t}
	runs := "image,category,peak_memory_bytes\n" + strings.Repeat("sort,big-data,2e9\n", 12)
	history := filepath.Join(t.TempDir(), "runs.csv")
	require.NoError(t, os.WriteFile(history, []byte(runs), 0o600))
	for want, command := range map[string]string{
		"Before and after":       "plan ../examples/cluster.yaml --steps 100",
		"Side by side":           "plan ../examples/cluster.yaml --steps 100 --compare all",
		"Tasks on each VM":       "simulate ../examples/experiments/makespan.yaml --scheduler fcfs",
		"standard deviation":     "simulate ../examples/experiments/makespan.yaml --scheduler fcfs,sjf",
		"Predicted against used": "backtest " + history,
	} {
		path := filepath.Join(t.TempDir(), "report.html")
		u.snug(append(strings.Fields(command), "--html", path)...)
		page, err := os.ReadFile(path)
		require.NoError(t, err)
		require.Contains(t, string(page), want)
		require.NotRegexp(t, `<script|src=|href="[^d]|ZgotmplZ|NaN`, string(page), command)
	}
	u.refused("would overwrite", "backtest", history, "--html", history)
	kept, err := os.ReadFile(history)
	require.NoError(t, err)
	require.Equal(t, runs, string(kept))
}

// BenchmarkPages times each page of a cluster of 10,000 hosts that has been given 100,000 tasks.
func BenchmarkPages(b *testing.B) {
	const hosts, tasks = 10_000, 100_000
	site := startWebsite(b, nil, "--demo", "--demo-hosts", fmt.Sprint(hosts))
	local, err := placer.LocalClient(filepath.Join(site.Data, "placer"))
	require.NoError(b, err)
	var queued api.Tasks
	for first := 0; first < tasks; first += api.MaxSubmission {
		requests := make([]cluster.Request, api.MaxSubmission)
		for i := range requests {
			workload := cluster.Workload{Category: cluster.BigData, Image: "sort-logs", Params: cluster.Params{"input_bytes": {Number: 2e9}}}
			requests[i] = cluster.Request{Name: fmt.Sprint("sort-", first+i), Workload: workload, Command: []string{"sort"}, Parallel: 1000}
		}
		queued, err = api.Submit.Call(b.Context(), local, api.SubmitInput{Body: api.Submission{Tasks: requests}})
		require.NoError(b, err)
	}
	operator := site.visitor(b)
	operator.get(site.Link)
	await(b, "every host to report", func() bool { return strings.Contains(operator.get("/?state=lost").body, "No host matches") })
	for _, page := range [][2]string{
		{"cluster", "/?order=fullest"}, {"host", "/hosts/sim-00001"}, {"tasks", "/tasks"}, {"search", "/tasks?search=nothing"},
		{"task", "/tasks/" + queued.Tasks[0].ID}, {"submit", "/submit?image=sort-logs"}, {"models", "/models"}, {"plan", "/plan"},
	} {
		b.Run(page[0], func(b *testing.B) {
			var slowest time.Duration
			for b.Loop() {
				began := time.Now()
				operator.shows(page[1])
				slowest = max(slowest, time.Since(began))
			}
			b.ReportMetric(float64(slowest.Milliseconds()), "slowest-ms")
		})
	}
}
