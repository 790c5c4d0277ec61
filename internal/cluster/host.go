package cluster

import "slices"

// HostState says whether a host takes VMs.
type HostState string

// The states of a host. The zero value is HostUp.
const (
	HostUp    HostState = ""
	HostDrain HostState = "drain" // runs, takes nothing new, and is to be emptied
	HostOff   HostState = "off"   // powered off, and can be woken
	HostLost  HostState = "lost"  // not heard from; its VMs may still be running
)

// Host is one physical machine.
type Host struct {
	Name     string            `json:"name"`
	Type     string            `json:"type,omitempty"`
	Capacity Resources         `json:"capacity"`
	Reserve  Resources         `json:"reserve,omitempty"` // kept back for the host itself
	Cost     float64           `json:"cost"`              // paid while it holds a VM
	Power    PowerTable        `json:"power,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"`
	State    HostState         `json:"state,omitempty"`

	// AlwaysOn hosts draw their idle watts even when empty, so emptying one saves nothing.
	AlwaysOn bool `json:"always_on,omitempty"`
	// OnBecause says why a host is AlwaysOn, such as "serves Ceph storage".
	OnBecause string `json:"on_because,omitempty"`
	// Votes is what the host adds to its hypervisor cluster's quorum.
	Votes int `json:"votes,omitempty"`

	// Speed is one core's score in the monitor's benchmark; 0 is unknown.
	Speed float64 `json:"speed,omitempty"`
	// Kinds are the kinds of task that its drivers can run.
	Kinds []Kind `json:"kinds,omitempty"`
	// SoleUser, if set, is the only user whose processes it runs.
	SoleUser string `json:"sole_user,omitempty"`
	// Images are the guests that it can start, by name. Without a catalogue it is taken to have any.
	Images map[string]Image `json:"images,omitempty"`
	// Address is where other hosts send a VM that moves to this one.
	Address string `json:"address,omitempty"`
	// Features are what the host offers a VM that needs them, such as "cpu:avx2" or "bridge:br0".
	Features []string `json:"features,omitempty"`
	// Notes are caveats for the operator, such as "limits are not enforced".
	Notes []string `json:"notes,omitempty"`
}

// Runs reports whether the host has a driver for the kind.
func (h *Host) Runs(kind Kind) bool { return slices.Contains(h.Kinds, kind) }

// HostType is a class of hosts that run a task equally fast.
type HostType struct {
	Name  string  `json:"name"`
	Speed float64 `json:"speed,omitempty"` // as in [Host]
}

// PowerTable holds a host's watts at evenly spaced CPU loads, from idle to full.
type PowerTable []float64

// Watts interpolates the table at a CPU load between 0 and 1. An empty table draws nothing.
func (p PowerTable) Watts(load float64) float64 {
	switch len(p) {
	case 0:
		return 0
	case 1:
		return p[0]
	}
	position := min(max(load, 0), 1) * float64(len(p)-1)
	low := min(int(position), len(p)-2)
	return p[low] + (p[low+1]-p[low])*(position-float64(low))
}
