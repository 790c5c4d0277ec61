package process

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
)

const (
	attemptVariable = "SNUG_ATTEMPT"
	// sharedScratch is where a task's directories go if root may not make the mounts that lead it to the driver's own.
	sharedScratch = "/var/tmp"
)

// Start implements [driver.Driver]. It returns once the command runs.
func (d *Driver) Start(ctx context.Context, order cluster.Start) error {
	return d.StartWith(ctx, order, nil)
}

// StartWith implements [driver.Carrier].
func (d *Driver) StartWith(ctx context.Context, order cluster.Start, parcels map[cluster.Parcel]io.Reader) error {
	if !order.Attempt.Valid() || len(order.Request.Command) == 0 {
		return errors.New("the order names no attempt or no command")
	}
	dir := d.runningDir(order.Attempt)
	if _, err := os.Stat(d.endedDir(order.Attempt)); err == nil {
		return nil
	}
	if err := os.Mkdir(dir, 0o700); errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	job, err := d.prepare(order, parcels)
	var started *task
	if err == nil {
		started, err = d.spawn(dir, job)
	}
	if err != nil {
		return errors.Join(err, job.Group.Remove(), removeTree(job.Scratch), os.RemoveAll(dir))
	}
	select {
	case err := <-started.started:
		return err
	case <-ctx.Done():
		return fmt.Errorf("%w: %w", driver.ErrUnknown, ctx.Err())
	}
}

// prepare makes the job's directories and cgroup. After an error the job names those that it made.
func (d *Driver) prepare(order cluster.Start, parcels map[cluster.Parcel]io.Reader) (j job, err error) {
	j = job{
		Format: jobFormat, Attempt: order.Attempt, Spec: order.Spec, Command: order.Request.Command, Outputs: order.Request.Outputs, Mounts: d.mounts,
		StopGrace: d.config.StopGrace, SqueezeDeadline: d.config.SqueezeDeadline, MaxOutputBytes: d.config.MaxOutputBytes,
	}
	if workdir := order.Request.Workdir; workdir != "" && !filepath.IsAbs(workdir) {
		return j, fmt.Errorf("the workdir %q is not an absolute path", workdir)
	}
	if d.accounts != nil {
		if j.Account, err = d.accounts.of(order.User); err != nil {
			return j, err
		}
	} else if d.config.SoleUser != "" && order.User != d.config.SoleUser {
		return j, fmt.Errorf("this host's monitor is not root, so it cannot keep users apart and runs only the tasks of %q", d.config.SoleUser)
	}
	if err := d.makeScratch(&j); err != nil {
		return j, err
	}
	if err := j.furnish(parcels); err != nil {
		return j, err
	}
	if err := os.Chmod(j.Scratch, 0o711); err != nil {
		return j, err
	}
	j.Workdir = cmp.Or(order.Request.Workdir, j.home())
	j.Env = d.environment(&j, order.Request.Env)
	j.Group = d.group.Child(order.Attempt.String())
	if err := j.Group.Create(); err != nil {
		return j, err
	}
	return j, j.Group.Limit(order.Spec.MemoryBytes, order.Spec.CPU)
}

// makeScratch keeps Scratch itself the monitor's, so that a task cannot swap its home for a link.
func (d *Driver) makeScratch(j *job) (err error) {
	if j.scratchIsShared() {
		j.Scratch, err = os.MkdirTemp(sharedScratch, j.Attempt.String()+"-")
	} else {
		j.Scratch = d.scratchDir(j.Attempt)
		err = os.Mkdir(j.Scratch, 0o700)
	}
	if err != nil {
		return err
	}
	for _, dir := range []string{j.home(), j.temp(), j.checkpoints()} {
		if err := os.Mkdir(dir, 0o700); err != nil {
			return err
		}
	}
	return nil
}

// environment holds nothing of the monitor's own, which may hold its secrets.
func (d *Driver) environment(j *job, requested map[string]string) (env []string) {
	variables := map[string]string{"PATH": d.config.Path, "HOME": j.home(), "TMPDIR": j.temp(), "LANG": "C.UTF-8"}
	if j.Account != nil {
		variables["USER"] = j.Account.Name
	} else if self, err := user.Current(); err == nil {
		variables["USER"] = self.Username
	}
	variables["LOGNAME"] = variables["USER"]
	maps.Copy(variables, requested)
	variables[attemptVariable], variables["SNUG_CHECKPOINT_DIR"] = j.Attempt.String(), j.checkpoints()
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		env = append(env, name+"="+variables[name])
	}
	return env
}

// spawn starts the job's supervisor in a session of its own, out of reach of the terminal's signals.
func (d *Driver) spawn(dir string, j job) (*task, error) {
	// The job need not be durable: a host that loses power loses the task too.
	data, err := json.Marshal(j)
	err = errors.Join(err,
		os.WriteFile(filepath.Join(dir, jobFile), data, 0o600),
		unix.Mkfifo(filepath.Join(dir, eventsPipe), 0o600),
		unix.Mkfifo(filepath.Join(dir, stopPipe), 0o600))
	if err != nil {
		return nil, err
	}
	var inherit [3]*os.File
	for i, name := range []string{outputFile, eventsPipe, stopPipe} {
		if inherit[i], err = os.OpenFile(filepath.Join(dir, name), os.O_RDWR|os.O_CREATE, 0o600); err != nil {
			return nil, err
		}
		defer inherit[i].Close()
	}
	events, err := openEvents(dir)
	if err != nil {
		return nil, err
	}
	supervisor := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{supervisorName, dir}, Dir: "/",
		Env:    []string{"GOMAXPROCS=1"},
		Stdout: inherit[0], Stderr: inherit[0], ExtraFiles: inherit[1:],
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := supervisor.Start(); err != nil {
		return nil, errors.Join(fmt.Errorf("start the supervisor: %w", err), events.Close())
	}
	// Without this file a restarted monitor only lacks the samples of a task that has no cgroup.
	_ = os.WriteFile(filepath.Join(dir, pidFile), []byte(strconv.Itoa(supervisor.Process.Pid)), 0o600)
	started := newTask(dir, j, supervisor.Process.Pid, events)
	d.add(started)
	go started.follow(d.notify, func() { _ = supervisor.Wait() }) // its end file says more than its status
	return started, nil
}
