package sim

import (
	"context"
	"fmt"

	"github.com/snugvm/snug/internal/cluster"
)

const (
	// maxExchanges bounds the controller's steps within one instant.
	maxExchanges = 100_000
	// patience is how many rounds the controller is given to act, once nothing holds it back.
	patience = 64
)

// tell queues an event for the controller, which hears it within this instant.
func (e *engine) tell(event cluster.Event) { e.events = append(e.events, event) }

// changed notes that a host's power or VMs have changed. The controller hears of it with its next step.
func (e *engine) changed(h *host) {
	h.listing = nil
	if !h.reportDue {
		h.reportDue = true
		e.unreported = append(e.unreported, h)
	}
	if e.Power.Instant() && h.idle() {
		e.emptied = append(e.emptied, h)
	}
	e.pace(h)
	if e.quietRounds > e.calm {
		e.round = int(e.now / float64(e.Interval))
		e.set(e.rounds, float64(e.round+1)*float64(e.Interval))
	}
	e.quietRounds = 0
}

// nextRound has every running host report. Months of tasks on VMs that never change need few rounds.
func (e *engine) nextRound() {
	e.roundDue = true
	if e.now > 0 {
		e.round++
	}
	if e.sample < e.lastSample {
		e.quietRounds = 0
	}
	if e.quietRounds++; e.quietRounds > e.calm {
		e.round += 1 << min(e.quietRounds-e.calm, 40)
	}
	e.set(e.rounds, float64(e.round+1)*float64(e.Interval))
}

// converse steps the controller and carries out its orders until it has nothing more to hear.
func (e *engine) converse(ctx context.Context) error {
	for e.roundDue || e.urgent || len(e.events) > 0 {
		if e.exchanges++; e.exchanges > maxExchanges {
			return fmt.Errorf("the controller was still giving orders after %d steps at %.0f s", maxExchanges, e.now)
		}
		events := append(e.reports(), e.events...)
		e.events, e.roundDue, e.urgent = nil, false, false
		for _, order := range e.controller.Step(e.Start.Add(cluster.Seconds(e.now).Duration()), events...) {
			e.obey(ctx, order)
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return nil
}

func (e *engine) obey(ctx context.Context, order cluster.Order) {
	switch order := order.(type) {
	case cluster.Migrate:
		e.migrate(order.Move, true)
	case cluster.Power:
		e.obeyPower(order)
	case cluster.Place:
		if v, h := e.vmNamed[order.VM], e.hostNamed[order.Host]; v != nil && h != nil && v.state == homeless {
			e.place(v, h)
		}
	case cluster.Think:
		if event := order(ctx); event != nil {
			e.tell(event)
		}
	}
}

// reports plays the monitors. In a round every running host reports its VMs' usage; between
// rounds only the hosts that have changed report, and without it. A failed host says nothing.
func (e *engine) reports() []cluster.Event {
	hosts := e.unreported
	if e.roundDue {
		hosts = e.hosts
	}
	var reports []cluster.Event
	for _, h := range hosts {
		switch {
		case h.power == on:
			report := e.report(h, cluster.HostUp)
			if e.roundDue {
				e.measure(h, &report)
			}
			reports = append(reports, report)
		case h.power == off && h.reportDue:
			reports = append(reports, e.report(h, cluster.HostOff))
		}
		h.reportDue = false
	}
	e.unreported = e.unreported[:0]
	return reports
}

func (e *engine) report(h *host, state cluster.HostState) cluster.Report {
	if h.listing == nil {
		h.listing = make([]cluster.VM, 0, len(h.stays))
		for _, s := range h.stays {
			if !s.incoming {
				h.listing = append(h.listing, *s.vm.VM)
				h.listing[len(h.listing)-1].Host = h.Name
			}
		}
	}
	h.reports++
	report := cluster.Report{Monitor: h.Name, Counter: h.reports, Host: h.Host, VMs: h.listing}
	if h.State != cluster.HostDrain || state == cluster.HostLost {
		report.Host.State = state
	}
	return report
}

// measure adds what is in use now. A dimension without samples is reported at the VM's
// size, even where its tasks use less, since they may ask for all of it at any moment.
func (e *engine) measure(h *host, report *cluster.Report) {
	since := e.now - e.sampled
	h.uses = h.uses[:0]
	for _, s := range h.stays {
		v := s.vm
		switch {
		case s.incoming:
			continue
		case len(v.life.Usage) == 0:
			h.uses = append(h.uses, v.DemandFor(h.Type))
			continue
		}
		fresh := v.use == nil || v.DemandOn != nil
		if fresh {
			v.use = v.DemandFor(h.Type).With(nil)
		}
		for d := range s.parts {
			if p := &s.parts[d]; len(p.usage) > 0 {
				v.use[e.dimensions[d]] = p.load.at(since)
			}
		}
		h.uses = append(h.uses, v.use)
	}
	watts := h.Power.Watts(0)
	for d := range h.meters {
		m := &h.meters[d]
		h.use[e.dimensions[d]] = m.load.at(since)
		if m.capacity > 0 {
			watts += m.table.Watts(m.load.at(since)/m.capacity) - m.table.Watts(0)
		}
	}
	report.Use, report.VMUse, report.Watts = h.use, h.uses, cluster.Known(watts)
}
