package control

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/knapsack"
)

const (
	defaultMovesPerHost = 2
	// orderRepeat is how long an order to move or to wake may go unanswered before it is sent again.
	orderRepeat = 30 * time.Second
)

// Intent is a move that has been ordered.
type Intent struct {
	cluster.Move
	VM cluster.VM `json:"guest"`
}

// move is queued, and then under way until the VM has been seen at one end.
type move struct {
	cluster.Move
	uuid     string
	vm       *vm
	from, to *host
	wave     int
	rules    []cluster.Rule // that keep the VM apart from others

	ordered time.Time // last; zero while it is queued
	// repeated means that it may have been ordered twice, so that a failure may be only the second order's.
	repeated bool
	// answered is when it ended without the reports showing how, and quiet since when only its source has listed the VM.
	answered, quiet time.Time
	detail          string
}

func (m *move) started() bool { return !m.ordered.IsZero() }

func (c *consolidator) allMoves() iter.Seq[*move] {
	return func(yield func(*move) bool) {
		for _, h := range c.hosts {
			for _, m := range h.moves {
				if m.to == h && !yield(m) {
					return
				}
			}
		}
	}
}

// movesLeft returns what the hour's budget has left after the moves that are queued.
func (c *consolidator) movesLeft() int {
	if c.movesPerHour == unlimited {
		return unlimited
	}
	c.spent = slices.DeleteFunc(c.spent, func(at time.Time) bool { return c.now.Sub(at) >= time.Hour })
	left := c.movesPerHour - len(c.spent)
	for m := range c.allMoves() {
		if !m.started() {
			left--
		}
	}
	return max(left, 0)
}

func (c *consolidator) enqueue(p *proposal) {
	apart := map[string][]cluster.Rule{}
	for _, rule := range p.snapshot.Rules {
		for _, name := range rule.Apart {
			apart[name] = append(apart[name], rule)
		}
	}
	for _, wave := range p.Steps {
		c.wave++
		for _, planned := range wave {
			m := c.bind(planned, p.uuids[planned.VM])
			if m == nil {
				c.log("drop move", planned.VM, "it, or one of its hosts, is gone")
				continue
			}
			m.wave, m.rules = c.wave, apart[m.VM]
			c.list(m)
		}
	}
}

// bind looks up what a move names, and returns nil if any of it is gone.
func (c *consolidator) bind(planned cluster.Move, uuid string) *move {
	m := &move{Move: planned, uuid: uuid, vm: c.vmNamed[planned.VM], from: c.hostNamed[planned.From], to: c.hostNamed[planned.To]}
	if m.vm == nil || m.from == nil || m.to == nil {
		return nil
	}
	return m
}

func (c *consolidator) list(m *move) {
	m.vm.moves, m.from.moves, m.to.moves = append(m.vm.moves, m), append(m.from.moves, m), append(m.to.moves, m)
	c.queued++
	c.stir(m.to)
}

// resume takes up a move that was under way when the placer stopped. The reports will show how it went.
func (c *consolidator) resume(intent Intent) {
	if from := c.hostNamed[intent.From]; from != nil && c.vmNamed[intent.Move.VM] == nil && intent.VM.Attempt.Task == "" {
		c.addVM(intent.VM, from)
	}
	if m := c.bind(intent.Move, intent.VM.UUID); m != nil {
		c.list(m)
		c.begin(m)
	}
}

// stir has the host's moves looked at before this step ends.
func (c *consolidator) stir(h *host) {
	if len(h.moves) > 0 && !h.stirred {
		h.stirred, c.stirred = true, append(c.stirred, h)
	}
}

// advanceMoves settles the moves that have ended, and starts others in the slots that they free.
func (c *consolidator) advanceMoves() {
	for i := 0; i < len(c.stirred); i++ {
		h := c.stirred[i]
		h.stirred = false
		for _, m := range slices.Clone(h.moves) {
			if m.started() {
				c.look(m)
			} else {
				c.tryMove(m)
			}
		}
	}
	c.stirred = c.stirred[:0]
}

func (c *consolidator) tryMove(m *move) {
	slots := cmp.Or(c.settings.Limits.MovesPerHost, defaultMovesPerHost)
	if m.vm.moves[0] != m || max(m.from.moving, m.to.moving) >= slots || c.awaitsEarlier(m) {
		return
	}
	if obstacle := c.obstacle(m); obstacle != "" {
		c.end(m, "drop move", "to "+m.To+": "+obstacle)
		return
	}
	if c.wake(m.to, m.VM+" is to move there"); !m.to.open() && !c.Instant {
		return
	}
	c.begin(m)
	if c.movesPerHour != unlimited && m.from.state() != cluster.HostDrain {
		c.spent = append(c.spent, c.now)
	}
	if c.save(); !c.simulated {
		c.log("move", m.VM, fmt.Sprintf("from %s to %s: %s", m.From, m.To, m.Reason))
	}
	c.orderMove(m)
}

// awaitsEarlier reports whether a move of an earlier wave has yet to make way. Other moves do not hold this one up.
func (c *consolidator) awaitsEarlier(m *move) bool {
	earlier := func(other *move) bool { return other.wave < m.wave }
	for _, rule := range m.rules {
		for _, name := range rule.Apart {
			if mate := c.vmNamed[name]; mate != nil && slices.ContainsFunc(mate.moves, earlier) {
				return true
			}
		}
	}
	return slices.ContainsFunc(m.to.moves, func(other *move) bool { return other.from == m.to && earlier(other) })
}

// obstacle says why a move that was planned cannot be made as things stand now.
func (c *consolidator) obstacle(m *move) string {
	switch v, state := m.vm, m.to.state(); {
	case c.vmNamed[m.VM] != v || v.UUID != m.uuid:
		return "it is gone"
	case v.host != m.from:
		return "it is now on " + v.Host
	case v.immovable() != "":
		return v.immovable()
	case v.Barred[m.To] != "":
		return v.Barred[m.To]
	case m.from.state() == cluster.HostLost:
		return m.From + " is lost"
	case state == cluster.HostLost || state == cluster.HostDrain || m.to.Drain || c.hostNamed[m.To] != m.to:
		return m.To + " takes no VMs now"
	case m.to.refusal() != "":
		return m.to.refusal()
	}
	return cmp.Or(c.clash(m), c.lacksRoom(m.to, m.vm))
}

// clash names a VM that a rule keeps apart from this one, and that has come to be where it is going.
func (c *consolidator) clash(m *move) string {
	for _, rule := range m.rules {
		shares := func(h *host) bool {
			return h == m.to || h != nil && rule.By != "" && h.Labels[rule.By] == m.to.Labels[rule.By]
		}
		for _, name := range rule.Apart {
			if mate := c.vmNamed[name]; mate != nil && mate != m.vm && (shares(mate.host) || shares(mate.target)) {
				return "a rule keeps it apart from " + name
			}
		}
	}
	return ""
}

// lacksRoom says what the host would be short of, with the VM and all that are on it or on their way.
func (c *consolidator) lacksRoom(h *host, v *vm) (lack string) {
	limits := cluster.Limits{Utilisation: c.settings.Limits.Utilisation}
	for dimension, size := range v.DemandFor(h.Type) {
		if size == 0 {
			continue
		}
		mean, variance := c.expect(v, dimension, size)
		for _, vms := range [][]*vm{h.vms, h.incoming} {
			for _, other := range vms {
				more, moreVariance := c.expect(other, dimension, other.DemandFor(h.Type)[dimension])
				mean, variance = mean+more, variance+moreVariance
			}
		}
		if !knapsack.Within(knapsack.Peak(mean, variance, c.evictZ), limits.Usable(&h.Host, dimension)) {
			lack = max(lack, h.Name+" no longer has enough free "+dimension)
		}
	}
	return lack
}

func (c *consolidator) begin(m *move) {
	m.ordered = c.now
	m.from.moving++
	m.to.moving++
	m.vm.beginMove(m.to)
}

func (c *consolidator) orderMove(m *move) {
	m.ordered = c.now
	c.order(cluster.Migrate{Move: m.Move, UUID: m.uuid, Address: m.to.Address})
}
