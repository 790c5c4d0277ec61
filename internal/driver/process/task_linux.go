package process

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
	"github.com/snugvm/snug/internal/probe"
)

// task is the driver's handle on an attempt's supervisor.
type task struct {
	dir        string
	supervisor int
	events     *os.File
	// started says that the command runs, or why it could not.
	started chan error
	// ended closes once end is set and nothing of the task is left.
	ended chan struct{}

	mutex sync.Mutex
	job   job
	gauge gauge
	end   *driver.End
}

func newTask(dir string, job job, supervisor int, events *os.File) *task {
	return &task{
		dir: dir, supervisor: supervisor, job: job, events: events, gauge: newGauge(supervisor, job.Group),
		started: make(chan error, 1), ended: make(chan struct{}),
	}
}

// follow passes on the supervisor's events until it ends or the driver closes.
func (t *task) follow(changed, reap func()) {
	var err error
	began := false
	for event := make([]byte, 1); ; began = true {
		if _, err = t.events.Read(event); err != nil {
			break
		}
		if began {
			changed()
		} else {
			t.started <- nil
		}
	}
	reap()
	if err != io.EOF {
		return
	}
	t.settle()
	if !began && t.end.Status == driver.StatusNoProgram {
		t.started <- missingProgram(t.end.Detail)
	} else if !began {
		t.started <- errors.New(t.end.Detail)
	}
	changed()
}

// settle finds out how the task ended, once its supervisor has gone.
func (t *task) settle() {
	end, err := readJSON[ending](filepath.Join(t.dir, endFile))
	if err != nil {
		end = ending{Outcome: cluster.OutcomeLost, Detail: "its supervisor was killed or its host restarted"}
		t.killOrphans()
	}
	for try := 0; t.job.Group.Remove() != nil && try < 250; try++ {
		t.job.Group.Kill()
		time.Sleep(20 * time.Millisecond)
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.end = (*driver.End)(&end)
	t.release()
	close(t.ended)
}

// killOrphans ends what a killed supervisor left. Its number may have passed to
// another session since, so a process must also bear the attempt's name.
func (t *task) killOrphans() {
	all, _ := procfs.AllProcs()
	for _, process := range all {
		if stat, err := process.Stat(); err == nil && stat.Session == t.supervisor {
			if env, _ := process.Environ(); slices.Contains(env, attemptVariable+"="+t.job.Attempt.String()) {
				_ = unix.Kill(process.PID, unix.SIGKILL) // it may have ended
			}
		}
	}
}

// release closes the task's files. The caller holds the mutex.
func (t *task) release() {
	_ = t.events.Close() // a nil or closed file only returns an error
	t.gauge.close()
}

func (t *task) sight() driver.Sighting {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	sighting := driver.Sighting{
		VM:  cluster.VM{Name: t.job.Attempt.String(), Attempt: t.job.Attempt, Kind: cluster.KindProcess, Demand: t.job.Spec.Demand()},
		End: t.end,
	}
	if _, sighting.Checkpoint = t.job.newestCheckpoint(); t.end != nil {
		return sighting
	}
	if totals, memory, known := t.gauge.read(); known {
		sighting.Reading.Totals = totals
		memory.SetLevels(&sighting.Reading.Levels)
		sighting.Squeezed = t.gauge.held(memory)
	}
	return sighting
}

// askToStop reaches the supervisor if it is still there.
func (t *task) askToStop() {
	if pipe, err := os.OpenFile(filepath.Join(t.dir, stopPipe), os.O_WRONLY|unix.O_NONBLOCK, 0); err == nil {
		_, _ = pipe.Write([]byte{1})
		_ = pipe.Close()
	}
}

// openEvents opens the end of a supervisor's pipe that reads io.EOF once it has gone.
func openEvents(dir string) (*os.File, error) {
	return os.OpenFile(filepath.Join(dir, eventsPipe), os.O_RDONLY|unix.O_NONBLOCK, 0)
}

func readSupervisor(dir string) int {
	pid, known := probe.ReadText(filepath.Join(dir, pidFile)).Number()
	if !known {
		return -1
	}
	return int(pid)
}
