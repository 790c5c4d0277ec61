package agent

import (
	"context"
	"errors"
	"time"

	"github.com/snugvm/snug/internal/bus"
)

var errStopping = errors.New("it is stopping")

func (a *Agent) serveTopics(conn *bus.Conn) error {
	present := func(context.Context, bus.Nothing) (bus.Nothing, error) { return bus.Nothing{}, nil }
	return errors.Join(
		serve(a, conn, "present", bus.AgentPresent, present),
		serve(a, conn, "history", bus.History, a.history),
		serve(a, conn, "backup", bus.Backup, a.backup),
		serve(a, conn, "predict", bus.Predict, afterRecall(a, a.predict)),
		serve(a, conn, "admit", bus.Admit, afterRecall(a, a.admit)),
		serve(a, conn, "exit", bus.AgentExits, afterRecall(a, a.exit)),
		serve(a, conn, "import", bus.ImportRuns, afterRecall(a, a.importRuns)),
		serve(a, conn, "export", bus.ExportRuns, afterRecall(a, a.exportRuns)),
		serve(a, conn, "train", bus.Train, afterRecall(a, a.train)),
		serve(a, conn, "models", bus.Models, afterRecall(a, a.models)),
		serve(a, conn, "model", bus.ModelDetail, afterRecall(a, a.modelDetail)),
		serve(a, conn, "rollback", bus.RollBack, afterRecall(a, a.rollBack)),
	)
}

type handler[M, R any] func(context.Context, M) (R, error)

// senderKey finds the name of whoever sent a message in its handler's context.
type senderKey struct{}

// serve answers a topic, times the answers, and makes Close wait for them.
func serve[M, R any](a *Agent, conn *bus.Conn, request string, topic bus.Topic[M, R], handle handler[M, R]) error {
	seconds := a.metrics.requestSeconds.WithLabelValues(request)
	return topic.Serve(a.ctx, conn, func(ctx context.Context, sender string, message M) (reply R, err error) {
		if !a.enter() {
			return reply, errStopping
		}
		defer a.working.Done()
		began := time.Now()
		reply, err = handle(context.WithValue(ctx, senderKey{}, sender), message)
		seconds.Observe(time.Since(began).Seconds())
		return reply, err
	})
}

// enter joins the work that Close waits for, unless it is too late.
func (a *Agent) enter() bool {
	a.closing.RLock()
	defer a.closing.RUnlock()
	if a.ctx.Err() != nil {
		return false
	}
	a.working.Add(1)
	return true
}

// afterRecall holds a handler back until the predictor has seen the stored runs.
func afterRecall[M, R any](a *Agent, handle handler[M, R]) handler[M, R] {
	return func(ctx context.Context, message M) (reply R, err error) {
		if <-a.recalled; a.recallErr != nil {
			return reply, a.recallErr
		}
		return handle(ctx, message)
	}
}

// firstChunk returns as many items as fit a message.
func firstChunk[T any](items []T) []T {
	for chunk := range bus.Chunks(items) {
		return chunk
	}
	return []T{}
}
