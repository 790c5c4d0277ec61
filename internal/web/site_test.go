package web

import (
	"bytes"
	"context"
	"crypto/tls"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/snugvm/snug/internal/advise"
	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/control"
	"github.com/snugvm/snug/internal/plan"
)

const (
	token  = "snug_secret"
	markup = `"><script>alert(1)</script>`
)

func answer[In, Out any](server *api.Server, route api.Route[In, Out], out Out, err error) {
	route.Serve(server, func(context.Context, api.Caller, *In) (Out, error) { return out, err })
}

// newSite stands on an API that has markup in every name.
func newSite() *Site {
	operator, log := api.Caller{User: markup, Role: api.Operator}, slog.New(slog.DiscardHandler)
	server := api.NewServer(func(given string) (api.Caller, bool) { return operator, given == token }, log)
	vm := control.VMStatus{VM: cluster.VM{Name: markup, Demand: cluster.Resources{cluster.CPU: 3}}, MovingTo: markup}
	host := control.HostStatus{Host: cluster.Host{Name: markup, Type: markup, Notes: []string{markup}}, VMs: []control.VMStatus{vm}}
	task := cluster.Task{ID: "a", State: cluster.TaskRunning, Attempts: 1, Reason: markup, Connect: markup, StartedAt: time.Now(), Request: cluster.Request{
		Name: markup, Command: []string{markup}, Workload: cluster.Workload{Image: markup, Params: cluster.Params{markup: {Text: markup}}},
	}}
	answer(server, api.WhoAmI, operator, nil)
	answer(server, api.GetHost, host, nil)
	answer(server, api.GetOverview, api.Overview{Totals: control.Totals{Hosts: 1}, Hosts: []control.HostStatus{host}, Glances: make([]control.Glance, 100)}, nil)
	answer(server, api.GetTask, task, nil)
	answer(server, api.ListTasks, api.Tasks{Tasks: []cluster.Task{task}}, nil)
	answer(server, api.ListModels, bus.Page[cluster.ModelStatus]{}, bus.ErrAway)
	api.GetOutput.Serve(server, func(_ context.Context, _ api.Caller, in *api.OutputQuery) (api.Output, error) {
		return api.Output{Data: []byte(markup)[min(int(in.Offset), len(markup)):]}, nil
	})
	return NewSite(server, log, func() bool { return false })
}

func request(site *Site, method, path string, cookies ...*http.Cookie) *httptest.ResponseRecorder {
	path, form, _ := strings.Cut(path, " ")
	for _, cookie := range cookies {
		path = strings.TrimSuffix(cookie.Path, "/") + path
	}
	r, w := httptest.NewRequest(method, path, strings.NewReader(form)), httptest.NewRecorder()
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for _, cookie := range cookies {
		r.AddCookie(cookie)
	}
	site.ServeHTTP(w, r)
	return w
}

func signIn(t *testing.T, site *Site) *http.Cookie {
	cookie, err := http.ParseSetCookie(request(site, http.MethodPost, "/signin token="+token).Header().Get("Set-Cookie"))
	require.NoError(t, err)
	return cookie
}

func TestNamesAndOutputAreText(t *testing.T) {
	site := newSite()
	cookie := signIn(t, site)
	for _, path := range []string{"/", "/hosts/x", "/tasks", "/tasks/a", "/submit?kind=router&router=" + url.QueryEscape(markup)} {
		page := request(site, http.MethodGet, path, cookie)
		require.Equal(t, http.StatusOK, page.Code, path)
		require.Equal(t, policy, page.Header().Get("Content-Security-Policy"))
		_, content, _ := strings.Cut(page.Body.String(), "<main")
		require.Contains(t, content, "&lt;script&gt;", path)
		require.NotRegexp(t, `<script|style=|NaN|ZgotmplZ`, content, path)
		require.NotRegexp(t, `(href|action)="[^#]`, strings.ReplaceAll(page.Body.String(), cookie.Path, "#"), "a link of %s leaves the session", path)
	}
	output := request(site, http.MethodGet, "/tasks/a/output", cookie)
	require.Equal(t, markup, output.Body.String())
	require.Equal(t, "text/plain; charset=utf-8", output.Header().Get("Content-Type"))
}

func TestAnErrorSaysWhatToDo(t *testing.T) {
	site := newSite()
	page := request(site, http.MethodGet, "/models", signIn(t, site))
	require.Equal(t, http.StatusServiceUnavailable, page.Code)
	require.Contains(t, page.Body.String(), "Check that the agent")
}

func TestSessions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		site := newSite()
		holds := func(cookie *http.Cookie) bool {
			return request(site, http.MethodGet, "/tasks", cookie).Code == http.StatusOK
		}
		require.Equal(t, "/signin?next=%2Ftasks", request(site, http.MethodGet, "/tasks").Header().Get("Location"))
		require.Equal(t, http.StatusForbidden, request(site, http.MethodPost, "/signin token=wrong").Code)

		first := signIn(t, site)
		require.True(t, first.HttpOnly && first.SameSite == http.SameSiteStrictMode && holds(first))
		require.NotContains(t, first.Value, token)
		request(site, http.MethodPost, "/signout", first)
		require.False(t, holds(first), "signing out ends the session, not just the cookie")

		oldest, newest := signIn(t, site), first
		for range keysPerToken {
			time.Sleep(time.Second)
			newest = signIn(t, site)
		}
		require.False(t, holds(oldest))

		link := site.Link(token)
		time.Sleep(linkLife + time.Second)
		require.Equal(t, http.StatusForbidden, request(site, http.MethodGet, link.Path).Code)
		require.True(t, holds(newest))
		time.Sleep(sessionLife)
		require.False(t, holds(newest))
	})
}

func TestASessionHoldsOnlyUnderItsOwnPrefix(t *testing.T) {
	site := newSite()
	cookie, another := signIn(t, site), signIn(t, site)
	require.Regexp(t, `^/s/\w{26,}/$`, cookie.Path)
	require.Equal(t, http.StatusOK, request(site, http.MethodGet, "/tasks", cookie).Code)
	for _, cookie.Path = range []string{"/", another.Path} {
		require.Equal(t, "/signin?next=%2Ftasks", request(site, http.MethodGet, "/tasks", cookie).Header().Get("Location"))
	}
}

func TestOnlyANameWithACertificateNeedsNoPrefix(t *testing.T) {
	for name, prefixed := range map[string]bool{"snug.example.org": false, "localhost": true, "": true} {
		require.Equal(t, prefixed, newPrefix(&http.Request{TLS: &tls.ConnectionState{ServerName: name}}) != "", name)
	}
}

func TestAnAddressIsNotCopiedIntoEveryTileOfTheMap(t *testing.T) {
	site := newSite()
	page := request(site, http.MethodGet, "/?order=fullest&padding=x", signIn(t, site)).Body.String()
	require.Contains(t, page, "?offset=24&amp;order=fullest")
	require.NotContains(t, page, "padding")
}

func TestSigningInLeadsOnlyToThisSite(t *testing.T) {
	for next, want := range map[string]string{
		"/tasks?state=waiting": "/tasks?state=waiting", "//example.org": "/", `/\example.org`: "/", "https://example.org": "/", "/a/..//example.org": "/",
	} {
		signedIn := request(newSite(), http.MethodPost, "/signin token="+token+"&next="+url.QueryEscape(next))
		require.Equal(t, want, prefixPattern.ReplaceAllString(signedIn.Header().Get("Location"), "/"), next)
	}
}

func TestTheTailOfAnyOutputIsFound(t *testing.T) {
	const piece = 512 << 10
	whole := bytes.Repeat([]byte("0123456789\n"), 6<<20)
	rapid.Check(t, func(t *rapid.T) {
		output := whole[:rapid.IntRange(0, len(whole)).Draw(t, "length")]
		tail, clipped, err := readTail(func(offset int64) ([]byte, error) {
			rest := output[min(int(offset), len(output)):]
			return rest[:min(piece, len(rest))], nil
		})
		require.NoError(t, err)
		require.True(t, bytes.Equal(output[max(len(output)-outputTail, 0):], tail))
		require.Equal(t, len(output) > outputTail, clipped)
	})
}

func TestEveryEditLeavesALabThatCanBeWired(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var editor labEditor
		editor.add()
		anyRouter := func(t *rapid.T) string { return rapid.SampledFrom(editor.Routers).Draw(t, "router").Name }
		t.Repeat(map[string]func(*rapid.T){
			"add":    func(*rapid.T) { editor.add() },
			"pick":   func(t *rapid.T) { editor.pick(anyRouter(t)) },
			"remove": func(t *rapid.T) { editor.remove(anyRouter(t)) },
			"": func(t *rapid.T) {
				require.NoError(t, editor.Validate())
				require.Len(t, editor.Topology().Cables, len(editor.Links))
			},
		})
	})
}

func TestTheFormBecomesARequest(t *testing.T) {
	read := func(query string) (cluster.Request, error) {
		r := httptest.NewRequest(http.MethodGet, "/submit?image=sort&category=big-data&"+query, nil)
		require.NoError(t, r.ParseForm())
		return (&visit{Request: r}).readSubmitForm().request()
	}
	got, err := read("command=sort+'a+b'+$HOME&param.input_bytes=2GB&params=mode+%3D+fast%0D%0A&lease=90m&memory=1GiB&repeatable=no")
	require.NoError(t, err)
	require.Equal(t, cluster.Request{
		Name: "sort", Kind: cluster.KindProcess, Command: []string{"sort", "a b", "$HOME"}, Lease: 5400, Repeatable: new(false),
		Resources: cluster.Resources{cluster.Memory: 1 << 30},
		Workload:  cluster.Workload{Category: cluster.BigData, Image: "sort", Params: cluster.Params{"input_bytes": {Number: 2e9}, "mode": {Text: "fast"}}},
	}, got)
	for query, want := range map[string]string{
		"command=": "needs a program", "command=a+'b": "not closed", "command=a+>+b": "no shell", "command=a&lease=2GB": "lease:", "command=a&params=fast": "NAME=VALUE",
	} {
		_, err := read(query)
		require.ErrorContains(t, err, want)
	}
}

func TestAdviceReport(t *testing.T) {
	page, err := AdviceReport(&advise.Report{
		VMs: []advise.VM{{Name: markup, Size: cluster.Resources{cluster.Memory: 8 << 30}, Changes: []advise.Change{
			{Dimension: cluster.Memory, Finding: advise.Oversized, Size: 8 << 30, Suggested: 3 << 30},
		}}},
		Survival: advise.Survival{Losses: []advise.Loss{{Host: "pve1", NoRoom: []string{"db", "mail"}}}},
		Plan:     plan.Plan{Steps: cluster.Steps{{{VM: "db", Reason: "empties pve1"}}}},
	})()
	require.NoError(t, err)
	for _, want := range []string{"<b>3 GiB</b>", "No room for db, mail", "empties pve1", "&lt;script&gt;"} {
		require.Contains(t, string(page), want)
	}
}
