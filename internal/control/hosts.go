package control

import (
	"slices"
	"time"

	"github.com/snugvm/snug/internal/cluster"
)

// HostStatus is a host as operators see it.
type HostStatus struct {
	cluster.Host
	Monitor   string            `json:"monitor"`
	LastHeard time.Time         `json:"last_heard,omitzero"`
	Fenced    bool              `json:"fenced,omitempty"`
	MayFence  bool              `json:"may_fence,omitempty"`
	Policy    HostPolicy        `json:"policy"`
	Allocated cluster.Resources `json:"allocated"`
	Use       cluster.Resources `json:"use,omitempty"`
	// Watts is what it draws: measured if WattsMeasured, and otherwise read off its power table.
	Watts         cluster.Maybe `json:"watts"`
	WattsMeasured bool          `json:"watts_measured,omitempty"`
	VMCount       int           `json:"vm_count"`
	VMs           []VMStatus    `json:"vms,omitempty"`
}

// VMStatus is a VM as operators see it.
type VMStatus struct {
	cluster.VM
	User     string            `json:"user,omitempty"`
	Use      cluster.Resources `json:"use,omitempty"`
	MovingTo string            `json:"moving_to,omitempty"`
}

// HostNames returns the name of every host, sorted.
func (c *Control) HostNames() []string {
	names := make([]string, len(c.hosts))
	for i, h := range c.hosts {
		names[i] = h.Name
	}
	slices.Sort(names)
	return names
}

// Host returns the status of a host, with its VMs if asked.
func (c *Control) Host(name string, withVMs bool) (HostStatus, bool) {
	h := c.hostNamed[name]
	if h == nil {
		return HostStatus{}, false
	}
	status := HostStatus{
		Host: h.snapshot(), Monitor: h.Monitor, Fenced: h.fenced, MayFence: h.Fence, Policy: h.Policy,
		Allocated: cluster.Resources{}, VMCount: len(h.vms),
	}
	if h.reported {
		status.LastHeard = h.heard
	}
	switch status.State {
	case cluster.HostOff:
		status.Watts = cluster.Known(0)
	case cluster.HostUp, cluster.HostDrain:
		status.Use, status.Watts, status.WattsMeasured = h.use, h.draw(), h.watts.IsKnown()
	}
	for _, v := range h.vms {
		for dimension, amount := range v.Demand {
			status.Allocated[dimension] += amount
		}
		if withVMs {
			status.VMs = append(status.VMs, v.status())
		}
	}
	return status, true
}

func (v *vm) status() VMStatus {
	status := VMStatus{VM: v.VM, Use: v.use}
	if v.task != nil {
		status.User = v.task.User
	}
	if v.target != nil {
		status.MovingTo = v.target.Name
	}
	return status
}

// MonitorOf returns the monitor that speaks for a host: the first that reported it.
func (c *Control) MonitorOf(name string) (string, bool) {
	if h := c.hostNamed[name]; h != nil {
		return h.Monitor, true
	}
	return "", false
}

// HostTypes returns the types of the hosts that can run a kind of task.
func (c *Control) HostTypes(kind cluster.Kind) []cluster.HostType {
	return c.survey(c.queue.reachOf(&cluster.Request{Kind: kind})).types
}

func (b *books) findHost(name string) (*host, error) {
	if h := b.hostNamed[name]; h != nil {
		return h, nil
	}
	return nil, refuse("there is no host %q", name)
}

// Drain stops new work going to a host and has it emptied, or with drain false undoes that.
func (c *Control) Drain(now time.Time, name string, drain bool, by string) error {
	verb := map[bool]string{true: "drain", false: "undrain"}[drain]
	return c.changeHost(now, name, verb, by, func(h *host) error {
		h.Drain = drain
		return nil
	})
}

// AllowFence says whether the host's power may be cut when it is lost.
func (c *Control) AllowFence(now time.Time, name string, allow bool, by string) error {
	verb := map[bool]string{true: "allow fencing", false: "forbid fencing"}[allow]
	return c.changeHost(now, name, verb, by, func(h *host) error {
		h.Fence = allow
		return nil
	})
}

// ConfirmFenced takes an operator's word that a lost host is off, so that its guests may restart elsewhere.
func (c *Control) ConfirmFenced(now time.Time, name, by string) error {
	return c.changeHost(now, name, "fence", by, func(h *host) error {
		if !h.lost {
			return refuse("%s is not lost, so it cannot be off", name)
		}
		h.fenced = true
		c.recoverFrom(h)
		return nil
	})
}

// Forget deletes a host that is gone for good.
func (c *Control) Forget(now time.Time, name, by string) error {
	return c.changeHost(now, name, "forget", by, func(h *host) error {
		if !h.lost && !h.Off {
			return refuse("%s is still reporting: stop its monitor first", name)
		}
		if len(h.incoming) > 0 || slices.ContainsFunc(h.vms, func(v *vm) bool { return v.task != nil }) {
			return refuse("%s may still run tasks: confirm that it is fenced first", name)
		}
		for _, v := range slices.Clone(h.vms) {
			c.removeVM(v)
		}
		c.hosts = without(c.hosts, h)
		delete(c.hostNamed, name)
		c.described++
		c.unsaved.forgotten = append(c.unsaved.forgotten, name)
		return nil
	})
}

// changeHost applies an operator's command to a host, then saves and logs it.
func (c *Control) changeHost(now time.Time, name, verb, by string, change func(*host) error) error {
	c.advance(now)
	h, err := c.findHost(name)
	if err == nil {
		err = change(h)
	}
	if err != nil {
		return err
	}
	c.saveHost(h)
	c.log(verb, name, "asked by "+by)
	c.queue.due = true
	return nil
}
