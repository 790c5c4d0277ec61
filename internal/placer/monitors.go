package placer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/control"
)

func (p *Placer) listenToMonitors() error {
	return errors.Join(
		bus.Reports.Serve(p.alive, p.conn, p.takeReport),
		bus.PlacerExits.Serve(p.alive, p.conn, p.takeExit),
		relay(p, bus.Started, func(event cluster.Started) string { return event.Host }),
		relay(p, bus.Squeezed, func(event cluster.Squeezed) string { return event.Host }),
		relay(p, bus.Moved, func(event cluster.Moved) string { return event.Move.From }),
	)
}

func (p *Placer) takeReport(_ context.Context, monitor string, report cluster.Report) (bus.Nothing, error) {
	if err := p.checkSpeaker(monitor, report.Host.Name); err != nil {
		return bus.Nothing{}, err
	}
	report.Monitor = monitor
	p.tell(report)
	p.markReported.Do(func() { close(p.reported) })
	return bus.Nothing{}, nil
}

// takeExit answers only after the commit, since the monitor may then forget the exit.
func (p *Placer) takeExit(ctx context.Context, monitor string, exit cluster.Exit) (bus.Nothing, error) {
	if err := p.checkSpeaker(monitor, exit.Host.Name); err != nil {
		return bus.Nothing{}, err
	}
	return bus.Nothing{}, p.await(ctx, ifOwner(monitor, exit.Host.Name, exit))
}

// relay passes a topic's events to the controller, if they come from the monitor of the host concerned.
func relay[E cluster.Event](p *Placer, topic bus.Topic[E, bus.Nothing], hostOf func(E) string) error {
	return topic.Serve(p.alive, p.conn, func(_ context.Context, monitor string, event E) (bus.Nothing, error) {
		p.send(ifOwner(monitor, hostOf(event), event))
		return bus.Nothing{}, nil
	})
}

func ifOwner(monitor, host string, event cluster.Event) func(*control.Control, time.Time) (cluster.Event, error) {
	return func(c *control.Control, _ time.Time) (cluster.Event, error) {
		if owner, known := c.MonitorOf(host); known && owner != monitor {
			return nil, bus.Refuse(fmt.Errorf("host %q belongs to monitor %q", host, owner))
		}
		return event, nil
	}
}

func (p *Placer) checkSpeaker(monitor, host string) error {
	if err := cluster.ValidateName(host); err != nil {
		return bus.Refuse(fmt.Errorf("the host's name %w", err))
	}
	if err := p.config.SpeaksFor.Check(monitor, host); err != nil {
		return bus.Refuse(err)
	}
	return nil
}
