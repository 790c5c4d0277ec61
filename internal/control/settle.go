package control

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/snugvm/snug/internal/cluster"
)

const (
	// longestLock is how long a lock on a VM is taken for its move going on.
	longestLock    = time.Hour
	longestSetback = 24 * time.Hour
)

// setback keeps a VM off a host after a move there has failed.
type setback struct {
	until  time.Time
	reason string
}

// moveAnswered believes only a failure. Done, like unknown, is left for the reports to show.
func (c *consolidator) moveAnswered(answer cluster.Moved) {
	to := c.hostNamed[answer.Move.To]
	if to == nil {
		return
	}
	i := slices.IndexFunc(to.moves, func(m *move) bool { return m.started() && m.VM == answer.Move.VM && m.From == answer.Move.From })
	if i < 0 {
		return
	}
	m := to.moves[i]
	if c.stir(to); answer.Result == cluster.ResultFailed && m.vm.host == m.from && !m.repeated {
		c.fail(m, answer.Detail)
	} else if m.answered.IsZero() {
		m.answered, m.quiet, m.detail = c.now, c.now, answer.Detail
	}
}

// look settles a move by where the reports have the VM.
func (c *consolidator) look(m *move) {
	v, patience := m.vm, c.settings.LostAfter.Duration()
	switch {
	case c.vmNamed[m.VM] != v:
		c.end(m, "move ended", "the VM is gone")
	case v.host == m.to:
		v.failures, v.shunned = 0, nil
		c.end(m, "moved", "it runs on "+m.To)
	case v.host != m.from:
		c.end(m, "move ended", "it runs on "+v.Host)
	case m.answered.IsZero() && !m.from.lost:
		if c.now.Sub(m.ordered) >= orderRepeat && m.from.reported && (m.to.reported || m.to.lost) && v.missingSince.IsZero() && !c.simulated {
			m.repeated = true
			c.orderMove(m)
		}
	case m.answered.IsZero():
		m.answered, m.quiet, m.detail = c.now, c.now, m.From+" was lost"
	case v.alsoOn != nil || (m.to.partial && !m.to.lost || m.from.partial || v.Pinned) && c.now.Sub(m.answered) < longestLock:
		// It may still be under way. The target's next report says again if it lists the VM.
		m.quiet, v.alsoOn = c.now, nil
	case c.now.Sub(m.quiet) > patience:
		c.fail(m, cmp.Or(m.detail, "it was not seen there"))
	}
}

// fail ends a move, and keeps the VM off its target for twice as long with each failure.
func (c *consolidator) fail(m *move, detail string) {
	v := m.vm
	if v.shunned == nil {
		v.shunned = map[string]setback{}
	}
	v.failures, v.alsoOn = v.failures+1, nil
	rest := min(c.interval<<min(v.failures, 16), longestSetback)
	v.shunned[m.To] = setback{c.now.Add(rest), "a move there failed: " + detail}
	c.end(m, "move failed", fmt.Sprintf("to %s: %s; it is not tried there again for %s", m.To, detail, rest))
	if v.task == nil && !v.missingSince.IsZero() && c.vmNamed[v.Name] == v {
		c.removeVM(v)
	}
}

func (c *consolidator) end(m *move, verb, reason string) {
	m.vm.moves, m.from.moves, m.to.moves = without(m.vm.moves, m), without(m.from.moves, m), without(m.to.moves, m)
	if c.queued--; m.started() {
		m.from.moving--
		m.to.moving--
		m.vm.endMove()
		c.save()
	}
	if !c.simulated {
		c.log(verb, m.VM, reason)
	}
	c.stir(m.from)
	c.stir(m.to)
	if len(m.from.vms) == 0 && !c.Instant {
		c.due = max(c.due, reviewPower)
	}
}
