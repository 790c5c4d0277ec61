package control

import (
	"fmt"
	"time"

	"github.com/snugvm/snug/internal/cluster"
)

// startClock starts a task's lease. A guest that restarts from its disk keeps the lease that it had.
func (c *Control) startClock(t *task) {
	if t.Lease > 0 && t.LeaseEndsAt.IsZero() {
		t.LeaseEndsAt = c.now.Add(t.Lease.Duration())
	}
}

func (c *Control) watchLease(t *task) {
	if t.State != cluster.TaskRunning || t.LeaseEndsAt.IsZero() {
		return
	}
	switch left := t.LeaseEndsAt.Sub(c.now); {
	case left <= 0:
		c.stop(t, cluster.OutcomeExpired, "its lease ended")
	case !t.Warned && left <= min(c.settings.Leases.Warning, t.Lease/2).Duration():
		t.Warned = true
		c.note(t, "its lease is about to end; extend it to keep it running")
	}
}

// Extend lengthens a task's lease, within the operator's limit.
func (c *Control) Extend(now time.Time, id string, by cluster.Seconds) error {
	c.advance(now)
	t := c.queue.tasks[id]
	switch {
	case t == nil || t.State == cluster.TaskStopping:
		return refuse("task %s has ended", id)
	case t.Lease == 0:
		return refuse("task %s has no lease, so it runs until it ends", id)
	case !(by > 0):
		return refuse("an extension must be longer than zero")
	}
	if err := c.checkLease(t.Lease + by); err != nil {
		return err
	}
	t.Lease, t.Warned = t.Lease+by, false
	if !t.LeaseEndsAt.IsZero() {
		t.LeaseEndsAt = t.LeaseEndsAt.Add(by.Duration())
	}
	c.record(t, t.State, fmt.Sprintf("its lease was extended by %s", by.Duration()))
	return nil
}

func (c *Control) checkLease(lease cluster.Seconds) error {
	if longest := c.settings.Leases.Longest; longest > 0 && lease > longest {
		return refuse("a lease of %s is past this cluster's limit of %s", lease.Duration(), longest.Duration())
	}
	return nil
}
