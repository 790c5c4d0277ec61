package agent

import "time"

// signal wakes a goroutine. Raising it many times before that one wakes counts once.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// on does a job each time a signal is raised, until the agent stops.
func (a *Agent) on(raised signal, job string, work func() error) {
	for {
		select {
		case <-a.ctx.Done():
			return
		case <-raised:
			a.report(job, work())
		}
	}
}

// every does a job now and again after each pause, until the agent stops.
func (a *Agent) every(pause time.Duration, job string, work func() error) {
	for a.ctx.Err() == nil {
		a.report(job, work())
		a.sleep(pause)
	}
}

func (a *Agent) sleep(pause time.Duration) {
	select {
	case <-a.ctx.Done():
	case <-time.After(pause):
	}
}

// report tells the operator of a job that failed, unless stopping cut it short.
func (a *Agent) report(job string, err error) {
	if err != nil && a.ctx.Err() == nil {
		a.metrics.failures.WithLabelValues(job).Inc()
		a.log.Error("cannot "+job, "error", err)
	}
}
