// Package control makes every decision: what waits and what runs where, when a
// lease ends, what to do when a host is lost, and which VMs move.
//
// It is a state machine. Events, commands and the time go in; changes and orders
// come out. It does no I/O and reads no clock, so the placer and the simulator
// drive the same code. A [Control] is not safe for concurrent use.
package control

import (
	"fmt"
	"time"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/sched"
)

// sweepInterval is how often timers are looked at: heartbeats, leases and unanswered orders.
const sweepInterval = time.Second

// Control is the controller of one cluster.
type Control struct {
	books
	queue        queue
	scheduler    *sched.Scheduler
	consolidator *consolidator
	swept        time.Time
}

// New returns a controller that knows of no hosts or tasks. The settings must pass [Settings.Validate].
func New(settings Settings) *Control {
	c := &Control{books: newBooks(settings.withDefaults()), queue: newQueue()}
	c.scheduler, _ = newScheduler(&settings)
	c.consolidator = newConsolidator(&c.books)
	return c
}

// Step takes in events, and the passing of time, and returns what is to be done.
// The caller must make [Control.Changes] durable before it carries out any of it.
func (c *Control) Step(now time.Time, events ...cluster.Event) []cluster.Order {
	c.advance(now)
	for _, event := range events {
		c.handle(event)
		c.consolidator.observe(event)
	}
	if c.now.Sub(c.swept) >= sweepInterval {
		c.swept = c.now
		c.sweep()
	}
	c.dispatch()
	if !c.queue.held {
		c.consolidator.decide()
	}

	orders := c.orders
	c.orders = nil
	return orders
}

// advance moves the clock, which never runs backwards.
func (c *Control) advance(now time.Time) {
	if now.After(c.now) {
		c.now = now
	}
}

func (c *Control) handle(event cluster.Event) {
	switch event := event.(type) {
	case cluster.Report:
		c.reconcile(&event)
	case cluster.Started:
		if t := c.current(event.Attempt); t != nil && t.Host == event.Host {
			c.started(t)
		}
	case cluster.Squeezed:
		c.grow(event)
	case cluster.Exit:
		c.exited(&event)
	case cluster.Powered:
		if h := c.hostNamed[event.Host]; h != nil && event.Action == cluster.PowerFence {
			c.fenceAnswered(h, event)
		}
	case Sized:
		c.sized(event)
	case Deaf:
		for _, h := range c.hosts {
			h.heard = c.now
		}
	}
}

func (c *Control) sweep() {
	for _, h := range c.hosts {
		c.watchHeartbeat(h)
	}
	for _, t := range c.placedTasks() {
		c.watchLease(t)
		c.repeatOrder(t)
	}
	c.queue.due = true
}

// Refusal is a command that the controller will not take, through no fault of its own.
type Refusal struct{ reason string }

func (r *Refusal) Error() string { return r.reason }

func refuse(format string, args ...any) error { return &Refusal{fmt.Sprintf(format, args...)} }
