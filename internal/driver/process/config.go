// Package process runs tasks as processes on the monitor's own host.
//
// Each attempt runs under a supervisor: this same program, started again, which
// outlives the monitor, measures the task and writes down how it ended. So a
// program that uses the driver must call [Supervise] before anything else.
package process

import (
	"cmp"
	"time"
)

// Config sets up a [Driver]. Only Dir is required.
type Config struct {
	// Dir holds each attempt's state, output and fresh directories.
	Dir string
	// Path is the PATH of a task that sets none.
	Path string

	// Accounts names the local account that a root monitor runs a snug user's tasks as.
	Accounts map[string]string
	// FirstUID and UIDs are the range from which every other user gets a uid of their own.
	FirstUID, UIDs uint32
	// SoleUser, if set, is the only user whose tasks a monitor that is not root
	// runs. Such tasks have the monitor's own rights, and so can read its files.
	SoleUser string

	// NoCgroups measures tasks through /proc, and enforces no limits.
	NoCgroups bool
	// StopGrace is how long a task has between SIGTERM and SIGKILL.
	StopGrace time.Duration
	// SqueezeDeadline is how long a task waits at its memory limit for more.
	SqueezeDeadline time.Duration
	// MaxOutputBytes is how much of an attempt's output is kept, beside its last lines.
	MaxOutputBytes int64
}

func (c Config) withDefaults() Config {
	c.Path = cmp.Or(c.Path, "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
	c.StopGrace = cmp.Or(c.StopGrace, 5*time.Second)
	c.SqueezeDeadline = cmp.Or(c.SqueezeDeadline, 30*time.Second)
	c.MaxOutputBytes = cmp.Or(c.MaxOutputBytes, 256<<20)
	return c
}
