package control

import (
	"fmt"
	"slices"
	"time"

	"github.com/snugvm/snug/internal/cluster"
)

const (
	// maxLosses is how often a task is started again after losing its host.
	maxLosses = 10
	// fenceRetry is how long after a fence was asked for it is asked for again.
	fenceRetry = time.Minute
)

// Deaf tells the controller that it cannot hear the hosts, so their silence up to now means nothing.
type Deaf struct{}

// IsEvent marks a [cluster.Event].
func (Deaf) IsEvent() {}

func (c *Control) heardFrom(h *host) {
	if h.lost {
		c.log("found", h.Name, "it reports again")
	}
	if h.lost || !h.reported {
		c.queue.due = true
	}
	h.heard, h.reported, h.lost, h.fenced = c.now, true, false, false
}

func (c *Control) watchHeartbeat(h *host) {
	if h.Off || h.State == cluster.HostOff {
		h.heard = c.now
		return
	}
	if silence := c.now.Sub(h.heard); !h.lost && silence > c.settings.LostAfter.Duration() {
		h.lost = true
		c.log("lost", h.Name, fmt.Sprintf("no report for %s", silence.Round(time.Second)))
	}
	if h.lost {
		c.recoverFrom(h)
	}
}

// recoverFrom rescues what can be rescued from a lost host. A repeatable process
// may overlap with a copy that still runs there; a guest never may.
func (c *Control) recoverFrom(h *host) {
	needsFence := false
	for _, v := range slices.Clone(h.vms) {
		switch t := v.task; {
		case v.alsoOn != nil && !v.alsoOn.lost:
			c.relocate(v, v.alsoOn)
		case t == nil:
			// Guests that snug did not start are their owners' to restart.
		case t.SelfHealing && t.State != cluster.TaskStopping:
			c.note(t, h.Name+" is lost; its hypervisor restarts it")
		case h.fenced || t.State == cluster.TaskStopping || t.KindOrDefault() == cluster.KindProcess && t.MayRepeat():
			c.abandon(t, h.Name+" is lost")
		default:
			needsFence = needsFence || t.SharedDisk
			c.note(t, h.Name+" is lost and it may still run there; it waits for the host to return or be fenced")
		}
	}
	if needsFence && c.now.Sub(h.fenceAsked) > fenceRetry && c.mayFence(h) {
		h.fenceAsked = c.now
		c.order(cluster.Power{Host: h.Name, Action: cluster.PowerFence, Reason: "it is lost, and holds guests that can restart elsewhere"})
	}
}

// mayFence allows cutting the power of a host only if the operator said so, nothing but snug's own
// work depends on it, and most hosts are heard: otherwise it is probably the placer that is cut off.
func (c *Control) mayFence(h *host) bool {
	holdsOthers := slices.ContainsFunc(h.vms, func(v *vm) bool { return v.Attempt.Task == "" })
	if !h.Fence || holdsOthers || c.consolidator.essential(h, c.consolidator.hostsNeeded()) != "" {
		return false
	}
	balance := 0
	for _, other := range c.hosts {
		if other.lost {
			balance--
		} else if !other.Off {
			balance++
		}
	}
	return balance >= 0
}

func (c *Control) fenceAnswered(h *host, answer cluster.Powered) {
	if answer.Result != cluster.ResultDone {
		c.log("fence failed", h.Name, answer.Detail)
	} else if h.lost {
		h.fenced = true
		c.log("fence", h.Name, "its BMC confirms that it is off")
		c.recoverFrom(h)
	}
}

// abandon gives up on a task's attempt without having its exit.
func (c *Control) abandon(t *task, reason string) {
	h := t.vm.host
	c.disown(h, t.Attempt())
	c.unbook(t)
	if !t.SharedDisk || !h.fenced || !c.resume(t, h, reason) {
		c.settle(t, cluster.OutcomeLost, reason)
	}
}

// resume queues a guest that is known to be off on h to boot again from its disk, and reports whether it did.
func (c *Control) resume(t *task, h *host, reason string) bool {
	if t.State == cluster.TaskStopping || t.Losses >= maxLosses {
		return false
	}
	if t.Resume, t.DiskOn = t.Attempt(), ""; !t.SharedDisk {
		t.DiskOn = h.Name
	}
	t.Losses++
	c.requeue(t, reason+"; it restarts from its disk")
	return true
}

func (c *Control) disown(h *host, attempt cluster.Attempt) {
	h.Abandoned, h.cleanSince = append(slices.Clip(h.Abandoned), attempt), time.Time{}
	c.saveHost(h)
}

// noticeStale catches an old copy of a live task on a host that was forgotten, and with it what it had to stop.
func (c *Control) noticeStale(h *host, attempt cluster.Attempt) {
	if t := c.queue.tasks[attempt.Task]; t != nil && attempt.Number < t.Attempts && !slices.Contains(h.Abandoned, attempt) {
		c.disown(h, attempt)
	}
}

// readopt takes back an abandoned attempt that turns out to be alive before its task has started another.
func (c *Control) readopt(h *host, attempt cluster.Attempt) *vm {
	t := c.queue.tasks[attempt.Task]
	if t == nil || t.State != cluster.TaskWaiting || t.Attempt() != attempt || t.Resume == attempt || !c.release(h, attempt) {
		return nil
	}
	c.queue.remove(t)
	t.Host = h.Name
	c.book(t, h)
	c.record(t, cluster.TaskRunning, "it was running on "+h.Name+" all along")
	c.startClock(t)
	return t.vm
}

// release strikes an attempt off a host's abandoned ones, and reports whether it was there.
func (c *Control) release(h *host, attempt cluster.Attempt) bool {
	if !slices.Contains(h.Abandoned, attempt) {
		return false
	}
	h.Abandoned = without(slices.Clone(h.Abandoned), attempt)
	c.saveHost(h)
	c.queue.due = true
	return true
}

// clearAbandoned stops the stale copies on a host that has returned. Each stop is answered by an
// exit; one that never comes, for an attempt that the host does not list, was taken long ago.
func (c *Control) clearAbandoned(h *host, report *cluster.Report) {
	if len(h.Abandoned) == 0 {
		return
	}
	listed := slices.ContainsFunc(report.VMs, func(v cluster.VM) bool { return slices.Contains(h.Abandoned, v.Attempt) })
	if listed || report.Partial || h.cleanSince.IsZero() {
		h.cleanSince = c.now
	}
	for _, attempt := range h.Abandoned {
		if c.now.Sub(h.cleanSince) > c.settings.LostAfter.Duration() {
			c.release(h, attempt)
		} else {
			c.order(cluster.Stop{Attempt: attempt, Host: h.Name, Outcome: cluster.OutcomeLost})
		}
	}
}
