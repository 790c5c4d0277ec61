package control

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/snugvm/snug/internal/cluster"
)

const (
	// rethinkAfter is how long a reservation stays on its host before the others are looked at again.
	rethinkAfter = 10 * time.Second
	// searchWidth is how many hosts are looked at each time. The task starts on whichever has room first anyway.
	searchWidth = 64
	// unknownWait stands for the rest of a run whose length nobody knows.
	unknownWait = 100 * 365 * 24 * time.Hour
)

// reservation holds room on a host for the task at the head of a reach, so that small tasks cannot starve it.
type reservation struct {
	task   *task
	host   *host
	chosen time.Time
	// wait is how long after asOf enough of the host's tasks should have ended.
	asOf time.Time
	wait time.Duration
	// guessed means that one of them is past its predicted time, so the wait is no promise to backfill on.
	guessed bool
	// used is the host's load at that moment, with the task on it.
	usable, used []float64
}

// admits reports whether the offer can start now without delaying the reserved task.
func (r *reservation) admits(o offer, now time.Time) bool {
	return r == nil || r.outlasts(o, now) || fits(r.usable, r.used, o.demand)
}

func (r *reservation) outlasts(o offer, now time.Time) bool {
	bound := o.spec.RuntimeBound.Duration()
	return r.wait < unknownWait && !r.guessed && bound > 0 && !now.Add(bound).After(r.asOf.Add(r.wait))
}

// take is admits, and also books the offer if it will still be there.
func (r *reservation) take(o offer, now time.Time) bool {
	if !r.admits(o, now) {
		return false
	}
	if r != nil && !r.outlasts(o, now) {
		addTo(r.used, o.demand, 1)
	}
	return true
}

func (r *reservation) clone() *reservation {
	if r == nil {
		return nil
	}
	clone := *r
	clone.used = slices.Clone(r.used)
	return &clone
}

func addTo(sum, amounts []float64, sign float64) {
	for i, amount := range amounts {
		sum[i] += sign * amount
	}
}

func (r *reach) cancelReservation() {
	r.reservation.host.reservation = nil
	r.reservation = nil
}

// liftReservations clears the way for a round, which makes those that are still needed again.
func (c *Control) liftReservations() map[*task]*reservation {
	previous := map[*task]*reservation{}
	for _, r := range c.queue.reaches {
		if len(r.hosts) <= searchWidth || c.now.Sub(r.shortage.at) >= sweepInterval {
			r.shortage = shortage{}
		}
		if r.reservation != nil {
			previous[r.reservation.task] = r.reservation
			r.cancelReservation()
		}
	}
	return previous
}

// reserve holds room for the task on the host where it can start soonest, and reports whether there is one.
func (c *Control) reserve(t *task, previous *reservation) bool {
	var best *reservation
	if previous != nil && c.now.Sub(previous.chosen) < rethinkAfter {
		if best = c.reservationOn(previous.host, t); best != nil {
			best.chosen = previous.chosen
		}
	}
	if best == nil {
		best = c.soonest(t, previous)
		c.wakeFor(t)
	}
	if best == nil {
		// The hosts have changed under its size, which must be cut anew.
		c.size(t, t.sizing.prediction)
		return false
	}
	best.host.reservation, t.lane.reach.reservation = best, best
	return true
}

// soonest returns the best reservation among the next few hosts that could take the task.
func (c *Control) soonest(t *task, previous *reservation) (best *reservation) {
	if previous != nil {
		// On a tie it stays where room has been building up for it.
		best = c.reservationOn(previous.host, t)
	}
	reach := t.lane.reach
	for tried := 0; tried < len(reach.hosts) && (tried < searchWidth || best == nil); tried++ {
		reach.searched %= len(reach.hosts)
		if r := c.reservationOn(reach.hosts[reach.searched], t); r != nil && (best == nil || r.wait < best.wait) {
			best = r
		}
		reach.searched++
	}
	return best
}

// reservationOn works out when the task would fit on h, or returns nil if it never would.
func (c *Control) reservationOn(h *host, t *task) *reservation {
	o, ok := c.offerOn(h, t)
	if !ok || !h.open() || h.reservation != nil {
		return nil
	}
	usable := c.roomOf(h).usable
	r := &reservation{task: t, host: h, chosen: c.now, asOf: c.now, usable: usable, used: make([]float64, len(usable))}
	var ending []*vm
	for _, v := range slices.Concat(h.vms, h.incoming) {
		addTo(r.used, v.Demand.Vector(c.dimensions), 1)
		if v.task != nil && v.host == h {
			ending = append(ending, v)
		}
	}
	slices.SortStableFunc(ending, func(a, b *vm) int { return cmp.Compare(a.task.timeLeft(c.now), b.task.timeLeft(c.now)) })
	for ; !fits(usable, r.used, o.demand); ending = ending[1:] {
		if len(ending) == 0 {
			return nil
		}
		r.wait, r.guessed = ending[0].task.timeLeft(c.now), r.guessed || ending[0].task.overdue(c.now)
		addTo(r.used, ending[0].Demand.Vector(c.dimensions), -1)
	}
	addTo(r.used, o.demand, 1)
	return r
}

// timeLeft is how much longer a placed task is expected to run.
func (t *task) timeLeft(now time.Time) time.Duration {
	left := t.Allocated.Runtime.Duration() - t.ran(now)
	switch {
	case t.State == cluster.TaskStopping:
		return 0
	case t.Allocated.Runtime == 0 || t.KindOrDefault() != cluster.KindProcess && !t.LeaseEndsAt.IsZero():
		left = unknownWait
	case t.overdue(now):
		// It may be a server. Counting on it to end any moment would keep a reservation on its host for ever.
		left = t.ran(now)
	}
	if !t.LeaseEndsAt.IsZero() {
		left = min(left, t.LeaseEndsAt.Sub(now))
	}
	return max(left, 0)
}

func (t *task) ran(now time.Time) time.Duration {
	if t.State == cluster.TaskStarting {
		return 0
	}
	return now.Sub(t.StartedAt)
}

func (t *task) overdue(now time.Time) bool {
	return t.KindOrDefault() == cluster.KindProcess && t.ran(now) > t.Allocated.RuntimeBound.Duration()
}

// wakeFor asks for a sleeping host that could take the task.
func (c *Control) wakeFor(t *task) {
	for _, h := range t.lane.reach.hosts {
		if h.state() != cluster.HostOff || h.Drain {
			continue
		}
		if o, ok := c.offerOn(h, t); ok && c.roomOf(h).fits(o.demand) {
			c.consolidator.wake(h, fmt.Sprintf("task %s is waiting for room", t.ID))
			return
		}
	}
}
