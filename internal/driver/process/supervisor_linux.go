package process

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
)

const supervisorName = "snug-supervisor"

// The pipes that a supervisor inherits. It writes an event when the task has started, and when it is squeezed.
const (
	eventsDescriptor = 3
	stopDescriptor   = 4
)

// Supervise never returns if the driver started this process as a supervisor, and otherwise does nothing.
func Supervise() {
	if len(os.Args) != 2 || os.Args[0] != supervisorName {
		return
	}
	dir := os.Args[1]
	if err := writeJSON(filepath.Join(dir, endFile), supervise(dir)); err != nil {
		fmt.Fprintln(os.Stderr, "snug: cannot record how the task ended:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

// supervisor watches one task from outside its cgroup, where running out of memory cannot reach it.
type supervisor struct {
	job
	task       launched
	gauge      gauge
	peaks      peaks
	squeezedAt time.Time
	// outcome is the supervisor's own reason for ending the task, once asked is set.
	outcome cluster.Outcome
	asked   bool
}

func supervise(dir string) ending {
	// The name in a process list would otherwise be "exe".
	_ = os.WriteFile("/proc/self/comm", []byte(supervisorName), 0)
	job, err := readJSON[job](filepath.Join(dir, jobFile))
	if err != nil {
		return failedStart(err)
	}
	s := &supervisor{job: job, gauge: newGauge(os.Getpid(), job.Group)}
	for _, descriptor := range []int{eventsDescriptor, stopDescriptor} {
		unix.CloseOnExec(descriptor)
		_ = unix.SetNonblock(descriptor, true) // cannot fail for an open pipe
	}
	// Orphans come to the supervisor, so no process can leave the tree or go uncounted.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return failedStart(err)
	}
	reader, writer, err := os.Pipe()
	if err == nil && s.Account != nil {
		err = writer.Chown(int(s.Account.UID), int(s.Account.GID)) // so that it may open /dev/stdout
	}
	if err != nil {
		return failedStart(err)
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGTERM, unix.SIGINT, unix.SIGHUP)
	if s.task, err = s.launch(dir, writer); err != nil {
		return failedStart(err)
	}
	s.peaks.cpuAt = s.task.at
	_ = writer.Close()
	tell()

	kept := make(chan struct{})
	go func() {
		keepOutput(os.Stdout, reader, s.MaxOutputBytes)
		close(kept)
	}()
	end := s.run(signals)
	// Only a process outside the tree, to which the task passed the pipe, can still hold it open.
	_ = reader.SetReadDeadline(time.Now().Add(10 * time.Second))
	<-kept
	return end
}

func failedStart(err error) ending { return ending(*driver.FailedStart(err)) }

// tell wakes the driver. One that is away looks when it returns, so a full pipe loses nothing.
func tell() { _, _ = unix.Write(eventsDescriptor, []byte{1}) }

// run waits for the task, ends whatever it leaves behind, and gives the account.
func (s *supervisor) run(signals <-chan os.Signal) ending {
	statuses, allGone := reap(s.task.pid)
	status := s.watch(statuses, signals)
	finished := time.Now()
	s.peaks.sample(s.gauge, finished)
	for gone := false; !gone; {
		s.signalAll(unix.SIGKILL)
		select {
		case <-allGone:
			gone = true
		case <-time.After(20 * time.Millisecond):
		}
	}
	end := s.judge(status)
	end.At, end.Used = finished, s.peaks.usage(s.gauge, s.task, finished.Sub(s.task.at))
	_ = s.Group.Remove() // the driver tries again
	return end
}

// reap waits for every child. It sends the status of the first, and closes allGone after the last.
func reap(first int) (statuses <-chan syscall.WaitStatus, allGone <-chan struct{}) {
	send, gone := make(chan syscall.WaitStatus, 1), make(chan struct{})
	go func() {
		defer close(gone)
		for {
			var status syscall.WaitStatus
			pid, err := syscall.Wait4(-1, &status, unix.WALL, nil)
			if pid == first {
				send <- status
				first = 0 // the number may be used again
			} else if errors.Is(err, unix.ECHILD) {
				return
			}
		}
	}()
	return send, gone
}

// watch samples the task until its first process ends.
func (s *supervisor) watch(statuses <-chan syscall.WaitStatus, signals <-chan os.Signal) syscall.WaitStatus {
	stop, atLimit := make(chan struct{}), make(chan struct{})
	go func() {
		if _, err := os.NewFile(stopDescriptor, stopPipe).Read(make([]byte, 1)); err == nil {
			stop <- struct{}{}
		}
	}()
	if s.Group.CanHold() {
		go s.Group.WatchMemory(func() { atLimit <- struct{}{} })
	}
	var graceOver <-chan time.Time
	terminate := func(outcome cluster.Outcome) {
		if !s.asked {
			s.asked, s.outcome, graceOver = true, outcome, time.After(s.StopGrace)
			s.sample()
			s.signalAll(unix.SIGTERM)
			s.signalAll(unix.SIGCONT)
		}
	}
	for next := time.NewTimer(time.Millisecond); ; {
		select {
		case status := <-statuses:
			return status
		case <-stop:
			terminate("")
		case <-signals:
			terminate(cluster.OutcomeLost)
		case <-graceOver:
			s.signalAll(unix.SIGKILL)
		case <-atLimit:
			s.sample()
		case <-next.C:
			// Often at first, and never for more than a hundredth of the time.
			before := cpuTime()
			s.sample()
			next.Reset(max(min(time.Since(s.task.at)/8, time.Second), 2*time.Millisecond, 100*(cpuTime()-before)))
		}
	}
}

func cpuTime() time.Duration {
	var used unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &used) // cannot fail for this clock
	return time.Duration(used.Nano())
}

func (s *supervisor) sample() {
	now := time.Now()
	memory := s.peaks.sample(s.gauge, now)
	switch {
	case s.gauge.outOfMemory():
		// What is left of a pipeline would go on to a wrong result.
		s.signalAll(unix.SIGKILL)
	case !s.gauge.held(memory):
		s.squeezedAt = time.Time{}
	case s.squeezedAt.IsZero():
		s.squeezedAt = now
		tell()
	case now.Sub(s.squeezedAt) > s.SqueezeDeadline:
		_ = s.Group.StopHolding() // tried again at the next sample
	}
}

func (s *supervisor) signalAll(signal syscall.Signal) {
	if signal == unix.SIGKILL {
		s.Group.Kill()
	}
	for _, pid := range s.gauge.tree.PIDs() {
		_ = unix.Kill(pid, signal) // it may have ended
	}
}

func (s *supervisor) judge(status syscall.WaitStatus) ending {
	end := ending{Outcome: cluster.OutcomeFailed, Status: status.ExitStatus(), Detail: fmt.Sprint("exit status ", status.ExitStatus())}
	if status.Signaled() {
		end.Status, end.Detail = 128+int(status.Signal()), "ended by "+unix.SignalName(status.Signal())
	}
	switch {
	case s.gauge.outOfMemory():
		end.Outcome, end.Detail = cluster.OutcomeOutOfMemory, "killed for lack of memory"
	case s.asked && s.outcome == cluster.OutcomeLost:
		end.Outcome, end.Detail = s.outcome, "its supervisor was told to end, as when the host shuts down"
	case s.asked:
		end.Outcome, end.Detail = "", ""
	case end.Status == 0:
		end.Outcome, end.Detail = cluster.OutcomeSucceeded, ""
	}
	return end
}
