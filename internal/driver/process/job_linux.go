package process

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/probe/cgroup"
)

// The files in an attempt's directory, which are all that the driver and the supervisor share.
const (
	jobFile    = "job.json"
	endFile    = "end.json"
	pidFile    = "supervisor"
	outputFile = "output"
	passwdFile = "passwd"
	// The supervisor holds one end of each pipe for life. So any driver can tell
	// that it has gone, and tell it to stop, with no fear of a reused pid.
	eventsPipe = "events"
	stopPipe   = "stop"
)

// jobFormat is the version of the files of an attempt.
const jobFormat = 1

// job is all that a supervisor is told.
type job struct {
	Format  int             `json:"format"`
	Attempt cluster.Attempt `json:"attempt"`
	Spec    cluster.Spec    `json:"spec"`
	Command []string        `json:"command"`
	Env     []string        `json:"env"`
	Workdir string          `json:"workdir"`
	Outputs []string        `json:"outputs,omitempty"`
	// Scratch holds the attempt's fresh directories.
	Scratch string       `json:"scratch"`
	Group   cgroup.Group `json:"group,omitzero"`
	// Account is nil where the task runs as the monitor's own user.
	Account *account `json:"account,omitempty"`
	// Mounts says that the task gets a mount namespace, which opens a way to Scratch.
	Mounts bool `json:"mounts,omitempty"`

	StopGrace       time.Duration `json:"stop_grace_ns"`
	SqueezeDeadline time.Duration `json:"squeeze_deadline_ns"`
	MaxOutputBytes  int64         `json:"max_output_bytes"`
}

func (j *job) home() string        { return filepath.Join(j.Scratch, "home") }
func (j *job) temp() string        { return filepath.Join(j.Scratch, "tmp") }
func (j *job) checkpoints() string { return filepath.Join(j.Scratch, "checkpoints") }

// scratchIsShared reports whether Scratch is outside the driver's directory, where the task could not reach it.
func (j *job) scratchIsShared() bool { return j.Account != nil && !j.Mounts }

// ending is a supervisor's account of its task.
type ending struct {
	Outcome cluster.Outcome `json:"outcome,omitempty"`
	Status  int             `json:"status"`
	Detail  string          `json:"detail,omitempty"`
	Used    cluster.Usage   `json:"used"`
	At      time.Time       `json:"at"`
}

func readJSON[T any](path string) (value T, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return value, err
	}
	if err := json.Unmarshal(data, &value); err != nil {
		return value, fmt.Errorf("%s is damaged: %w", path, err)
	}
	return value, nil
}

// writeJSON replaces a file in one step, durably.
func writeJSON(path string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(filepath.Dir(path)))
}
