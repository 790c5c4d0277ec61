package cli

import (
	"bytes"
	"context"
	"crypto/subtle"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/placer"
)

// metricsSection opens a listener for /metrics and /healthz on the agent or a monitor, which otherwise have none.
type metricsSection struct {
	Listen    string   `json:"listen"`
	TokenFile filePath `json:"token_file"`
	CertFile  filePath `json:"cert_file"`
	KeyFile   filePath `json:"key_file"`
}

const minMetricsToken = 16

func newRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

// serveMetrics listens, if the section asks for it, until ctx ends.
func (c *config) serveMetrics(ctx context.Context, section metricsSection, conn *bus.Conn) error {
	if section.Listen == "" {
		return nil
	}
	token, err := c.read(section.TokenFile, "metrics.token_file")
	if err != nil {
		return err
	}
	if token = bytes.TrimSpace(token); len(token) < minMetricsToken {
		return fmt.Errorf("%s must hold a token of at least %d characters", section.TokenFile, minMetricsToken)
	}
	listener, _, err := placer.Listen(section.Listen, c.resolve(section.CertFile), c.resolve(section.KeyFile))
	if err != nil {
		return err
	}
	mux, metrics := http.NewServeMux(), promhttp.HandlerFor(c.metrics, promhttp.HandlerOpts{})
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")), token) != 1 {
			http.Error(w, "the token is missing or wrong", http.StatusUnauthorized)
			return
		}
		metrics.ServeHTTP(w, r)
	})
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if !conn.Connected() {
			http.Error(w, "NATS is away", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	go func() { _ = server.Serve(listener) }()
	context.AfterFunc(ctx, func() { _ = server.Close() })
	return nil
}
