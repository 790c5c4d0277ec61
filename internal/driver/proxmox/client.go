package proxmox

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/snugvm/snug/internal/driver"
)

const (
	connectTimeout = 5 * time.Second
	// requestTimeout outlasts the 30 s that one node waits for another.
	requestTimeout = 35 * time.Second
	// idleTimeout is below the server's 5 s, so that no POST goes down a connection that is being closed.
	idleTimeout   = 3 * time.Second
	maxReplyBytes = 64 << 20
)

// client calls the API of whichever endpoint last answered.
type client struct {
	http        *http.Client
	endpoints   []string
	current     atomic.Int64
	token       string
	readOnly    bool
	concurrency int
	slots       *semaphore.Weighted
}

func newClient(config Config) (*client, error) {
	c := &client{readOnly: config.ReadOnly, concurrency: config.Concurrency, slots: semaphore.NewWeighted(int64(config.Concurrency))}
	for _, endpoint := range config.Endpoints {
		address, err := parseEndpoint(endpoint)
		if err != nil {
			return nil, err
		}
		c.endpoints = append(c.endpoints, address)
	}
	trust, err := config.tls()
	if err != nil {
		return nil, err
	}
	c.http = &http.Client{
		Transport: &http.Transport{
			TLSClientConfig: trust, DialContext: (&net.Dialer{Timeout: connectTimeout}).DialContext,
			TLSHandshakeTimeout: connectTimeout, IdleConnTimeout: idleTimeout, MaxIdleConnsPerHost: config.Concurrency,
		},
		Timeout:       requestTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	c.token, err = config.token()
	return c, err
}

// refusal is an error that the API answered with. Nearly all have the status 500, so only the message tells them apart.
type refusal struct {
	status  int
	message string
}

func (r *refusal) Error() string { return fmt.Sprintf("%d %s", r.status, r.message) }

func isRefusal(err error) bool {
	_, refused := errors.AsType[*refusal](err)
	return refused
}

func says(err error, phrase string) bool {
	refused, ok := errors.AsType[*refusal](err)
	return ok && strings.Contains(refused.message, phrase)
}

func (c *client) get(ctx context.Context, path string, query url.Values, data any) error {
	return c.call(ctx, http.MethodGet, path, query, data)
}

// call sends a request and decodes the reply's data. A change that may have
// arrived is never sent again: its error is [driver.ErrUnknown].
func (c *client) call(ctx context.Context, method, path string, parameters url.Values, data any) error {
	changes := method != http.MethodGet
	if changes && c.readOnly {
		return errors.New("the Proxmox driver is read-only")
	}
	if err := c.slots.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.slots.Release(1)
	var failures error
	first := int(c.current.Load())
	for i := range c.endpoints {
		turn := (first + i) % len(c.endpoints)
		var connected atomic.Bool
		traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
		err := c.exchange(traced, c.endpoints[turn], method, path, parameters, data)
		refused, answered := errors.AsType[*refusal](err)
		switch {
		case err == nil:
			c.current.Store(int64(turn))
			return nil
		// From 502 up it is a proxy that speaks, and the node behind it may have acted.
		case answered && (!changes || refused.status < http.StatusBadGateway):
			return fmt.Errorf("%s %s: %w", method, path, err)
		case changes && connected.Load():
			return fmt.Errorf("%w: %s %s: %s", driver.ErrUnknown, method, path, err.Error())
		case ctx.Err() != nil:
			return ctx.Err()
		}
		c.current.CompareAndSwap(int64(turn), int64((turn+1)%len(c.endpoints)))
		failures = errors.Join(failures, fmt.Errorf("%s: %w", c.endpoints[turn], err))
	}
	return failures
}

func (c *client) exchange(ctx context.Context, endpoint, method, path string, parameters url.Values, data any) error {
	address, form := "https://"+endpoint+"/api2/json"+path, parameters.Encode()
	if form != "" && (method == http.MethodGet || method == http.MethodDelete) {
		address, form = address+"?"+form, ""
	}
	// The server refuses chunked bodies, and a strings.Reader has a length.
	request, err := http.NewRequestWithContext(ctx, method, address, strings.NewReader(form))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "PVEAPIToken="+c.token)
	if form != "" {
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	response, err := c.http.Do(request)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fmt.Errorf("%w: give the cluster's /etc/pve/pve-root-ca.pem as the CA file, or pin the fingerprint that pvenode cert info shows", errors.Unwrap(err))
	} else if err != nil {
		return errors.Unwrap(err)
	}
	defer response.Body.Close()
	body := io.LimitReader(response.Body, maxReplyBytes)
	if response.StatusCode != http.StatusOK {
		return c.refusalOf(response, body)
	}
	if err := decode(body, &struct {
		Data any `json:"data"`
	}{data}); err != nil {
		return fmt.Errorf("the reply to %s is not the Proxmox API's, or is over %d MiB: %w", path, maxReplyBytes>>20, err)
	}
	return nil
}

func (c *client) refusalOf(response *http.Response, body io.Reader) *refusal {
	var reply struct {
		Message string          `json:"message"`
		Errors  map[string]text `json:"errors"`
	}
	// Older servers give the cause only as the reason phrase.
	if decode(body, &reply) != nil || reply.Message == "" {
		_, reply.Message, _ = strings.Cut(response.Status, " ")
	}
	for _, name := range slices.Sorted(maps.Keys(reply.Errors)) {
		reply.Message += fmt.Sprintf(" %s: %s", name, reply.Errors[name])
	}
	if response.StatusCode == http.StatusUnauthorized {
		reply.Message += " (the token is wrong, or has expired)"
	}
	_, secret, _ := strings.Cut(c.token, "=")
	return &refusal{response.StatusCode, printable(strings.ReplaceAll(reply.Message, secret, "SECRET"))}
}

// each runs work on the items, as many at once as the client allows, until one fails.
func each[T any](ctx context.Context, c *client, items []T, work func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(c.concurrency)
	for _, item := range items {
		group.Go(func() error { return work(ctx, item) })
	}
	return group.Wait()
}

// unlessRefused drops an error that concerns one guest or node, and keeps one that concerns the whole API.
func unlessRefused(err error) error {
	if isRefusal(err) {
		return nil
	}
	return err
}
