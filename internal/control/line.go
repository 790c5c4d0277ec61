package control

import (
	"cmp"
	"slices"
	"time"

	"github.com/snugvm/snug/internal/cluster"
)

const (
	// lineDepth is how many tasks of one reach a round looks at.
	lineDepth = 256
	// patience is how long a user's next task waits before it goes ahead of fairer claims.
	patience = time.Hour
)

// claim is one user's part in lining up: the lanes not yet used up, and what the user would hold.
type claim struct {
	user    *user
	lanes   [][]*task
	running map[*image]int
	// cpu and memory include the tasks already in the line.
	cpu, memory float64
	first       bool
}

// lineUp returns the front of the queue in the order that it should start:
// by priority, and among users so that each gets a fair share of the cluster.
func (c *Control) lineUp() []*task {
	claims, total := c.claims(), c.heldByAll()
	depth := map[*reach]int{}
	var line []*task
	for {
		claims = slices.DeleteFunc(claims, func(claim *claim) bool { return !claim.skipHeld(depth) })
		if len(claims) == 0 {
			return line
		}
		t := slices.MinFunc(claims, func(a, b *claim) int {
			return cmp.Or(
				cmp.Compare(b.next().Priority, a.next().Priority),
				cmp.Compare(b.urgency(c.now), a.urgency(c.now)),
				cmp.Compare(a.share(total), b.share(total)),
				inTurn(a.next(), b.next()),
			)
		}).take()
		depth[t.lane.reach]++
		line = append(line, t)
	}
}

func (c *Control) claims() []*claim {
	var claims []*claim
	for _, u := range c.queue.busy {
		if u.waiting == 0 {
			continue
		}
		claim := &claim{user: u, running: map[*image]int{}, cpu: u.held[cluster.CPU], memory: u.held[cluster.Memory], first: true}
		for _, l := range u.lanes {
			if len(l.waiting) > 0 && len(c.survey(l.reach).hosts) > 0 {
				claim.lanes = append(claim.lanes, l.waiting)
			}
		}
		slices.SortFunc(claim.lanes, byFront)
		if claim.skipHeld(nil) && claim.next().frontSince.IsZero() {
			claim.next().frontSince = c.now
		}
		claims = append(claims, claim)
	}
	return claims
}

// heldByAll returns the CPU and memory against which shares are measured.
func (c *Control) heldByAll() (total cluster.Spec) {
	total = typicalSpec
	for _, u := range c.queue.busy {
		total.CPU += u.held[cluster.CPU]
		total.MemoryBytes += u.held[cluster.Memory]
	}
	return total
}

// typicalSpec stands in for a task that has not been sized yet.
var typicalSpec = cluster.Spec{CPU: 1, MemoryBytes: 1 << 30}

func byFront(a, b []*task) int { return inTurn(a[0], b[0]) }

func (c *claim) next() *task { return c.lanes[0][0] }

// skipHeld drops the lanes whose next task cannot join the line, and reports whether any is left.
func (c *claim) skipHeld(depth map[*reach]int) bool {
	for ; len(c.lanes) > 0; c.lanes = c.lanes[1:] {
		t := c.next()
		if depth[t.lane.reach] < lineDepth && !t.heldByParallel(c.running[t.lane.image]) && t.overQuota(t.leastDemand()) == "" {
			return true
		}
	}
	return false
}

func (c *claim) take() *task {
	t, rest := c.next(), c.lanes[0][1:]
	if len(rest) == 0 {
		c.lanes = c.lanes[1:]
	} else {
		i, _ := slices.BinarySearchFunc(c.lanes[1:], rest, byFront)
		copy(c.lanes, c.lanes[1:i+1])
		c.lanes[i] = rest
	}
	spec := typicalSpec
	if t.sizing.ready() {
		spec = t.sizing.specs[0].Spec
	}
	c.cpu, c.memory, c.first = c.cpu+spec.CPU, c.memory+spec.MemoryBytes, false
	c.running[t.lane.image]++
	return t
}

// share is the user's dominant share, weighed by the operator.
func (c *claim) share(total cluster.Spec) float64 {
	return max(c.cpu/total.CPU, c.memory/total.MemoryBytes) / c.user.Share
}

// urgency keeps a task with a reservation at the head, and brings forward one that has run out of patience.
func (c *claim) urgency(now time.Time) time.Duration {
	t := c.next()
	if reservation := t.lane.reach.reservation; reservation != nil && reservation.task == t {
		return 1 << 62
	}
	if waited := now.Sub(t.frontSince); c.first && waited > patience {
		return waited
	}
	return 0
}

// heldByParallel reports whether enough of its image would run already, counting some that are about to.
func (t *task) heldByParallel(starting int) bool {
	return t.Parallel > 0 && t.lane.user.running[t.lane.image]+starting >= t.Parallel
}

// overQuota returns a dimension in which the demand would pass its user's quota, or "".
func (t *task) overQuota(demand cluster.Resources) string {
	u := t.lane.user
	if len(u.Quota) == 0 {
		return ""
	}
	for _, dimension := range u.Quota.Dimensions() {
		// What is held is a running sum, so allow for its rounding.
		if demand[dimension] > u.quotaLeft(dimension)+1e-9*u.Quota[dimension] {
			return dimension
		}
	}
	return ""
}

// leastDemand is what the task is known to need wherever it runs.
func (t *task) leastDemand() cluster.Resources {
	if t.sizing.ready() {
		return t.sizing.least
	}
	return t.Resources
}
