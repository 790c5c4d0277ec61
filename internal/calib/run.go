// Package calib turns what was measured into what can be learned from: a finished
// attempt into a run, and runs on different hosts into their speeds. It also holds the starter set.
package calib

import "github.com/snugvm/snug/internal/cluster"

// Fold makes the run of a finished attempt. It needs no samples, since the
// monitor has already folded those into the exit, so it never has to wait for any.
func Fold(exit cluster.Exit) cluster.Run {
	run := cluster.Run{
		ID:         exit.Attempt.String(),
		Workload:   exit.Workload,
		HostType:   exit.Host.Type.Name,
		FinishedAt: exit.FinishedAt,
		Outcome:    exit.Outcome,
		Used:       exit.Used,
	}
	if exit.Spec.MemoryBytes > 0 {
		run.RequestedMemoryBytes = cluster.Known(exit.Spec.MemoryBytes)
	}
	// The wall clock can be set back, so it stands in only for a run time that was not measured.
	if !run.Used.RuntimeSeconds.IsKnown() && !exit.StartedAt.IsZero() && exit.FinishedAt.After(exit.StartedAt) {
		run.Used.RuntimeSeconds = cluster.Known(exit.FinishedAt.Sub(exit.StartedAt).Seconds())
	}
	return run
}
