package control

import (
	"context"
	"slices"
	"time"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/sim"
)

// ConsolidationRecord is what consolidation keeps across restarts.
type ConsolidationRecord struct {
	Paused bool `json:"paused,omitempty"`
	// Intents are the moves that have been ordered, and whose end has not been seen.
	Intents []Intent `json:"intents,omitempty"`
	// Spent are the times of the last hour's moves.
	Spent []time.Time `json:"spent,omitempty"`
	Saved Savings     `json:"saved,omitzero"`
}

// hostNotes is what the consolidator remembers of a host.
type hostNotes struct {
	moves  []*move // queued or under way, to it or from it
	moving int     // how many of them are under way
	// stirred means that it is on the consolidator's list of hosts whose moves may go on.
	stirred bool
	// seen is when it last reported as running.
	seen      time.Time
	drainSeen bool
	// powerOrdered is when the switch was last ordered, and stuckUntil the end of the rest after it failed.
	powerOrdered, stuckUntil time.Time
}

// vmNotes is what the consolidator remembers of a VM.
type vmNotes struct {
	forecasts [len(forecastDimensions)]forecast
	// expected, variance and recent are the VM's maps in the snapshot, which each round writes over.
	expected, variance cluster.Resources
	recent             sim.Recent
	expectedIn         int     // the round
	moves              []*move // in the order planned
	failures           int     // of its moves, since the last that succeeded
	shunned            map[string]setback
}

// consolidator decides which VMs move and which hosts are on. It works in rounds:
// each ends a sample of every VM's use, and has a snapshot replanned beside the loop.
type consolidator struct {
	*books
	terms
	margin

	paused bool
	spent  []time.Time
	saved  Savings

	began time.Time
	round int // the number of the last that was played
	// The planner's search rests until the round nextSearch, twice as long each time that it finds nothing.
	nextSearch, searchRest int
	// due is the most thorough thinking that something has asked for.
	due      depth
	thinking *snapshot
	// used is the last snapshot that a think is done with. The next takes over its largest slices.
	used     *snapshot
	outdated bool // the think's answer is to be thrown away
	current  *proposal

	queued    int // moves, with those under way
	wave      int // numbers the waves of all plans
	stirred   []*host
	switching []*host
	arrivals
}

// depth is how much a think may change.
type depth int

const (
	noThought   depth = iota
	reviewPower       // which hosts are on
	replanMoves       // also where VMs are
)

func newConsolidator(b *books) *consolidator {
	return &consolidator{books: b, terms: resolve(&b.settings.Consolidation), round: -1, used: &snapshot{}}
}

// observe sees every event, after the books have taken it in.
func (c *consolidator) observe(event cluster.Event) {
	switch event := event.(type) {
	case cluster.Report:
		if h := c.hostNamed[event.Host.Name]; h != nil && h.Monitor == event.Monitor && h.counter == event.Counter {
			c.reported(h, len(event.VMUse) > 0)
		}
	case cluster.Moved:
		c.moveAnswered(event)
	case cluster.Powered:
		if h := c.hostNamed[event.Host]; h != nil {
			c.powerAnswered(h, event)
		}
	case Deaf:
		for _, h := range c.switching {
			h.seen = c.now
		}
	case cluster.Arrived:
		c.arrive(event.VM)
	case cluster.Withdrawn:
		c.withdraw(event.VM)
	case *proposal:
		if event.snapshot == c.thinking {
			if !c.outdated {
				c.adopt(event)
			}
			c.used, c.thinking, c.outdated = c.thinking, nil, false
		}
	}
}

func (c *consolidator) reported(h *host, measured bool) {
	c.stir(h)
	if h.State == cluster.HostLost || h.State == cluster.HostOff {
		return
	}
	c.seenRunning(h)
	if draining := h.state() == cluster.HostDrain; draining != h.drainSeen {
		h.drainSeen, c.due, c.nextSearch = draining, replanMoves, 0
	}
	for _, v := range h.vms {
		if measured && v.listed == h.listings {
			v.measure()
		}
	}
}

// decide runs at the end of every step.
func (c *consolidator) decide() {
	if c.began.IsZero() {
		if c.began = c.now; !c.simulated {
			// Round 0 lasts only until every host has had its say.
			c.began = c.now.Add(min(c.settings.LostAfter.Duration()-c.interval, 0))
		}
	}
	c.watchSwitches()
	c.advanceMoves()
	// Forecasts stand still during a think, which reads their samples.
	if c.thinking != nil || !c.land() {
		return
	}
	if round := int((c.now.Sub(c.began) + c.interval/1000) / c.interval); round > c.round {
		c.round = round
		c.playRound()
	}
	switch {
	case c.arrivalsDue && len(c.hosts) > 0:
		c.think(c.snapshotArrivals(), (*snapshot).house)
	case c.due == noThought, c.round == 0 && !c.simulated:
	case c.worthThinking():
		s := c.snapshot(c.due)
		c.due = noThought
		c.think(s, (*snapshot).replan)
	default:
		c.due, c.current = noThought, nil
	}
}

func (c *consolidator) playRound() {
	c.advanceForecasts()
	c.retryArrivals()
	for _, h := range c.hosts {
		c.stir(h)
	}
	c.advanceMoves()
	c.due = replanMoves
}

// worthThinking is false in a cluster of processes on hosts that stay on.
func (c *consolidator) worthThinking() bool {
	return c.simulated || slices.ContainsFunc(c.hosts, func(h *host) bool {
		return h.Policy.Power || h.Off || h.Drain || slices.ContainsFunc(h.vms, (*vm).isGuest)
	})
}

func (c *consolidator) think(s *snapshot, work func(*snapshot, context.Context) *proposal) {
	c.thinking = s
	c.order(cluster.Think(func(ctx context.Context) cluster.Event { return work(s, ctx) }))
}

// adopt acts on what a think has found, as far as the level allows.
func (c *consolidator) adopt(p *proposal) {
	if p.searched && p.hasMoves() {
		c.searchRest = 0
	} else if p.searched {
		c.searchRest = min(2*c.searchRest+2, longestSearchRest)
		c.nextSearch = c.round + c.searchRest
	}
	if p.replanned {
		c.logNews(p)
		c.current = p
	}
	if p.Level == Automatic && p.hasMoves() && !c.paused {
		c.enqueue(p)
	}
	c.adoptPlaces(p)
	c.adoptPower(p)
}

// logNews logs why a plan is dropped and what blocks it, once and not in every round.
func (c *consolidator) logNews(p *proposal) {
	var known Plan
	if c.current != nil {
		known = c.current.Plan
	}
	if !p.Verdict.Accepted && p.ID != known.ID {
		c.log("drop plan", p.ID, p.Verdict.Reason)
	}
	for _, block := range p.Blocked {
		if !c.simulated && !slices.Contains(known.Blocked, block) {
			c.log("blocked", block.Host, block.Reason)
		}
	}
}

// save has the record kept with this step's changes. A simulation never restarts.
func (c *consolidator) save() { c.unsaved.consolidation = !c.simulated }

func (c *consolidator) record() ConsolidationRecord {
	record := ConsolidationRecord{Paused: c.paused, Spent: slices.Clone(c.spent), Saved: c.saved}
	for m := range c.allMoves() {
		if m.started() {
			record.Intents = append(record.Intents, Intent{Move: m.Move, VM: m.vm.VM})
		}
	}
	return record
}

func (c *consolidator) restore(record ConsolidationRecord) {
	c.paused, c.spent, c.saved = record.Paused, record.Spent, record.Saved
	for _, intent := range record.Intents {
		c.resume(intent)
	}
	for _, h := range c.hosts {
		if h.Policy.Switching != "" {
			h.seen, c.switching = c.now, append(c.switching, h)
		}
	}
}
