package bus

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"
)

// ErrAway means that nobody answered: the message may or may not have arrived.
var ErrAway = errors.New("no answer")

// Refusal is an answer that blames the message, so sending it again will not help.
// A handler returns one through [Refuse]; any other error counts as the handler's own.
type Refusal struct{ Reason string }

func (r *Refusal) Error() string { return r.Reason }

// Refuse marks err as the fault of the message.
func Refuse(err error) error { return &Refusal{err.Error()} }

// Nothing is the message or reply of a topic that needs none.
type Nothing struct{}

// Topic is one kind of message M with its reply R. Its subject is
// snug.ROUTE.NAME.VERB, where NAME is the monitor that an order is for, and
// otherwise the sender, whom the server's permissions hold to its own name.
type Topic[M, R any] struct {
	route route
	verb  string
	// handlers is how many messages may be handled at once; with 1 they are handled in order.
	handlers int
}

type route string

const (
	toAgent   route = "agent"
	toPlacer  route = "placer"
	toMonitor route = "monitor"
)

const (
	refusalHeader = "Snug-Refusal"
	errorHeader   = "Snug-Error"
)

func (t Topic[M, R]) subject(nameToken string) string {
	return "snug." + string(t.route) + "." + nameToken + "." + t.verb
}

// Ask sends a message to the agent or the placer and waits for the reply.
func (t Topic[M, R]) Ask(ctx context.Context, conn *Conn, message M) (R, error) {
	return t.AskMonitor(ctx, conn, conn.name, message)
}

// AskMonitor sends a message to the named monitor and waits for the reply.
func (t Topic[M, R]) AskMonitor(ctx context.Context, conn *Conn, monitor string, message M) (reply R, err error) {
	data, err := encode(message)
	if err != nil {
		return reply, err
	}
	answer, err := conn.nats.RequestWithContext(ctx, t.subject(token(monitor)), data)
	switch {
	case errors.Is(err, nats.ErrMaxPayload):
		return reply, Refuse(fmt.Errorf("the message is larger than NATS's limit of %d bytes", conn.nats.MaxPayload()))
	case err != nil:
		return reply, fmt.Errorf("%w from the %s: %w", ErrAway, t.route, err)
	case answer.Header.Get(refusalHeader) != "":
		return reply, &Refusal{string(answer.Data)}
	case answer.Header.Get(errorHeader) != "":
		return reply, fmt.Errorf("%s: %s", t.route, answer.Data)
	}
	return reply, decode(answer.Data, &reply)
}

// Tell sends a message to the agent or the placer without waiting. It may be lost.
func (t Topic[M, R]) Tell(conn *Conn, message M) error {
	return t.TellMonitor(conn, conn.name, message)
}

// TellMonitor sends a message to the named monitor without waiting. It may be lost.
func (t Topic[M, R]) TellMonitor(conn *Conn, monitor string, message M) error {
	data, err := encode(message)
	if err != nil {
		return err
	}
	return conn.nats.Publish(t.subject(token(monitor)), data)
}

// Serve answers the topic until ctx ends. The handler is given the NAME of the subject.
func (t Topic[M, R]) Serve(ctx context.Context, conn *Conn, handle func(ctx context.Context, name string, message M) (R, error)) error {
	nameToken := "*"
	if t.route == toMonitor {
		nameToken = token(conn.name)
	}
	var running errgroup.Group
	running.SetLimit(t.handlers)
	subscription, err := conn.nats.Subscribe(t.subject(nameToken), func(received *nats.Msg) {
		// A reply is sent with our rights, so it must not be steered to a subject that gives orders.
		if received.Reply != "" && !strings.HasPrefix(received.Reply, t.senderInbox(received)) {
			return
		}
		running.Go(func() error {
			reply, err := t.handle(ctx, received, handle)
			conn.respond(received, reply, err)
			return nil
		})
	})
	if err != nil {
		return fmt.Errorf("subscribe to %s: %w", t.subject(nameToken), err)
	}
	context.AfterFunc(ctx, func() { _ = subscription.Unsubscribe() })
	if conn.Connected() {
		// Once the server knows of the subscription, nobody who starts after us misses it.
		_ = conn.nats.Flush()
	}
	return nil
}

func (t Topic[M, R]) senderInbox(received *nats.Msg) string {
	if t.route == toMonitor {
		return inboxes
	}
	return inboxes + nameTokenOf(received) + "."
}

func nameTokenOf(received *nats.Msg) string { return strings.Split(received.Subject, ".")[2] }

func (t Topic[M, R]) handle(ctx context.Context, received *nats.Msg, handle func(context.Context, string, M) (R, error)) ([]byte, error) {
	var message M
	name, err := url.PathUnescape(nameTokenOf(received))
	if err = errors.Join(err, decode(received.Data, &message)); err != nil {
		return nil, Refuse(err)
	}
	reply, err := handle(ctx, name, message)
	if err != nil {
		return nil, err
	}
	return encode(reply)
}

func (c *Conn) respond(received *nats.Msg, reply []byte, err error) {
	if received.Reply == "" {
		if err != nil {
			c.log.Warn("dropped a message", "subject", received.Subject, "error", err)
		}
		return
	}
	if err == nil && int64(len(reply)) > c.nats.MaxPayload() {
		err = fmt.Errorf("the reply is larger than NATS's limit of %d bytes", c.nats.MaxPayload())
	}
	answer := &nats.Msg{Data: reply}
	if err != nil {
		header := errorHeader
		if _, refused := errors.AsType[*Refusal](err); refused {
			header = refusalHeader
		}
		answer = &nats.Msg{Data: []byte(err.Error()), Header: nats.Header{header: {"1"}}}
	}
	// The asker times out and asks again if this is lost.
	_ = received.RespondMsg(answer)
}
