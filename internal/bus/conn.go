// Package bus carries messages between snug's daemons over NATS. It owns
// nothing: whatever must not be lost is kept by its sender until acknowledged.
package bus

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"
)

// Conn is one daemon's connection. It reconnects for as long as it is open.
type Conn struct {
	nats *nats.Conn
	// name is the daemon's, or for a monitor the one that it speaks under.
	name string
	log  *slog.Logger
}

// Connect joins the NATS servers at urls, separated by commas. Servers that are
// away are no error: the connection is made when one comes back.
func Connect(urls, name string, log *slog.Logger, options ...nats.Option) (*Conn, error) {
	unreachable, failing := rate.Sometimes{Interval: time.Minute}, rate.Sometimes{First: 10, Interval: 10 * time.Second}
	options = append([]nats.Option{
		nats.Name("snug " + name),
		// A private inbox lets the server keep one daemon's replies from another.
		nats.CustomInboxPrefix(inboxPrefix(name)),
		nats.RetryOnFailedConnect(true),
		nats.IgnoreAuthErrorAbort(),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(250 * time.Millisecond),
		// Senders repeat what matters; a buffer would only deliver stale messages late.
		nats.ReconnectBufSize(-1),
		nats.PingInterval(5 * time.Second),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			failing.Do(func() { log.Warn("NATS reports an error", "error", err) })
		}),
		nats.ReconnectErrHandler(func(_ *nats.Conn, err error) {
			unreachable.Do(func() { log.Warn("NATS cannot be reached", "error", err) })
		}),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			if err != nil {
				log.Warn("NATS is away", "error", err)
			}
		}),
	}, options...)
	conn, err := nats.Connect(urls, options...)
	if err != nil {
		return nil, fmt.Errorf("connect to NATS: %w", err)
	}
	return &Conn{nats: conn, name: name, log: log}, nil
}

// Name returns the name that the connection speaks under.
func (c *Conn) Name() string { return c.name }

// Connected reports whether a server is in reach.
func (c *Conn) Connected() bool { return c.nats.IsConnected() }

// AwaitConnection returns once a server is in reach.
func (c *Conn) AwaitConnection(ctx context.Context) error {
	connected := c.nats.StatusChanged(nats.CONNECTED)
	defer c.nats.RemoveStatusListener(connected)
	if c.Connected() {
		return nil
	}
	select {
	case <-connected:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Close ends the connection and all that it serves.
func (c *Conn) Close() { c.nats.Close() }

const inboxes = "snug.inbox."

func inboxPrefix(name string) string { return inboxes + token(name) }

// token escapes a name into one subject token, in which no dot, space or wildcard survives.
func token(name string) string {
	var escaped strings.Builder
	for _, b := range []byte(name) {
		if b == '-' || b == '_' || '0' <= b && b <= '9' || 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' {
			escaped.WriteByte(b)
		} else {
			fmt.Fprintf(&escaped, "%%%02X", b)
		}
	}
	return escaped.String()
}
