// Package driver is the seam between a monitor and whatever runs VMs on its
// hosts. Each subpackage is one driver.
//
// A driver keeps its truth on disk or in its hypervisor, so a new instance
// finds everything that an earlier one started. It is safe for concurrent use.
package driver

import (
	"context"
	"errors"
	"io"
	"os/exec"
	"time"

	"github.com/snugvm/snug/internal/cluster"
)

// Driver runs VMs of some kinds.
type Driver interface {
	// Look returns what the driver's hosts hold now.
	Look(ctx context.Context) ([]View, error)
	// Start creates the attempt's VM. Starting one that exists does nothing.
	// After an error nothing of it runs, unless the error is [ErrUnknown].
	Start(ctx context.Context, order cluster.Start) error
	// Stop ends the attempt's VM and all that it started, and keeps its disk and output.
	Stop(ctx context.Context, order cluster.Stop) error
	// Remove deletes what is left of an attempt that has ended.
	Remove(ctx context.Context, attempt cluster.Attempt) error
	// Close lets go of connections. VMs keep running.
	Close() error
}

// View is one driver's view of one host.
type View struct {
	// Host describes a remote host in full. A driver for the monitor's own host
	// leaves Name empty, and sets only what it adds: Kinds, Address, Features, Notes.
	Host cluster.Host
	// Reading is that of a remote host as a whole.
	Reading Reading
	VMs     []Sighting
	Rules   []cluster.Rule
	// Partial means that the host may hold VMs that the driver cannot see.
	Partial bool
}

// Sighting is one VM as its driver sees it.
type Sighting struct {
	VM      cluster.VM
	Reading Reading
	// Squeezed means that it is held at its memory limit until it is resized or stopped.
	Squeezed bool
	// End is set once a VM that snug started has ended, until it is removed.
	End *End
	// Start is the order that created the VM, from a driver that keeps it with
	// the guest. With it a monitor adopts a VM that has moved in from another's host.
	Start *cluster.Start
	// Past is what a [PastKeeper] was last given for the VM.
	Past Past
	// Checkpoint changes when a [Carrier]'s VM has a new one, and is empty while it has none.
	Checkpoint string
}

// Reading is what the counters of a host or VM show.
type Reading struct {
	// Totals holds lifetime counts of rate metrics, such as CPU seconds. They may reset.
	Totals cluster.Values
	// Levels holds present values, such as memory, and rates that come ready-made.
	Levels cluster.Values
}

// End is what a driver knows of how a VM ended. The monitor makes the exit from it.
type End struct {
	// Outcome is empty if the VM was ended by [Driver.Stop]: the order says why.
	Outcome cluster.Outcome
	Status  int
	Detail  string
	Used    cluster.Usage
	// At is when it ended. If it is zero, the monitor takes the time that it first saw so.
	At time.Time
}

// Errors that callers act on.
var (
	// ErrUnknown wraps a failure after which the action may or may not have happened.
	ErrUnknown = errors.New("the result is unknown")
	// ErrNotFound means that the driver has no such VM.
	ErrNotFound = errors.New("no such VM")
)

// ResultOf classifies the error of an action.
func ResultOf(err error) cluster.Result {
	switch {
	case err == nil:
		return cluster.ResultDone
	case errors.Is(err, ErrUnknown):
		return cluster.ResultUnknown
	}
	return cluster.ResultFailed
}

// Notifier is a driver that says when it is worth looking before the next round.
type Notifier interface {
	Changed() <-chan struct{}
}

// Resizer is a driver that can change a running VM's spec.
type Resizer interface {
	Resize(ctx context.Context, order cluster.Resize) error
}

// Migrator is a driver that can move a running VM. It returns nil only once
// the VM has been seen running on the target.
type Migrator interface {
	Migrate(ctx context.Context, order cluster.Migrate) error
}

// Past is what monitors have seen of a VM so far. The run time of Used is the time that their readings cover.
type Past struct {
	StartedAt time.Time     `json:"started_at"`
	Used      cluster.Usage `json:"used"`
}

// PastKeeper is a [Migrator] whose VMs take their past to another monitor's host, so that they still make a run.
type PastKeeper interface {
	KeepPast(ctx context.Context, attempt cluster.Attempt, past Past) error
}

// OutputKeeper is a driver that keeps what its VMs print.
type OutputKeeper interface {
	// Output returns up to limit bytes from offset, and none at the end.
	Output(ctx context.Context, attempt cluster.Attempt, offset int64, limit int) ([]byte, error)
}

// Console is a driver whose VMs take commands, such as the routers of a lab.
type Console interface {
	// Command runs input on the named console and returns what it prints.
	Command(ctx context.Context, attempt cluster.Attempt, console, input string) (string, error)
}

// Carrier is a driver whose VMs take and leave files, as tar archives.
type Carrier interface {
	// StartWith is [Driver.Start] for a VM that is first given some parcels.
	StartWith(ctx context.Context, order cluster.Start, parcels map[cluster.Parcel]io.Reader) error
	// Pack writes the VM's outputs or its newest complete checkpoint.
	Pack(attempt cluster.Attempt, parcel cluster.Parcel, w io.Writer) error
}

// Archiver is a driver that can leave an ended VM out of its views until it is
// removed, so that looking stays cheap however many have ended.
type Archiver interface {
	// Archive is called once the VM's end has been recorded.
	Archive(attempt cluster.Attempt) error
}

// The statuses of a failed start, which are those that a shell gives.
const (
	StatusCannotStart = 126
	StatusNoProgram   = 127
)

// FailedStart is the end of a VM that could not be started.
func FailedStart(err error) *End {
	end := &End{Outcome: cluster.OutcomeFailed, Status: StatusCannotStart, Detail: err.Error()}
	if errors.Is(err, exec.ErrNotFound) {
		end.Status = StatusNoProgram
	}
	return end
}
