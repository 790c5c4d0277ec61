package placer

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/snugvm/snug/internal/api"
)

// DefaultListen is where the placer listens unless told otherwise.
const DefaultListen = "127.0.0.1:7684"

func (p *Placer) serveHTTP() error {
	listener, certificate, err := Listen(p.config.Listen, p.config.CertFile, p.config.KeyFile)
	if err != nil {
		return err
	}
	p.local = newLocal(listener.Addr().(*net.TCPAddr), certificate, p.tokens.lend(api.Caller{User: p.config.LocalUser, Role: api.Operator}))

	routes := p.routes()
	mux := http.NewServeMux()
	mux.Handle("/", p.serveWeb(routes))
	mux.Handle(api.Prefix+"/", routes)
	mux.Handle("GET /metrics", routes.Guard(api.Viewer, promhttp.HandlerFor(p.config.Metrics, promhttp.HandlerOpts{})))
	mux.HandleFunc("GET /healthz", p.health)
	p.server = &http.Server{
		Handler:           ownHostsOnly(certificate, http.NewCrossOriginProtection().Handler(mux)),
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          log.New(serverLog{p.config.Log}, "", 0),
	}
	p.running.Go(func() {
		if err := p.server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			p.config.Log.Error("the API has stopped", "error", err)
		}
	})
	return nil
}

// serverLog keeps failed handshakes, which anyone can cause, out of the log, but not a handler's panic.
type serverLog struct{ *slog.Logger }

func (l serverLog) Write(line []byte) (int, error) {
	if text := strings.TrimSpace(string(line)); strings.HasPrefix(text, "http: panic") {
		l.Error("a request failed", "error", text)
	} else {
		l.Debug(text)
	}
	return len(line), nil
}

// Listen opens a TCP listener: with TLS if given a certificate, and otherwise only on loopback.
func Listen(address, certFile, keyFile string) (net.Listener, *x509.Certificate, error) {
	if certFile != "" || keyFile != "" {
		pair, err := tls.LoadX509KeyPair(certFile, keyFile)
		if err != nil {
			return nil, nil, fmt.Errorf("load the TLS certificate: %w", err)
		}
		listener, err := tls.Listen("tcp", address, &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12})
		return listener, pair.Leaf, err
	}
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, nil, err
	}
	if !IsLoopback(host) {
		return nil, nil, fmt.Errorf("%s is not on loopback, so it needs TLS: give a certificate and its key", address)
	}
	listener, err := net.Listen("tcp", address)
	return listener, nil, err
}

// IsLoopback reports whether a host name or address means this machine alone.
func IsLoopback(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

// ownHostsOnly refuses a Host header that is neither loopback nor in the certificate, which stops DNS rebinding.
func ownHostsOnly(certificate *x509.Certificate, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := (&url.URL{Host: r.Host}).Hostname()
		if !IsLoopback(host) && (certificate == nil || certificate.VerifyHostname(host) != nil) {
			http.Error(w, "this server does not go by that name", http.StatusMisdirectedRequest)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (p *Placer) health(w http.ResponseWriter, _ *http.Request) {
	p.mu.Lock()
	fault := p.fault
	p.mu.Unlock()
	switch {
	case fault != nil:
		http.Error(w, "the store cannot be written", http.StatusServiceUnavailable)
	case !p.conn.Connected():
		http.Error(w, "NATS is away", http.StatusServiceUnavailable)
	default:
		fmt.Fprintln(w, "ok")
	}
}
