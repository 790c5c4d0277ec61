package control

import (
	"cmp"
	"slices"
	"time"

	"github.com/snugvm/snug/internal/cluster"
)

// Occupancy is how much of one dimension there is, is promised to VMs, and is in use.
type Occupancy struct {
	Capacity  float64 `json:"capacity"`
	Allocated float64 `json:"allocated"`
	Used      float64 `json:"used"`
}

func (o *Occupancy) add(h *host, dimension string) (allocatedShare float64) {
	allocated, capacity := 0.0, h.Capacity[dimension]
	for _, v := range h.vms {
		allocated += v.Demand[dimension]
	}
	o.Capacity, o.Allocated, o.Used = o.Capacity+capacity, o.Allocated+allocated, o.Used+h.use[dimension]
	return cluster.Known(allocated / capacity).Or(0)
}

// Totals sum up the cluster at one moment. CPU, Memory and Watts are those of the hosts that are on.
type Totals struct {
	At      time.Time `json:"at"`
	Hosts   int       `json:"hosts"`
	HostsOn int       `json:"hosts_on"`
	Lost    int       `json:"hosts_lost"`
	VMs     int       `json:"vms"`
	Waiting int       `json:"tasks_waiting"`
	Placed  int       `json:"tasks_placed"`
	CPU     Occupancy `json:"cpu"`
	Memory  Occupancy `json:"memory"`
	// Watts leaves out the hosts whose draw is unknown, and Metered counts the others.
	Watts   cluster.Maybe `json:"watts"`
	Metered int           `json:"hosts_metered"`
}

// Glance is the least that can be said of a host.
type Glance struct {
	Name  string            `json:"name"`
	State cluster.HostState `json:"state,omitempty"`
	// Full is the percentage that is allocated of its CPU or its memory, whichever is greater.
	Full int `json:"full"`
}

// Overview returns the cluster's totals, and a glance at every host.
func (c *Control) Overview() (Totals, []Glance) {
	totals := Totals{At: c.now, Hosts: len(c.hosts), VMs: len(c.vmNamed), Waiting: c.queue.waiting, Placed: len(c.queue.tasks) - c.queue.waiting}
	glances := make([]Glance, len(c.hosts))
	for i, h := range c.hosts {
		glances[i] = Glance{Name: h.Name, State: h.state()}
		switch glances[i].State {
		case cluster.HostLost:
			totals.Lost++
		case cluster.HostUp, cluster.HostDrain:
			totals.HostsOn++
			glances[i].Full = int(100*max(totals.CPU.add(h, cluster.CPU), totals.Memory.add(h, cluster.Memory)) + 0.5)
			if watts, known := h.draw().Get(); known {
				totals.Watts, totals.Metered = cluster.Known(totals.Watts.Or(0)+watts), totals.Metered+1
			}
		}
	}
	return totals, glances
}

// draw is what a host that is on was measured to draw, or else what its power table says.
func (h *host) draw() cluster.Maybe {
	if cpu, known := h.use[cluster.CPU]; known && !h.watts.IsKnown() && len(h.Power) > 0 && h.Capacity[cluster.CPU] > 0 {
		return cluster.Known(h.Power.Watts(cpu / h.Capacity[cluster.CPU]))
	}
	return h.watts
}

// Outlook is what would become of a task if it were submitted now.
type Outlook struct {
	// Specs are by host type, within the user's quota and with what the task asks for.
	Specs map[string]cluster.Spec `json:"specs"`
	// AtOnce means that a host has room now. Otherwise Start is when one should, if that can be told.
	AtOnce bool      `json:"at_once"`
	Start  time.Time `json:"start,omitzero"`
}

// Outlook sizes a request as the queue would, and looks for room. It books nothing.
func (c *Control) Outlook(userName string, request cluster.Request, prediction cluster.Prediction) Outlook {
	key := laneKey{
		cmp.Or(c.queue.users[userName], &user{Allowance: c.settings.allowance(userName)}),
		cmp.Or(c.queue.images[request.Image], &image{}),
		c.survey(c.queue.reachOf(&request)),
	}
	t := &task{lane: cmp.Or(c.queue.lanes[key], &lane{laneKey: key})}
	t.Request = request
	c.size(t, prediction)
	outlook := Outlook{Specs: map[string]cluster.Spec{}}
	for _, typed := range t.sizing.specs {
		outlook.Specs[typed.hostType] = typed.Spec
	}
	switch ahead := t.lane.waiting; {
	case t.overQuota(t.leastDemand()) != "":
	case len(ahead) > 0 && key.reach.reservation != nil:
		outlook.Start = c.estimateStart(ahead[len(ahead)-1])
	case c.hasRoomFor(t):
		outlook.AtOnce = true
	default:
		outlook.Start = c.soonestRoomFor(t)
	}
	return outlook
}

func (c *Control) hasRoomFor(t *task) bool {
	return slices.ContainsFunc(t.lane.reach.hosts, func(h *host) bool {
		o, ok := c.offerOn(h, t)
		return ok && h.open() && c.roomOf(h).fits(o.demand) && h.reservation.admits(o, c.now)
	})
}

// soonestRoomFor is never before the task at the head of the queue starts.
func (c *Control) soonestRoomFor(t *task) time.Time {
	wait := unknownWait
	for _, h := range t.lane.reach.hosts {
		if r := c.reservationOn(h, t); r != nil {
			wait = min(wait, r.wait)
		}
	}
	if head := t.lane.reach.reservation; head != nil {
		wait = max(wait, head.wait)
	}
	if wait >= unknownWait {
		return time.Time{}
	}
	return c.now.Add(wait)
}
