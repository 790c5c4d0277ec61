package sim

import (
	"cmp"

	"github.com/snugvm/snug/internal/cluster"
)

type powerState uint8

const (
	off powerState = iota
	booting
	on
	failed
)

func (p powerState) String() string { return [...]string{"off", "booting", "on", "failed"}[p] }

type host struct {
	cluster.Host
	power     powerState
	bootWatts float64
	boot      *timer
	// wakers is how many orders to switch it on await an answer.
	wakers int
	// waiting are VMs that will start once it has booted or been repaired, and victims those that
	// are down with it while nobody knows.
	waiting, victims []*vm
	detected         bool // that it has failed
	// moves counts those under way that it takes part in; queued are those that wait for it.
	moves  int
	queued []*move
	// awaited counts the moves to it that have not started.
	awaited int

	stays  []*stay
	meters []meter
	tally
	advanced float64 // the time up to which it has been integrated
	// idleTariff adds up the idle joules for each unit of the weight of its stays.
	weight, idleTariff float64
	// lag is how far contention has put its VMs behind the clock.
	lag float64
	// contended means that its tasks were last timed with its CPU running short.
	contended bool

	// listing and use are kept from one report to the next. listing is nil once it is stale.
	listing   []cluster.VM
	use       cluster.Resources
	uses      []cluster.Resources
	reports   uint64
	reportDue bool
}

func (e *engine) newHost(described cluster.Host) *host {
	h := &host{Host: described, meters: make([]meter, len(e.dimensions)), use: cluster.Resources{}}
	h.bootWatts = cmp.Or(e.Power.BootWatts, h.Power.Watts(1))
	for d, dimension := range e.dimensions {
		m := &h.meters[d]
		m.capacity, m.limit = h.Capacity[dimension], max(h.Capacity[dimension]-h.Reserve[dimension], 0)
		switch dimension {
		case cluster.CPU:
			m.table = h.Power
		case cluster.Disk:
			m.table = cluster.PowerTable{0, e.Power.Storage}
		case cluster.Network:
			m.table = cluster.PowerTable{0, e.Power.Network}
		}
	}
	if h.AlwaysOn {
		h.power = on
	}
	return h
}

func (e *engine) setPower(h *host, power powerState) {
	e.advance(h)
	h.power = power
	e.changed(h)
}

// wake starts a host that is off.
func (e *engine) wake(h *host) {
	if h.power != off {
		return
	}
	e.result.Boots++
	if e.Power.Boot == 0 || !e.begun {
		e.setPower(h, on)
		return
	}
	e.setPower(h, booting)
	h.boot = e.after(float64(e.Power.Boot), rankFinish, func() {
		e.setPower(h, on)
		e.answerWakers(h, cluster.ResultDone, "")
		e.startWaiting(h)
		e.startQueued(h)
	})
}

func (e *engine) startWaiting(h *host) {
	waiting := h.waiting
	h.waiting = nil
	for _, v := range waiting {
		if v.state != gone {
			e.place(v, h)
		}
	}
}

func (e *engine) answerWakers(h *host, result cluster.Result, detail string) {
	for ; h.wakers > 0; h.wakers-- {
		e.tell(cluster.Powered{Host: h.Name, Action: cluster.PowerOn, Result: result, Detail: detail})
	}
}

func (h *host) idle() bool { return h.power == on && len(h.stays) == 0 && h.awaited == 0 }

// switchOffEmpty ends an instant in which hosts may switch freely.
func (e *engine) switchOffEmpty() {
	for _, h := range e.emptied {
		if h.idle() && !h.AlwaysOn {
			e.setPower(h, off)
		}
	}
	e.emptied = e.emptied[:0]
}

func (e *engine) obeyPower(order cluster.Power) {
	h := e.hostNamed[order.Host]
	answer := cluster.Powered{Host: order.Host, Action: order.Action, Result: cluster.ResultFailed}
	switch {
	case h == nil:
		answer.Detail = "there is no such host"
	case h.detected && order.Action == cluster.PowerOn:
		answer.Detail = "it has failed"
	case order.Action == cluster.PowerOn:
		// A host that has failed unnoticed seems to be booting.
		if e.wake(h); h.power != on {
			h.wakers++
			return
		}
		answer.Result = cluster.ResultDone
	case h.power == off || h.power == failed:
		answer.Result = cluster.ResultDone
	case h.AlwaysOn || !h.idle():
		answer.Detail = "it is in use"
	default:
		e.setPower(h, off)
		answer.Result = cluster.ResultDone
	}
	e.tell(answer)
}
