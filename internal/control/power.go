package control

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/snugvm/snug/internal/cluster"
)

const (
	// bootPatience is how many boot times a host is given to report after it was woken.
	bootPatience = 3
	// stuckRest is how long a host that would not shut down is left on.
	stuckRest = time.Hour
)

// WakeTest is how a host's last trial of being switched off and on went. It is empty before the first.
type WakeTest string

// The states of a wake test.
const (
	WakeTestRunning WakeTest = "running"
	WakeTestPassed  WakeTest = "passed"
	WakeTestFailed  WakeTest = "failed"
)

// HostPolicy is what the operator allows for one host, and how its power stands.
type HostPolicy struct {
	// Power is the operator's leave to switch it off, once it has passed a wake test.
	Power    bool     `json:"power,omitempty"`
	WakeTest WakeTest `json:"wake_test,omitempty"`
	// Fault says why it was last not switched as ordered.
	Fault string `json:"fault,omitempty"`
	// Switching is what it has been ordered to do, and has not yet been seen to have done.
	Switching cluster.PowerAction `json:"switching,omitempty"`
	// Switched is when that was ordered, or else when it was seen done.
	Switched time.Time `json:"switched,omitzero"`
	// IdleWatts is what it drew before it was switched off. 0 is unknown.
	IdleWatts float64 `json:"idle_watts,omitempty"`
}

// Savings is what hosts would have drawn idle, beyond their standby, in the time that snug had them off.
type Savings struct {
	HostHours float64 `json:"host_hours"`
	// KWh leaves out the hosts whose watts are unknown.
	KWh float64 `json:"kwh"`
}

// addSleep adds the time that the host has been off for, if it is.
func (s *Savings) addSleep(h *host, now time.Time) {
	if h.Off && h.Policy.Switching == "" && h.Policy.WakeTest != WakeTestRunning {
		hours := now.Sub(h.Policy.Switched).Hours()
		s.HostHours, s.KWh = s.HostHours+hours, s.KWh+hours*max(h.Policy.IdleWatts-cluster.StandbyWatts, 0)/1000
	}
}

// asleep reports whether the host is off or going off, and has not been woken.
func (h *host) asleep() bool {
	return h.state() == cluster.HostOff && h.Policy.Switching != cluster.PowerOn
}

// restsOff reports whether a host that is asleep cannot be woken yet.
func (c *consolidator) restsOff(h *host) bool {
	return !h.Off && !c.simulated || h.Policy.Switching != "" || c.now.Sub(h.Policy.Switched) < c.minOff || c.now.Before(h.stuckUntil)
}

// hostsNeeded returns the hosts that snug itself runs on, each with the reason.
func (c *consolidator) hostsNeeded() map[string]string {
	needed := map[string]string{}
	for _, h := range c.hosts {
		if h.Monitor != h.Name {
			needed[h.Monitor] = "its monitor speaks for other hosts"
		}
	}
	for _, name := range c.settings.Consolidation.Home {
		needed[name] = "the placer runs on it"
	}
	return needed
}

// essential says why the host must never be off, if so.
func (c *consolidator) essential(h *host, needed map[string]string) string {
	switch {
	case h.AlwaysOn:
		return cmp.Or(h.OnBecause, "it is always on")
	case cluster.MatchesAny(c.settings.Consolidation.KeepOn, h.Name):
		return "it is listed in consolidation.keep_on"
	}
	short, _, _ := strings.Cut(h.Name, ".")
	return cmp.Or(needed[h.Name], needed[short])
}

// forbidsOff says why the host is not to be off, if so.
func (c *consolidator) forbidsOff(h *host, needed map[string]string) string {
	switch because := c.essential(h, needed); {
	case because != "" || c.simulated:
		return because
	case !h.Policy.Power:
		return "switching it off has not been allowed: see snug host allow-power"
	case h.Policy.WakeTest != WakeTestPassed:
		return "it has not passed a wake test: see snug host wake-test"
	}
	return ""
}

// delaysOff says why a host that is on cannot be switched off yet, if so.
func (c *consolidator) delaysOff(h *host) string {
	switch {
	case h.asleep():
		return ""
	case h.Policy.Switching == cluster.PowerOn || c.now.Sub(h.Policy.Switched) < c.minOn:
		return "it has not been on for its minimum time"
	case c.now.Before(h.stuckUntil):
		return "it did not shut down: " + h.Policy.Fault
	}
	return ""
}

// inUse says why the host cannot be switched off at this moment, if so.
func (c *consolidator) inUse(h *host) string {
	switch state := h.state(); {
	case state != cluster.HostUp && state != cluster.HostDrain:
		return "it is " + string(state)
	case len(h.vms) > 0:
		return "it holds " + h.vms[0].Name
	case len(h.moves) > 0:
		return h.moves[0].VM + " is moving"
	case h.Votes == 0:
		return h.refusal()
	}
	total, left := 0, 0
	for _, other := range c.hosts {
		if other.quorum() == h.quorum() {
			if total += other.Votes; other != h && other.state() == cluster.HostUp {
				left += other.Votes
			}
		}
	}
	if left < cluster.VotesNeeded(total) {
		return "the quorum needs its vote"
	}
	return h.refusal()
}

func (c *consolidator) adoptPower(p *proposal) {
	for _, wanted := range p.wake {
		if h := c.hostNamed[wanted.Host]; h != nil {
			c.wake(h, wanted.Reason)
		}
	}
	if len(p.sleep) == 0 || c.paused || c.level == Advise {
		return
	}
	// What could be spared was worked out from all the hosts.
	for i, h := range p.snapshot.hosts {
		if h.state() != p.snapshot.states[i] {
			return
		}
	}
	needed := c.hostsNeeded()
	for _, i := range p.sleep {
		// An operator who drains a host means to work on it.
		h := p.snapshot.hosts[i]
		if drained := h.state() == cluster.HostDrain && !c.simulated; !drained && cmp.Or(c.forbidsOff(h, needed), c.delaysOff(h), c.inUse(h)) == "" {
			c.switchPower(h, cluster.PowerOff, "it is empty, and the other hosts have room")
		}
	}
}

// wake asks for a host that is off, because something is waiting for it. The caller asks again while that lasts.
func (c *consolidator) wake(h *host, reason string) {
	if !c.Instant && h.asleep() && !c.restsOff(h) {
		c.switchPower(h, cluster.PowerOn, reason)
	}
}

// switchPower records the intent with the order. A host that is going off takes nothing new from this moment.
func (c *consolidator) switchPower(h *host, action cluster.PowerAction, reason string) {
	c.saved.addSleep(h, c.now)
	if action == cluster.PowerOff {
		h.Policy.IdleWatts = h.watts.Or(h.Power.Watts(0))
	}
	h.Off, h.powerOrdered = true, c.now
	c.setSwitching(h, action)
	c.switching = append(c.switching, h)
	c.log("power "+string(action), h.Name, reason)
	c.order(cluster.Power{Host: h.Name, Action: action, Reason: reason})
}

func (c *consolidator) setSwitching(h *host, action cluster.PowerAction) {
	h.Policy.Switching, h.Policy.Switched = action, c.now
	c.switching = without(c.switching, h)
	c.saveHost(h)
	c.save()
}

// powerAnswered believes only a failure. Otherwise the host's reports, or their end, show what has happened.
func (c *consolidator) powerAnswered(h *host, answer cluster.Powered) {
	switch {
	case answer.Result == cluster.ResultDone:
	case answer.Action == cluster.PowerOff && h.Off && h.Policy.Switching == "":
		// It is silent, but may hang in its shutdown and draw as much as before.
		h.Policy.Fault, h.Policy.IdleWatts = answer.Detail, 0
		c.saveHost(h)
		c.log("power off unconfirmed", h.Name, answer.Detail)
	case answer.Action != h.Policy.Switching:
	case answer.Result == cluster.ResultFailed && (answer.Action == cluster.PowerOff || c.simulated):
		c.switchFailed(h, answer.Detail)
	default:
		// A wake is ordered again, and this is why if it never works.
		h.Policy.Fault = answer.Detail
	}
}

func (c *consolidator) switchFailed(h *host, detail string) {
	action := h.Policy.Switching
	if action == cluster.PowerOn || h.Policy.WakeTest == WakeTestRunning {
		h.Policy.WakeTest = WakeTestFailed
	}
	h.Off, h.Policy.Fault, h.stuckUntil = false, detail, c.now.Add(stuckRest)
	if action == cluster.PowerOn {
		// Its last report said that it was up, and must not bring it work. A simulated host reports for itself.
		h.lost, h.stuckUntil = h.lost || !c.simulated, c.now.Add(c.interval)
	}
	c.setSwitching(h, "")
	c.log("power "+string(action)+" failed", h.Name, detail)
	c.stir(h)
	c.due = max(c.due, reviewPower)
}

// seenRunning takes in that the host has reported.
func (c *consolidator) seenRunning(h *host) {
	h.seen = c.now
	switch policy := &h.Policy; {
	case !h.Off:
	case policy.Switching != cluster.PowerOff:
		if policy.WakeTest == WakeTestRunning && policy.Switching == cluster.PowerOn {
			policy.WakeTest = WakeTestPassed
			c.log("wake test", h.Name, "passed")
		}
		c.saved.addSleep(h, c.now)
		c.log("on", h.Name, "it reports again")
		h.Off, policy.Fault = false, ""
		c.setSwitching(h, "")
	case c.now.Sub(policy.Switched) > c.boot:
		c.switchFailed(h, cmp.Or(policy.Fault, fmt.Sprintf("it still runs after %s", c.boot)))
	}
}

// watchSwitches follows the hosts that are going off or coming on.
func (c *consolidator) watchSwitches() {
	for _, h := range slices.Clone(c.switching) {
		switch policy := &h.Policy; {
		case c.hostNamed[h.Name] != h:
			c.switching = without(c.switching, h)
		case policy.Switching == cluster.PowerOff:
			if c.simulated || c.now.Sub(h.seen) > c.settings.LostAfter.Duration() {
				c.setSwitching(h, "")
				c.log("off", h.Name, "it has stopped reporting")
			}
			if policy.Switching == "" && policy.WakeTest == WakeTestRunning {
				c.switchPower(h, cluster.PowerOn, "its wake test")
			}
		case c.simulated:
		case c.now.Sub(policy.Switched) > bootPatience*c.boot:
			c.switchFailed(h, cmp.Or(policy.Fault, fmt.Sprintf("it has not reported within %s", bootPatience*c.boot)))
		case c.now.Sub(h.powerOrdered) >= min(orderRepeat, c.boot/2):
			// The order may have been lost, or have come while the host was still shutting down.
			h.powerOrdered = c.now
			c.order(cluster.Power{Host: h.Name, Action: cluster.PowerOn, Reason: "it has not reported yet"})
		}
	}
}
