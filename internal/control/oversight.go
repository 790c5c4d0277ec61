package control

import (
	"cmp"
	"slices"
	"time"

	"github.com/snugvm/snug/internal/cluster"
)

// ConsolidationStatus is consolidation as operators see it.
type ConsolidationStatus struct {
	Level  Level `json:"level"`
	Paused bool  `json:"paused"`
	// MovesLeft is what remains of the hour's budget.
	MovesLeft int `json:"moves_left"`
	// Plan is that of the last round. It is nil before the first, and where there is nothing to move or switch.
	Plan *Plan `json:"plan,omitempty"`
	// Moving are the moves under way, and Queued those that wait for their turn.
	Moving []cluster.Move `json:"moving,omitempty"`
	Queued []cluster.Move `json:"queued,omitempty"`
	// Off are the hosts that snug has switched off.
	Off   []string `json:"off,omitempty"`
	Saved Savings  `json:"saved"`
}

// Consolidation returns what is planned, what is being done and what has been saved.
func (c *Control) Consolidation() ConsolidationStatus {
	k := c.consolidator
	status := ConsolidationStatus{Level: k.level, Paused: k.paused, MovesLeft: k.movesLeft(), Saved: k.saved}
	if k.current != nil {
		status.Plan = new(k.current.Plan)
	}
	for m := range k.allMoves() {
		if m.started() {
			status.Moving = append(status.Moving, m.Move)
		} else {
			status.Queued = append(status.Queued, m.Move)
		}
	}
	for _, h := range c.hosts {
		if status.Saved.addSleep(h, c.now); h.Off {
			status.Off = append(status.Off, h.Name)
		}
	}
	return status
}

// Apply carries out the plan that has this ID, unless it has been replaced or no longer holds.
func (c *Control) Apply(now time.Time, id, by string) error {
	c.advance(now)
	k := c.consolidator
	p := k.current
	switch {
	case k.paused:
		return refuse("consolidation is paused")
	case p == nil || p.ID == "" || p.ID != id:
		return refuse("plan %s is stale: it is not the current plan", id)
	case k.level == Advise:
		return refuse("plan %s is only advice: set consolidation.level to approve", id)
	case p.Level == Advise:
		return refuse("plan %s is only advice: it moves guests that are not listed in consolidation.opt_in", id)
	case p.Level == Automatic:
		return refuse("plan %s needs no approval, as the level is automatic", id)
	case !p.Verdict.Accepted:
		return refuse("plan %s was dropped: %s", id, p.Verdict.Reason)
	}
	if reason := k.stale(p); reason != "" {
		return refuse("plan %s is stale: %s", id, reason)
	}
	c.log("apply", id, "asked by "+by)
	k.enqueue(p)
	// A think that is under way knows nothing of these moves.
	k.current, k.outdated = nil, k.thinking != nil
	return nil
}

// stale says what has changed since the plan was made. Later waves are checked in full when their turn comes.
func (c *consolidator) stale(p *proposal) string {
	var seen []string
	for wave, moves := range p.Steps {
		for _, planned := range moves {
			m := c.bind(planned, p.uuids[planned.VM])
			switch {
			case m == nil:
				return planned.VM + ", or one of its hosts, is gone"
			case wave == 0 && c.obstacle(m) != "":
				return planned.VM + " cannot move: " + c.obstacle(m)
			case m.vm.host != m.from && !slices.Contains(seen, m.VM):
				return planned.VM + " is now on " + m.vm.Host
			}
			seen = append(seen, m.VM)
		}
	}
	return ""
}

// Pause stops moves from starting and hosts from being switched off, or with paused false undoes that.
// Moves that are under way end, and hosts are still woken.
func (c *Control) Pause(now time.Time, paused bool, by string) {
	c.advance(now)
	k := c.consolidator
	k.paused = paused
	k.save()
	if !paused {
		c.log("resume", "consolidation", "asked by "+by)
		k.due = replanMoves
		return
	}
	c.log("pause", "consolidation", "asked by "+by)
	for _, m := range slices.Collect(k.allMoves()) {
		if !m.started() {
			k.end(m, "drop move", "consolidation is paused")
		}
	}
}

// AllowPower says whether the host may be switched off when it is not needed.
func (c *Control) AllowPower(now time.Time, name string, allow bool, by string) error {
	verb := map[bool]string{true: "allow power", false: "forbid power"}[allow]
	return c.changeHost(now, name, verb, by, func(h *host) error {
		h.Policy.Power, c.consolidator.due = allow, max(c.consolidator.due, reviewPower)
		return nil
	})
}

// Wake switches on a host that snug has switched off, whatever its minimum time off.
func (c *Control) Wake(now time.Time, name, by string) error {
	return c.changeHost(now, name, "wake", by, func(h *host) error {
		if h.Policy.Switching != "" {
			return refuse("%s is being switched %s", name, h.Policy.Switching)
		}
		if !h.Off {
			return refuse("snug has not switched %s off", name)
		}
		c.consolidator.switchPower(h, cluster.PowerOn, "asked by "+by)
		return nil
	})
}

// TestWake switches an empty host off and on again, to show that it comes back.
func (c *Control) TestWake(now time.Time, name, by string) error {
	k := c.consolidator
	return c.changeHost(now, name, "wake test", by, func(h *host) error {
		if because := cmp.Or(k.essential(h, k.hostsNeeded()), k.inUse(h)); because != "" {
			return refuse("%s cannot be switched off now: %s", name, because)
		}
		h.Policy.WakeTest, h.Policy.Fault = WakeTestRunning, ""
		k.switchPower(h, cluster.PowerOff, "its wake test")
		return nil
	})
}
