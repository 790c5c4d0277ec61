package cluster

import "context"

// Order is work that the controller wants done. An order may be lost or
// repeated, so carrying one out twice must do no harm.
type Order interface{ IsOrder() }

// Start runs an attempt. A host starts each attempt at most once, and answers
// with [Started] or, if it cannot, an [Exit].
type Start struct {
	Attempt Attempt `json:"attempt"`
	Host    string  `json:"host"`
	User    string  `json:"user"`
	Request Request `json:"request"`
	Spec    Spec    `json:"spec"`
	// Resume, if set, is an earlier attempt whose host was fenced. The guest
	// boots from that attempt's disk on shared storage, or fails to start.
	Resume Attempt `json:"resume,omitzero"`
}

// Stop ends an attempt, and is answered with its [Exit]. An attempt that the
// host has not seen yet is recorded as ended, so that a late [Start] does nothing.
type Stop struct {
	Attempt Attempt `json:"attempt"`
	Host    string  `json:"host"`
	Outcome Outcome `json:"outcome"` // what the exit shall say
}

// Resize gives a running attempt a new spec.
type Resize struct {
	Attempt Attempt `json:"attempt"`
	Host    string  `json:"host"`
	Spec    Spec    `json:"spec"`
}

// Migrate makes a move, and is answered with [Moved].
type Migrate struct {
	Move Move `json:"move"`
	// UUID guards against a name that has passed to another guest.
	UUID string `json:"uuid,omitempty"`
	// Address is the target host's.
	Address string `json:"address,omitempty"`
}

// PowerAction is what to do to a host's power.
type PowerAction string

// The power actions.
const (
	PowerOn    PowerAction = "on"
	PowerOff   PowerAction = "off"   // an orderly shutdown
	PowerFence PowerAction = "fence" // cut the power, and confirm that it is off
)

// Power switches a host, and is answered with [Powered].
type Power struct {
	Host   string      `json:"host"`
	Action PowerAction `json:"action"`
	Reason string      `json:"reason,omitempty"`
}

// Think is slow work on a snapshot, such as a replan. It runs beside the
// controller's loop, and the event that it returns goes back in.
type Think func(context.Context) Event

// IsOrder marks an [Order].
func (Start) IsOrder() {}

// IsOrder marks an [Order].
func (Stop) IsOrder() {}

// IsOrder marks an [Order].
func (Resize) IsOrder() {}

// IsOrder marks an [Order].
func (Migrate) IsOrder() {}

// IsOrder marks an [Order].
func (Power) IsOrder() {}

// IsOrder marks an [Order].
func (Think) IsOrder() {}
