package process

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/snugvm/snug/internal/probe"
)

// launched is a task that has just started.
type launched struct {
	pid   int
	at    time.Time
	cache *probe.Events
	// inheritedBytes is the supervisor's own size, which the kernel counts as the task's first peak.
	inheritedBytes float64
}

// launch starts the job's command, with output as its standard output and error.
func (j *job) launch(dir string, output *os.File) (task launched, err error) {
	program, err := j.findProgram()
	if err != nil {
		return task, err
	}
	attributes := &syscall.SysProcAttr{Setpgid: true}
	err = onSpareThread(func() error {
		task.cache = probe.ChildCacheReferences()
		if err := j.confine(dir, attributes); err != nil {
			return err
		}
		shrink()
		return j.Group.Start(attributes, func() (err error) {
			task.at = time.Now()
			task.pid, err = syscall.ForkExec(program, j.Command, &syscall.ProcAttr{
				Dir: j.Workdir, Env: j.Env, Sys: attributes,
				Files: []uintptr{os.Stdin.Fd(), output.Fd(), output.Fd()},
			})
			task.inheritedBytes = 1024 * probe.ReadText("/proc/self/status").Sum("VmHWM:")
			return j.explain(program, err)
		})
	})
	return task, err
}

// findProgram looks for the command as a shell in the task's place would.
func (j *job) findProgram() (string, error) {
	if err := os.Chdir(j.Workdir); err != nil {
		return "", fmt.Errorf("cannot enter the workdir %s: %v", j.Workdir, errors.Unwrap(err)) //nolint:errorlint // it must not pass for a missing program
	}
	defer func() { _ = os.Chdir("/") }()
	path := ""
	for _, variable := range j.Env {
		if value, found := strings.CutPrefix(variable, "PATH="); found {
			path = value
		}
	}
	if err := os.Setenv("PATH", path); err != nil {
		return "", err
	}
	program, err := exec.LookPath(j.Command[0])
	switch {
	case err == nil || errors.Is(err, exec.ErrDot):
		return program, nil
	case errors.Is(err, exec.ErrNotFound):
		return "", missingProgram(fmt.Sprintf("there is no program %q in the task's PATH (%s)", j.Command[0], path))
	case errors.Is(err, fs.ErrNotExist):
		return "", missingProgram(fmt.Sprintf("there is no program %q", j.Command[0]))
	}
	return "", fmt.Errorf("cannot run %s: %w", j.Command[0], errors.Unwrap(err))
}

// missingProgram is an [exec.ErrNotFound] in better words.
type missingProgram string

func (m missingProgram) Error() string { return string(m) }
func (m missingProgram) Unwrap() error { return exec.ErrNotFound }

func (j *job) explain(program string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, unix.ENOEXEC):
		return fmt.Errorf("cannot run %s: it is no program for this host, nor a script with a #! line", program)
	case j.Account != nil && (errors.Is(err, unix.EACCES) || errors.Is(err, unix.ENOENT)):
		return fmt.Errorf("cannot run %s in %s as the unprivileged user %s (uid %d), who must be able to reach both: %w",
			program, j.Workdir, j.Account.Name, j.Account.UID, err)
	}
	return fmt.Errorf("cannot run %s: %w", program, err)
}

// shrink lets go of the pages of this program's file and forgets its peak, as a child
// inherits that peak. The pages stay in the page cache, and come back when used.
func shrink() {
	for _, mapping := range strings.SplitAfter(string(probe.ReadText("/proc/self/smaps")), "VmFlags:") {
		// Only a mapping with no private copy of any page can be read again from its file.
		copied, listed := probe.Text(mapping).Field("Anonymous:")
		header, _, _ := strings.Cut(mapping, "\nSize:")
		var start, end uintptr
		var access string
		_, err := fmt.Sscanf(header[strings.LastIndexByte(header, '\n')+1:], "%x-%x %s", &start, &end, &access)
		if err == nil && listed && copied == 0 && !strings.Contains(access, "w") && strings.Contains(header, "/") {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, start, end-start, unix.MADV_DONTNEED)
		}
	}
	_ = os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)
}
