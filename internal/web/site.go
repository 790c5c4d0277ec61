// Package web draws snug's pages: the live site that the placer serves, and the reports that commands write.
//
// The site has no way into the placer but its API, which it calls with the token of whoever signed in.
package web

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"

	"github.com/klauspost/compress/gzhttp"

	"github.com/snugvm/snug/internal/api"
)

const (
	policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
	// maxFormBytes holds the largest lab, with every character escaped.
	maxFormBytes = 4 << 20
)

// Site is the HTTP handler of the live pages. Its server must refuse cross-site requests.
type Site struct {
	mux             *http.ServeMux
	api             *http.Client
	log             *slog.Logger
	simulated       func() bool
	sessions, links *keyring
}

// NewSite returns a site on top of the API's handler. While simulated says so, every page is labelled as a simulation.
func NewSite(routes http.Handler, log *slog.Logger, simulated func() bool) *Site {
	s := &Site{
		mux: http.NewServeMux(), api: &http.Client{Transport: inProcess{routes}}, log: log, simulated: simulated,
		sessions: newKeyring(sessionLife), links: newKeyring(linkLife),
	}
	s.mux.Handle("GET /static/", http.FileServerFS(static))
	s.mux.HandleFunc("GET /signin", s.openSignIn)
	s.mux.HandleFunc("POST /signin", s.signIn)
	s.mux.HandleFunc("POST /signout", s.signOut)
	s.signedIn("GET /tasks/{id}/output", (*visit).downloadOutput)
	s.signedIn("POST /submit", (*visit).postSubmit)
	for pattern, load := range map[string]func(*visit) (page, error){
		"GET /{$}": (*visit).clusterPage, "GET /hosts/{name}": (*visit).hostPage,
		"GET /tasks": (*visit).tasksPage, "GET /tasks/{id}": (*visit).taskPage, "GET /submit": (*visit).submitPage,
		"GET /models": (*visit).modelsPage, "GET /model": (*visit).modelPage, "GET /plan": (*visit).planPage,
		"/": func(*visit) (page, error) {
			return page{}, &api.Error{Status: http.StatusNotFound, Detail: "there is no such page"}
		},
	} {
		s.signedIn(pattern, func(v *visit) error { return v.show(load(v)) })
	}
	for pattern, do := range map[string]func(*visit) outcome{
		"POST /tasks/{id}/cancel": (*visit).cancel, "POST /tasks/{id}/extend": (*visit).extend, "POST /tasks/{id}/console": (*visit).console,
		"POST /model/train": (*visit).train, "POST /model/rollback": (*visit).rollBack,
		"POST /plan/approve": (*visit).approve, "POST /plan/pause": (*visit).pause, "POST /drain": (*visit).drain,
	} {
		s.signedIn(pattern, func(v *visit) error { return v.conclude(do(v)) })
	}
	return s
}

func (s *Site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
	r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
	if match := prefixPattern.FindStringSubmatch(r.URL.Path); match != nil {
		// These pages hold the prefix beside other users' text, so their compressed size would give it away.
		serveUnder(match[1], s.mux, w, r)
	} else {
		gzhttp.GzipHandler(s.mux).ServeHTTP(w, r)
	}
}

// visit is one request of a signed-in user.
type visit struct {
	*http.Request
	site    *Site
	w       http.ResponseWriter
	session *session
	client  *api.Client
	caller  api.Caller
}

func (s *Site) client(token string) *api.Client {
	return &api.Client{URL: "http://placer", Token: token, HTTP: s.api}
}

func (s *Site) whose(ctx context.Context, token string) (api.Caller, error) {
	return api.WhoAmI.Call(ctx, s.client(token), api.None{})
}

// signedIn handles a pattern for those whose session and token both still hold.
func (s *Site) signedIn(pattern string, handle func(*visit) error) {
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		v := &visit{Request: r, site: s, w: w, session: s.sessions.find(sessionKey(r))}
		err := error(&api.Error{Status: http.StatusUnauthorized})
		if v.session != nil {
			v.client = s.client(v.session.token)
			v.caller, err = s.whose(r.Context(), v.session.token)
		}
		if err == nil {
			if err = r.ParseForm(); err != nil {
				err = &api.Error{Status: http.StatusBadRequest, Detail: "the form cannot be read: " + err.Error()}
			}
		}
		if err == nil {
			err = handle(v)
		}
		if err != nil {
			v.fail(err)
		}
	})
}

func call[In, Out any](v *visit, route api.Route[In, Out], in In) (Out, error) {
	return route.Call(v.Context(), v.client, in)
}

func (v *visit) show(p page, err error) error {
	if err == nil {
		v.render(http.StatusOK, p)
	}
	return err
}

func (v *visit) render(status int, p page) {
	if p.Caller = v.caller; v.Header.Get("Sec-Fetch-Dest") != "empty" { // the script's refreshes would not show it
		p.Notice = v.session.notice.Swap(nil)
	}
	v.site.render(v.w, v.Request, status, p)
}

// outcome is what came of a form, and the page that will say so.
type outcome struct {
	next string
	notice
	err error
}

// notice is shown once, at the top of the next page.
type notice struct {
	Text, Output string
	Failed       bool
}

func (v *visit) conclude(o outcome) error {
	if o.err != nil {
		o.notice = notice{Text: sentence(o.err.Error()), Failed: true}
	}
	v.session.notice.Store(&o.notice)
	v.redirect(o.next)
	return nil
}

func (v *visit) fail(err error) {
	status := statusOf(err)
	if status == http.StatusUnauthorized {
		v.site.askToSignIn(v.w, v.Request)
		return
	}
	advice, known := map[int]string{
		http.StatusNotFound:            "Check the address. Only an operator sees other users' tasks.",
		http.StatusForbidden:           "Ask an operator for a token with that role, and sign in with it.",
		http.StatusServiceUnavailable:  "Check that the agent and NATS are running. This page tries again by itself.",
		http.StatusInternalServerError: "The placer's log has the details.",
	}[status]
	if !known {
		advice = "Go back and try again."
	}
	v.render(status, page{
		template: "error", Title: http.StatusText(status), Live: status == http.StatusServiceUnavailable && v.Method == http.MethodGet,
		Data: []string{sentence(err.Error()), advice},
	})
}

func statusOf(err error) int {
	if refusal, refused := errors.AsType[*api.Error](err); refused {
		return refusal.Status
	}
	return http.StatusInternalServerError
}

// inProcess carries the API's client to its handler without a connection.
type inProcess struct{ handler http.Handler }

func (t inProcess) RoundTrip(request *http.Request) (*http.Response, error) {
	reply := &reply{header: http.Header{}, status: http.StatusOK}
	t.handler.ServeHTTP(reply, request)
	return &http.Response{StatusCode: reply.status, Status: http.StatusText(reply.status), Header: reply.header, Body: io.NopCloser(reply)}, nil
}

type reply struct {
	bytes.Buffer
	header http.Header
	status int
}

func (r *reply) Header() http.Header    { return r.header }
func (r *reply) WriteHeader(status int) { r.status = status }
