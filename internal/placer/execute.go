package placer

import (
	"context"
	"slices"
	"time"

	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/control"
)

// sizeTimeout allows for a model being trained on demand.
const sizeTimeout = time.Minute

// execute carries out an order without blocking the loop. One that is lost is repeated by the controller.
func (p *Placer) execute(order cluster.Order) {
	switch order := order.(type) {
	case cluster.Start:
		toMonitor(p, bus.Start, order.Host, order)
	case cluster.Stop:
		toMonitor(p, bus.Stop, order.Host, order)
	case cluster.Resize:
		toMonitor(p, bus.Resize, order.Host, order)
	case cluster.Migrate:
		toMonitor(p, bus.Migrate, order.Move.From, order)
	case cluster.Power:
		p.running.Go(func() { p.tell(p.switchPower(order)) })
	case cluster.Think:
		p.running.Go(func() { p.tell(order(p.alive)) })
	case control.Size:
		p.running.Go(func() { p.tell(p.size(order)) })
	}
}

func toMonitor[O cluster.Order](p *Placer, topic bus.Topic[O, bus.Nothing], host string, order O) {
	monitor, _ := p.control.MonitorOf(host)
	if err := topic.TellMonitor(p.conn, monitor, order); err != nil {
		p.config.Log.Debug("an order was not sent", "host", host, "error", err)
	}
}

func (p *Placer) size(order control.Size) control.Sized {
	ctx, cancel := context.WithTimeout(p.alive, sizeTimeout)
	defer cancel()
	sized := control.Sized{Tasks: order.Tasks}
	// An answer holds a spec for each host type, and must fit a message too.
	perMessage := max(2000/(len(order.Questions[0].HostTypes)+1), 1)
	for chunk := range bus.Chunks(order.Questions) {
		for questions := range slices.Chunk(chunk, perMessage) {
			answers, err := bus.Predict.Ask(ctx, p.conn, questions)
			if err != nil || len(answers) != len(questions) {
				p.metrics.agentFailures.Inc()
				p.config.Log.Debug("tasks could not be sized", "error", err)
				return control.Sized{Tasks: order.Tasks, Away: true}
			}
			for _, answer := range answers {
				sized.Predictions, sized.Refusals = append(sized.Predictions, answer.Prediction), append(sized.Refusals, answer.Refusal)
			}
		}
	}
	return sized
}
