// Package proxmoxtest is a stateful stand-in for the API of a Proxmox VE cluster.
//
// It has the real API's awkward habits: failures with the status 500, numbers
// in quotes, a list of resources that lags, tasks that only file a request, and
// lists that silently leave out what the token may not see.
package proxmoxtest

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// Token is the one token that a [Server] accepts, and Secret its secret part.
const (
	Secret = "0d1f6c1e-5b7a-4c58-9d0e-3a2b1c4d5e6f"
	Token  = "snug@pve!test=" + Secret
)

// Object is a JSON object.
type Object = map[string]any

// Server serves a [Cluster] over TLS on loopback.
type Server struct {
	URL, Fingerprint, CAFile, TokenFile string

	mutex      sync.Mutex
	cluster    *Cluster
	exchanges  []Exchange
	busy, peak atomic.Int64
}

// Exchange is a request and its reply. Path is as in the API's schema, such as /nodes/{node}/status.
type Exchange struct {
	Method, Path string
	Parameters   url.Values
	// Reply is the data as JSON. It is kept only if the cluster's KeepReplies is set, and not for a failure.
	Reply []byte
}

// Fault is what goes wrong with a request.
type Fault struct {
	// Refusal is answered with the status 500, and nothing is done.
	Refusal string
	// LoseReply does what was asked and hangs up.
	LoseReply bool
	// TaskError is how the task ends, having done nothing.
	TaskError string
}

type failure struct {
	status  int
	message string
}

func fail(format string, arguments ...any) *failure {
	return &failure{http.StatusInternalServerError, fmt.Sprintf(format, arguments...)}
}

// request is what a handler sees.
type request struct {
	*http.Request
	fault Fault
}

type handler func(*Cluster, request) (any, *failure)

// Start serves the cluster until the test ends. From then on it may be touched only within [Server.With].
func Start(t testing.TB, cluster *Cluster) *Server {
	s, routes := &Server{cluster: cluster}, http.NewServeMux()
	for _, table := range []map[string]handler{clusterRoutes, guestRoutes(qemu), guestRoutes(lxc)} {
		for route, handle := range table {
			method, path, _ := strings.Cut(route, " ")
			routes.HandleFunc(method+" /api2/json"+path, func(w http.ResponseWriter, r *http.Request) { s.serve(w, r, path, handle) })
		}
	}
	server := httptest.NewUnstartedServer(routes)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)

	sum, dir := sha256.Sum256(server.Certificate().Raw), t.TempDir()
	s.URL, s.Fingerprint = server.URL, hex.EncodeToString(sum[:])
	s.CAFile, s.TokenFile = filepath.Join(dir, "ca.pem"), filepath.Join(dir, "token")
	require.NoError(t, os.WriteFile(s.CAFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	require.NoError(t, os.WriteFile(s.TokenFile, []byte(Token+"\n"), 0o600))
	return s
}

// With reads or changes the cluster between requests.
func (s *Server) With(touch func(*Cluster)) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	touch(s.cluster)
}

// Exchanges returns all so far whose method and path, as in "POST /nodes/{node}/qemu/{vmid}/clone", contain the text.
func (s *Server) Exchanges(text string) (matching []Exchange) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, exchange := range s.exchanges {
		if strings.Contains(exchange.Method+" "+exchange.Path, text) {
			matching = append(matching, exchange)
		}
	}
	return matching
}

// MostAtOnce returns the most requests that were under way together.
func (s *Server) MostAtOnce() int { return int(s.peak.Load()) }

func (s *Server) serve(w http.ResponseWriter, r *http.Request, path string, handle handler) {
	busy := s.busy.Add(1)
	s.mutex.Lock()
	s.peak.Store(max(s.peak.Load(), busy))
	body, fault, failed := s.answer(r, path, handle)
	old := s.cluster.Old
	s.mutex.Unlock()
	s.busy.Add(-1)

	w.Header().Set("Content-Type", "application/json;charset=UTF-8")
	switch {
	case fault.LoseReply:
		panic(http.ErrAbortHandler)
	case failed == nil:
		fmt.Fprintf(w, `{"data":%s}`, body)
	case old:
		// Only a hijacked connection can carry a reason phrase of one's own.
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			fmt.Fprintf(conn, "HTTP/1.1 %d %s\r\nConnection: close\r\nContent-Length: 13\r\n\r\n{\"data\":null}", failed.status, failed.message)
			conn.Close()
		}
	default:
		w.WriteHeader(failed.status)
		_ = json.NewEncoder(w).Encode(Object{"data": nil, "message": failed.message + "\n"})
	}
}

func (s *Server) answer(r *http.Request, path string, handle handler) (body []byte, fault Fault, failed *failure) {
	c, changes := s.cluster, r.Method != http.MethodGet
	switch {
	case r.ContentLength < 0 || r.ContentLength > 0 && (!changes || r.Method == http.MethodDelete):
		return nil, fault, &failure{http.StatusNotImplemented, "Unexpected content for method '" + r.Method + "'"}
	case r.Header.Get("Authorization") != "PVEAPIToken="+Token || r.ParseForm() != nil:
		return nil, fault, &failure{http.StatusUnauthorized, "invalid token value!"}
	}
	s.exchanges = append(s.exchanges, Exchange{Method: r.Method, Path: path, Parameters: r.Form})
	for route, faults := range c.Faults {
		if strings.Contains(r.Method+" "+path, route) && len(faults) > 0 {
			fault, c.Faults[route] = faults[0], faults[1:]
		}
	}
	switch node := c.Node(r.PathValue("node")); {
	case fault.Refusal != "":
		return nil, fault, fail("%s", fault.Refusal)
	case c.Auditor && (changes || strings.HasSuffix(path, "/migrate")):
		return nil, fault, &failure{http.StatusForbidden, "Permission check failed"}
	case node != nil && node.Offline:
		return nil, fault, &failure{595, "No route to host"}
	case changes && !c.quorate():
		return nil, fault, fail("cluster not ready - no quorum?")
	}
	data, failed := handle(c, request{r, fault})
	if failed != nil {
		return nil, fault, failed
	}
	if raw, encoded := data.(json.RawMessage); encoded {
		body = raw
	} else {
		body, _ = json.Marshal(data)
	}
	if c.KeepReplies {
		s.exchanges[len(s.exchanges)-1].Reply = body
	}
	return body, fault, nil
}
