package sim

import (
	"slices"

	"github.com/snugvm/snug/internal/cluster"
)

type move struct {
	cluster.Move
	vm       *vm
	from, to *host
	// ordered is false for a scripted move, of which the controller learns only from reports.
	ordered bool
	// These are set once it has started. record is its index in the result.
	incoming *stay
	finish   *timer
	record   int
}

// migrate starts a move, or queues it until its target is up and both hosts have a turn free.
func (e *engine) migrate(asked cluster.Move, ordered bool) {
	v, to := e.vmNamed[asked.VM], e.hostNamed[asked.To]
	refusal := ""
	switch {
	case v == nil || v.state != running:
		refusal = "the VM is not running"
	case v.move != nil && ordered && v.move.ordered && v.move.to == to:
		return
	case v.move != nil:
		refusal = "the VM is moving already"
	case ordered && v.stay.host.Name != asked.From:
		refusal = "the VM is on " + v.stay.host.Name
	case to == nil || to.power == failed:
		refusal = "the target does not answer"
	case to == v.stay.host:
		refusal = "the VM is there already"
	}
	if refusal != "" {
		e.answerMove(asked, ordered, cluster.ResultFailed, refusal)
		return
	}
	m := &move{Move: asked, vm: v, from: v.stay.host, to: to, ordered: ordered}
	m.From, v.move = m.from.Name, m
	to.awaited++
	e.wake(to)
	if !e.tryStart(m) {
		m.from.queued, to.queued = append(m.from.queued, m), append(to.queued, m)
	}
}

func (e *engine) tryStart(m *move) bool {
	if m.from.power != on || m.to.power != on || max(m.from.moves, m.to.moves) >= e.Migration.PerHost {
		return false
	}
	m.from.moves++
	m.to.moves++
	m.to.awaited--
	m.incoming = e.enter(m.vm, m.to, true)
	m.record = len(e.result.Moves)
	e.result.Moves = append(e.result.Moves, MoveRecord{Move: m.Move, At: e.now})
	seconds := m.vm.DemandFor(m.from.Type)[cluster.Memory] / e.Migration.Bandwidth
	m.finish = e.after(seconds, rankFinish, func() { e.endMove(m, cluster.ResultDone, "") })
	return true
}

func (e *engine) startQueued(h *host) {
	h.queued = slices.DeleteFunc(h.queued, func(m *move) bool {
		return m.vm.move != m || m.incoming != nil || e.tryStart(m)
	})
}

func (e *engine) endMove(m *move, result cluster.Result, detail string) {
	v := m.vm
	v.move = nil
	e.answerMove(m.Move, m.ordered, result, detail)
	if m.incoming == nil {
		m.to.awaited--
		e.changed(m.to)
		return
	}
	e.stop(m.finish)
	e.exit(m.incoming)
	record := &e.result.Moves[m.record]
	record.Done, record.Failed = cluster.Known(e.now), detail
	if result == cluster.ResultDone {
		e.carryWorker(v, func() {
			e.exit(v.stay)
			v.last, v.stay = m.to, e.enter(v, m.to, false)
		})
	}
	m.from.moves--
	m.to.moves--
	e.startQueued(m.from)
	e.startQueued(m.to)
}

func (e *engine) answerMove(asked cluster.Move, ordered bool, result cluster.Result, detail string) {
	if ordered {
		e.tell(cluster.Moved{Move: asked, Result: result, Detail: detail})
	} else if result != cluster.ResultDone {
		e.warn("at %.0f s the script could not move %s to %s: %s", e.now, asked.VM, asked.To, detail)
	}
}
