package sim

import (
	"cmp"
	"slices"

	"github.com/snugvm/snug/internal/cluster"
)

type vmState uint8

const (
	unborn   vmState = iota
	homeless         // the controller has been asked for a host
	bound            // to a host that is booting or has failed
	running
	gone
)

type vm struct {
	*cluster.VM
	life   *Life
	worker *worker // nil unless it runs tasks
	stay   *stay   // nil unless it is running
	move   *move
	last   *host // where it last ran
	// use is kept from one report to the next.
	use         cluster.Resources
	firstSample int
	state       vmState

	// since is when it took on its state, and downtime how long it has been waiting to run before that.
	since, downtime     float64
	joules, rent        float64
	cpuAsked, cpuMoving float64 // core-seconds
}

func (v *vm) waits() bool { return v.state == homeless || v.state == bound }

func (e *engine) setState(v *vm, state vmState) {
	if v.waits() {
		v.downtime += e.now - v.since
	}
	v.state, v.since = state, e.now
}

// scheduleArrivals keeps one timer for all the VMs that are still to come.
func (e *engine) scheduleArrivals() {
	coming := make([]*vm, len(e.vms))
	for i := range e.vms {
		coming[i] = &e.vms[i]
	}
	slices.SortStableFunc(coming, func(a, b *vm) int { return cmp.Compare(a.life.Arrives, b.life.Arrives) })
	inTurn(e, coming, func(v *vm) cluster.Seconds { return v.life.Arrives }, e.arrive)
}

// inTurn visits sorted items, each at its time.
func inTurn[T any](e *engine, items []T, when func(T) cluster.Seconds, visit func(T)) {
	next := &timer{rank: rankArrive}
	next.fire = func() {
		for ; len(items) > 0 && float64(when(items[0])) <= e.now; items = items[1:] {
			visit(items[0])
		}
		if len(items) > 0 {
			e.set(next, float64(when(items[0])))
		}
	}
	e.set(next, 0)
}

func (e *engine) arrive(v *vm) {
	if v.state == gone {
		return
	}
	if v.life.Leaves > 0 {
		e.at(float64(v.life.Leaves), rankDepart, func() { e.remove(v) })
	}
	if h := e.hostNamed[v.Host]; h != nil {
		e.place(v, h)
	} else {
		e.askForHost(v)
	}
}

func (e *engine) askForHost(v *vm) {
	e.setState(v, homeless)
	arrived := cluster.Arrived{VM: *v.VM}
	arrived.VM.Host = ""
	e.tell(arrived)
}

// place starts a VM on a host, as soon as the host can.
func (e *engine) place(v *vm, h *host) {
	e.setState(v, bound)
	switch e.wake(h); {
	case h.power == on:
		restart := 0.0
		if v.last != nil {
			restart = float64(e.Failures.Restart)
		}
		e.setState(v, running)
		v.last, v.stay = h, e.enter(v, h, false)
		e.openWorker(v, restart)
	case h.power == booting:
		h.waiting = append(h.waiting, v)
		if v.worker != nil {
			e.review(v.worker)
		}
	case !h.detected:
		h.victims = append(h.victims, v)
	default:
		// It takes as long again to notice that the VM has not started.
		e.reclaimTasks(v)
		e.after(max(e.Failures.Detection.Or(0), 1), rankArrive, func() { e.rehouse(v, h) })
	}
}

// halt stops a VM where it is. Its tasks fall back to their last checkpoints.
func (e *engine) halt(v *vm, why string) {
	if v.move != nil {
		e.endMove(v.move, cluster.ResultFailed, why)
	}
	if v.stay != nil {
		e.closeWorker(v)
		e.exit(v.stay)
		v.stay, v.use = nil, nil
	}
}

func (e *engine) remove(v *vm) {
	if v.waits() {
		e.tell(cluster.Withdrawn{VM: v.Name})
	}
	e.halt(v, "the VM has left")
	e.setState(v, gone)
	e.reclaimTasks(v)
}
