package control

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/snugvm/snug/internal/cluster"
)

// reconcile puts the books right from a host's report.
func (c *Control) reconcile(report *cluster.Report) {
	h := c.hostNamed[report.Host.Name]
	if h == nil {
		h = c.addHost(HostRecord{Host: cluster.Host{Name: report.Host.Name}, Monitor: report.Monitor})
	}
	if h.Monitor != report.Monitor || h.supersedes(report) {
		return
	}
	h.incarnation, h.counter = report.Incarnation, report.Counter
	c.describe(h, report.Host, report.Partial)
	if h.State == cluster.HostLost {
		// Its monitor answers for it, but cannot see it.
		return
	}
	c.heardFrom(h)
	h.partial, h.rules, h.use, h.watts = report.Partial, report.Rules, report.Use, report.Watts

	h.listings++
	for i := range report.VMs {
		if v := c.sight(h, i, &report.VMs[i]); v != nil && i < len(report.VMUse) {
			v.use = report.VMUse[i]
		}
	}
	for i := len(h.vms) - 1; i >= 0 && !report.Partial; i-- {
		if v := h.vms[i]; v.listed != h.listings {
			c.missed(v)
		}
	}
	c.clearAbandoned(h, report)
	h.exited = nil
}

// supersedes reports whether the host has already sent a later report. A lost
// host is believed whatever it says, since its clock or disk may have been reset.
func (h *host) supersedes(report *cluster.Report) bool {
	return !h.lost && cmp.Or(cmp.Compare(h.incarnation, report.Incarnation), cmp.Compare(h.counter, report.Counter)) > 0
}

// describe takes in what a host says it is, and saves that if tasks could tell the difference.
func (c *Control) describe(h *host, described cluster.Host, partial bool) {
	old := h.Host
	if h.silentKinds = nil; partial {
		// A driver that is slow to answer has not gone, so its tasks wait and are not refused.
		h.silentKinds = slices.DeleteFunc(slices.Clone(old.Kinds), described.Runs)
		described.Kinds, described.Features = union(old.Kinds, described.Kinds), union(old.Features, described.Features)
		if len(described.Images) == 0 {
			described.Images = old.Images
		}
		described.Address = cmp.Or(described.Address, old.Address)
	}
	h.Host = described
	if !maps.Equal(old.Capacity, described.Capacity) || !maps.Equal(old.Reserve, described.Reserve) {
		h.room.forget()
	}
	// Free disk space moves all the time, and is not worth a commit.
	same := old.Type == described.Type && old.SoleUser == described.SoleUser && len(old.Capacity) == len(described.Capacity) &&
		old.Capacity[cluster.CPU] == described.Capacity[cluster.CPU] &&
		old.Capacity[cluster.Memory] == described.Capacity[cluster.Memory] &&
		slices.Equal(old.Kinds, described.Kinds) && maps.Equal(old.Labels, described.Labels) && maps.Equal(old.Images, described.Images)
	if !same {
		c.described++
		c.queue.due = true
		c.saveHost(h)
	}
}

func union[T cmp.Ordered](a, b []T) []T {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// sight takes in the i-th VM of a host's report, and returns it if that is its host.
func (c *Control) sight(h *host, i int, seen *cluster.VM) *vm {
	var v *vm
	if i < len(h.vms) && h.vms[i].Name == seen.Name {
		v = h.vms[i]
	} else {
		v = c.vmNamed[seen.Name]
	}
	switch {
	case v == nil && slices.Contains(h.exited, seen.Attempt):
		return nil
	case v == nil:
		if v = c.readopt(h, seen.Attempt); v == nil {
			v = c.addVM(*seen, h)
			c.noticeStale(h, seen.Attempt)
		}
	case v.host != h && v.isAnother(seen):
		namesake := *seen
		namesake.Name += "@" + h.Name
		namesake.Pinned, namesake.PinnedBecause = true, "a guest on another host has the same name"
		return c.sight(h, i, &namesake)
	case v.host != h && v.missingSince.IsZero() && !v.host.lost:
		v.alsoOn = h
		return nil
	case v.host != h:
		c.relocate(v, h)
	}
	v.listed, v.missingSince = h.listings, time.Time{}
	if v.task != nil {
		c.sightTask(v, seen)
	} else {
		if v.Attempt != seen.Attempt || !maps.Equal(v.Demand, seen.Demand) {
			h.room.forget()
		}
		v.VM = *seen
		v.Host = h.Name
	}
	return v
}

// isAnother reports whether a VM of the same name, seen elsewhere, cannot be this one.
func (v *vm) isAnother(seen *cluster.VM) bool {
	if v.task != nil {
		// Only guests move, so no monitor can claim another's process.
		kind := v.task.KindOrDefault()
		return kind != cluster.KindKVM && kind != cluster.KindLXC || v.UUID != "" && v.UUID != seen.UUID
	}
	return v.UUID != seen.UUID
}

// sightTask takes in a task's VM. Its demand stays what was ordered, which the report may lag behind.
func (c *Control) sightTask(v *vm, seen *cluster.VM) {
	t, demand := v.task, v.Demand
	v.VM = *seen
	v.Host, v.Demand, v.Requires, v.Attempt = v.host.Name, demand, t.Requires, t.Attempt()
	c.started(t)
	if given := seen.Demand[cluster.Memory]; given > t.Allocated.MemoryBytes && t.Kind != cluster.KindProcess {
		// Its image needs more than was ordered.
		c.resize(t, t.Allocated.With(cluster.Resources{cluster.Memory: given}))
		c.saveTask(t)
	}
	// A guest that has ended is listed without its disks.
	if shared := t.SharedDisk || seen.SharedDisk; t.Connect != seen.Connect || t.SharedDisk != shared || t.SelfHealing != seen.SelfHealing {
		t.Connect, t.SharedDisk, t.SelfHealing = seen.Connect, shared, seen.SelfHealing
		c.saveTask(t)
	}
}

// missed deals with a VM that a complete report of its host did not list.
func (c *Control) missed(v *vm) {
	if v.missingSince.IsZero() {
		v.missingSince = c.now
	}
	switch {
	case v.alsoOn != nil && c.hostNamed[v.alsoOn.Name] == v.alsoOn:
		c.relocate(v, v.alsoOn)
	case v.task == nil && v.target == nil:
		c.removeVM(v)
		c.queue.due = true
	case c.now.Sub(v.missingSince) <= c.settings.LostAfter.Duration():
		// Its start, its exit or the end of its move is probably on the way.
	case v.task == nil:
		c.removeVM(v)
	default:
		c.abandon(v.task, "it is no longer on "+v.host.Name)
	}
}
