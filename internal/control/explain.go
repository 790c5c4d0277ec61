package control

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/snugvm/snug/internal/cluster"
)

// Task returns a task that has not ended. For one that waits it says why, and when it may start.
func (c *Control) Task(id string) (cluster.Task, bool) {
	t := c.queue.tasks[id]
	if t == nil {
		return cluster.Task{}, false
	}
	view := t.Task
	if t.State == cluster.TaskWaiting {
		view.Reason, view.EstimatedStart = c.whyWaits(t), c.estimateStart(t)
	}
	return view, true
}

// shortage is the state of a reach's open hosts, worked out at most once a round, and for many hosts once a sweep.
type shortage struct {
	at       time.Time
	mostFree []float64
	open     int
	cpu      float64
}

func (c *Control) shortageOf(r *reach) *shortage {
	s := &r.shortage
	if len(s.mostFree) == len(c.dimensions) {
		return s
	}
	*s = shortage{at: c.now, mostFree: make([]float64, len(c.dimensions))}
	for _, h := range c.survey(r).hosts {
		if h.open() {
			room := c.roomOf(h)
			s.open, s.cpu = s.open+1, s.cpu+room.usable[cpuIndex]
			for i := range s.mostFree {
				s.mostFree[i] = max(s.mostFree[i], room.usable[i]-room.used[i])
			}
		}
	}
	return s
}

func (c *Control) whyWaits(t *task) string {
	r := c.survey(t.lane.reach)
	if dimension := t.overQuota(t.leastDemand()); dimension != "" {
		return fmt.Sprintf("waits for room in %s's quota of %s", t.User, describeAmount(dimension, t.lane.user.Quota[dimension]))
	}
	switch {
	case c.queue.held:
		return "waits for snug to be started"
	case t.heldByParallel(0):
		return fmt.Sprintf("waits its turn: at most %d of its image run at once", t.Parallel)
	case len(c.hosts) == 0:
		return "waits for a host: none has reported yet"
	case len(r.hosts) == 0:
		return "waits for a host: " + c.whyNoHosts(r)
	case c.shortageOf(r).open == 0:
		return "waits for a host: all that could run it are off, draining or lost"
	case !t.sizing.ready() && c.now.Sub(c.queue.agentAway) <= 2*agentRetry:
		return "waits for the agent, which is away, to size it; with its cpu and memory given it could run now"
	case !t.sizing.ready() && t.sizing.at.IsZero():
		return "waits behind other tasks"
	case !t.sizing.ready():
		return "waits to be sized"
	case t.objection != "":
		return "waits for room: " + t.objection
	}
	return c.whyNoRoom(t)
}

func (c *Control) whyNoRoom(t *task) string {
	r, demand := t.lane.reach, t.sizing.least
	var short []string
	for i, dimension := range c.dimensions {
		_, requested := t.Resources[dimension]
		counts := requested || i == cpuIndex || i == memoryIndex || c.shortageOf(r).mostFree[i] > 0
		if counts && demand[dimension] > c.shortageOf(r).mostFree[i] {
			short = append(short, dimension)
		}
	}
	if len(short) == 0 && r.reservation != nil && r.reservation.task != t {
		return "waits behind a task for which room is being kept"
	}
	if len(short) == 0 {
		short = []string{cluster.CPU, cluster.Memory}
	}
	reason := fmt.Sprintf("waits for a host with %s free", describeAmounts(demand, short))
	if r.reservation != nil && r.reservation.task == t {
		reason += "; room is being kept on " + r.reservation.host.Name
	}
	return reason
}

// estimateStart is the reserved time for the head of the queue. For a task behind
// it, add the time that the hosts need for the tasks before it in its lane.
func (c *Control) estimateStart(t *task) time.Time {
	l := t.lane
	front, reservation := &l.waiting[0].sizing, l.reach.reservation
	if reservation == nil || reservation.wait >= unknownWait {
		return time.Time{}
	}
	start := reservation.asOf.Add(reservation.wait)
	if reservation.task == t {
		return start
	}
	cpu := c.shortageOf(l.reach).cpu
	if !front.ready() || cpu == 0 {
		return time.Time{}
	}
	rivals := len(slices.DeleteFunc(slices.Clone(c.queue.busy), func(u *user) bool { return u.waiting == 0 }))
	work := float64(l.place(t)*rivals) * front.specs[0].CPU * float64(front.specs[0].Runtime)
	return start.Add(cluster.Seconds(work / cpu).Duration())
}

func describeAmounts(amounts cluster.Resources, dimensions []string) string {
	parts := make([]string, len(dimensions))
	for i, dimension := range dimensions {
		parts[i] = describeAmount(dimension, amounts[dimension])
	}
	return strings.Join(parts, " and ")
}

// Census counts the tasks that have not ended, and the hosts in each state.
type Census struct {
	Waiting, Placed int
	Hosts           map[cluster.HostState]int
}

// Census counts what the controller holds.
func (c *Control) Census() Census {
	census := Census{c.queue.waiting, len(c.queue.tasks) - c.queue.waiting, map[cluster.HostState]int{}}
	for _, h := range c.hosts {
		census.Hosts[h.state()]++
	}
	return census
}

// Owner returns the user of a task that has yet to end.
func (c *Control) Owner(id string) (user string, live bool) {
	if t := c.queue.tasks[id]; t != nil {
		return t.User, true
	}
	return "", false
}
