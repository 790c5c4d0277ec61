package placer

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/control"
	"github.com/snugvm/snug/internal/store/ledger"
)

const (
	// maxBatch is the most jobs that share one step and one commit.
	maxBatch = 2048
	tick     = 250 * time.Millisecond
	// stall is a gap between steps that means the placer itself was held up.
	stall = 5 * time.Second
)

// job is a command or an event on its way to the controller.
type job struct {
	// apply runs with the lock held, and may return an event for the step.
	apply func(c *control.Control, now time.Time) (cluster.Event, error)
	err   error
	// done, if not nil, is closed once the job's effects are committed or have failed.
	done chan struct{}
}

// command changes the controller's state, and returns once the change is on disk.
func (p *Placer) command(ctx context.Context, do func(c *control.Control, now time.Time) error) error {
	return p.await(ctx, func(c *control.Control, now time.Time) (cluster.Event, error) { return nil, do(c, now) })
}

func (p *Placer) await(ctx context.Context, apply func(*control.Control, time.Time) (cluster.Event, error)) error {
	j := &job{apply: apply, done: make(chan struct{})}
	select {
	case p.inbox <- j:
	case <-ctx.Done():
		return ctx.Err()
	case <-p.alive.Done():
		return p.alive.Err()
	}
	select {
	case <-j.done:
		return j.err
	case <-p.alive.Done():
		return p.alive.Err()
	}
}

// send queues a job without waiting for its commit.
func (p *Placer) send(apply func(*control.Control, time.Time) (cluster.Event, error)) {
	select {
	case p.inbox <- &job{apply: apply}:
	case <-p.alive.Done():
	}
}

// tell passes the controller an event of the placer's own.
func (p *Placer) tell(event cluster.Event) {
	p.send(func(*control.Control, time.Time) (cluster.Event, error) { return event, nil })
}

// read looks at the controller's committed state.
func (p *Placer) read(look func(c *control.Control)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.peek(look)
}

// peek is read without the wait for a commit under way, so it may see what that will fail to keep.
func (p *Placer) peek(look func(c *control.Control)) {
	p.deciding.Lock()
	defer p.deciding.Unlock()
	look(p.control)
}

// readTasks is read for a look at these tasks alone, which waits only for a commit that changes one of them.
func (p *Placer) readTasks(ids []string, look func(c *control.Control)) {
	settled := false
	p.peek(func(c *control.Control) {
		// Past a page of tasks, the search could take longer than the wait.
		settled = len(ids) <= api.MaxPage && p.fault == nil
		for i := 0; i < len(p.saving) && settled; i++ {
			settled = !slices.Contains(ids, p.saving[i].ID)
		}
		if settled {
			look(c)
		}
	})
	if !settled {
		p.read(look)
	}
}

func (p *Placer) loop() {
	for ticks := time.Tick(tick); ; {
		var batch []*job
		select {
		case <-p.alive.Done():
			return
		case <-ticks:
		case first := <-p.inbox:
			batch = append(batch, first)
		}
		for len(p.inbox) > 0 && len(batch) < maxBatch {
			batch = append(batch, <-p.inbox)
		}
		err := p.step(batch)
		for _, j := range batch {
			if err != nil {
				j.err = err
			}
			if j.done != nil {
				close(j.done)
			}
		}
	}
}

// step is the one place where the order of things is kept: decide, commit, and only then act.
func (p *Placer) step(batch []*job) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.deciding.Lock()
	defer p.deciding.Unlock()
	now := time.Now()
	defer func() { p.metrics.steps.Observe(time.Since(now).Seconds()) }()
	if p.fault != nil {
		if err := p.restore(); err != nil {
			return err
		}
	}

	var events []cluster.Event
	// After a stall, the reports that would vouch for the hosts are still on their way to the inbox.
	if !p.conn.Connected() || now.Sub(p.stepped) > stall {
		events = append(events, control.Deaf{})
	}
	p.stepped = now
	for _, j := range batch {
		var event cluster.Event
		if event, j.err = j.apply(p.control, now); event != nil {
			events = append(events, event)
		}
	}
	orders := p.control.Step(now, events...)

	changes := p.control.Changes()
	if p.fault = p.save(changes); p.fault != nil {
		// The controller is now ahead of the disk, so it starts again from there.
		p.config.Log.Error("a commit failed, and what it held was not done", "error", p.fault)
		err := p.fault
		_ = p.restore() // tried again by the next step
		return err
	}
	clear(p.submissions)
	p.announce(changes)
	for _, order := range orders {
		p.execute(order)
	}
	return nil
}

func (p *Placer) save(changes control.Changes) error {
	if changes.Empty() && len(p.submissions) == 0 {
		return nil
	}
	p.saving = changes.Tasks
	p.deciding.Unlock()
	defer func() {
		p.deciding.Lock()
		p.saving = nil
	}()
	return p.ledger.Save(changes, p.submissions)
}

// restore makes a controller from what is on disk.
func (p *Placer) restore() error {
	saved, err := p.ledger.Load()
	if err != nil {
		return err
	}
	p.ledger.Release()
	if p.config.Mode == OwnTasks {
		saved.Tasks = slices.DeleteFunc(saved.Tasks, func(task control.TaskRecord) bool {
			return task.State == cluster.TaskWaiting && task.SubmittedAt.Before(p.started)
		})
	}
	lastID, err := p.ledger.LastTaskID()
	if err != nil {
		return err
	}
	p.lastID, _ = strconv.ParseInt(lastID, idBase, 64)
	p.control, p.submissions, p.fault = control.Restore(p.config.Control, time.Now(), saved), map[string]ledger.Submission{}, nil
	if p.config.Mode == NoTasks {
		p.control.Hold()
	}
	return nil
}

func (p *Placer) announce(changes control.Changes) {
	for i := range changes.Tasks {
		if task := &changes.Tasks[i]; task.State.Final() {
			p.metrics.ended.WithLabelValues(string(task.State)).Inc()
		}
	}
	for _, action := range changes.Actions {
		p.config.Log.Info(action.Verb, "subject", action.Subject, "reason", action.Reason)
	}
	if len(changes.Tasks) > 0 {
		close(p.committed)
		p.committed = make(chan struct{})
	}
}
