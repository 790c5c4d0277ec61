package control

import (
	"slices"
	"time"

	"github.com/snugvm/snug/internal/cluster"
)

// Changes are records to be kept, or, given to [Restore], all that were kept.
type Changes struct {
	Tasks []TaskRecord
	Hosts []HostRecord
	// ForgottenHosts are the names of host records to delete.
	ForgottenHosts []string
	Actions        []cluster.Action
	// Consolidation is nil when it has not changed.
	Consolidation *ConsolidationRecord
}

// Empty reports whether there is nothing to save.
func (c *Changes) Empty() bool {
	return len(c.Tasks)+len(c.Hosts)+len(c.ForgottenHosts)+len(c.Actions) == 0 && c.Consolidation == nil
}

type unsaved struct {
	tasks         []*task
	hosts         []*host
	forgotten     []string
	actions       []cluster.Action
	consolidation bool
}

// Changes returns what has changed since it was last called.
func (c *Control) Changes() Changes {
	changes := Changes{ForgottenHosts: c.unsaved.forgotten, Actions: c.unsaved.actions}
	changes.Tasks = slices.Grow(changes.Tasks, len(c.unsaved.tasks))
	for _, t := range c.unsaved.tasks {
		t.unsaved = false
		changes.Tasks = append(changes.Tasks, t.TaskRecord)
	}
	for _, h := range c.unsaved.hosts {
		h.unsaved = false
		if c.hostNamed[h.Name] == h {
			changes.Hosts = append(changes.Hosts, h.HostRecord)
		}
	}
	if c.unsaved.consolidation {
		changes.Consolidation = new(c.consolidator.record())
	}
	c.unsaved = unsaved{}
	return changes
}

// Restore returns a controller that goes on from saved records, with tasks in
// the order of their IDs. No host takes work until it has reported again.
func Restore(settings Settings, now time.Time, saved Changes) *Control {
	c := New(settings)
	c.now = now
	for _, record := range saved.Hosts {
		c.addHost(record)
	}
	for _, record := range saved.Tasks {
		if record.State.Final() {
			continue
		}
		t := c.addTask(record)
		if t.State == cluster.TaskWaiting {
			c.queue.add(t)
		} else {
			c.book(t, c.hostNamed[t.Host])
		}
	}
	if saved.Consolidation != nil {
		c.consolidator.restore(*saved.Consolidation)
	}
	return c
}

func (b *books) saveTask(t *task) {
	if !t.unsaved {
		t.unsaved = true
		b.unsaved.tasks = append(b.unsaved.tasks, t)
	}
}

func (b *books) saveHost(h *host) {
	if !h.unsaved {
		h.unsaved = true
		b.unsaved.hosts = append(b.unsaved.hosts, h)
	}
}

func (b *books) log(verb, subject, reason string) {
	b.unsaved.actions = append(b.unsaved.actions, cluster.Action{At: b.now, Verb: verb, Subject: subject, Reason: reason})
}

// Rewind returns the changes that make records from a backup safe to go on from. A task that was
// waiting then may have run since, so one that is not repeatable is never started from them.
func Rewind(now time.Time, saved Changes) Changes {
	c := Restore(Settings{}, now, saved)
	for _, record := range saved.Tasks {
		switch t := c.queue.tasks[record.ID]; {
		case t == nil || t.MayRepeat():
		case t.State == cluster.TaskWaiting:
			c.queue.remove(t)
			c.finish(t, cluster.TaskFailed, "the placer was restored from a backup, since when it may have run, and it is not repeatable")
		case t.State == cluster.TaskStarting:
			c.started(t)
		}
	}
	return Changes{Tasks: c.Changes().Tasks}
}
