package process

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// onSpareThread runs change on a thread other than the main one. It returns once
// that thread has ended, taking its changes with it and leaving its children to the main one.
func onSpareThread(change func() error) error {
	var thread int
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		if id := unix.Gettid(); id != os.Getpid() {
			thread = id
			result <- change()
			return
		}
		defer runtime.UnlockOSThread()
		result <- onSpareThread(change)
	}()
	err := <-result
	for thread != 0 && unix.Tgkill(os.Getpid(), thread, 0) == nil {
		time.Sleep(100 * time.Microsecond)
	}
	return err
}

// ownMounts gives the thread a mount namespace that sees the host's later mounts, and shows it none.
func ownMounts() error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return err
	}
	return unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, "")
}

// confine prepares the calling thread to start the job under its account.
func (j *job) confine(dir string, attributes *syscall.SysProcAttr) error {
	if j.Account == nil {
		return nil
	}
	attributes.Credential = &syscall.Credential{Uid: j.Account.UID, Gid: j.Account.GID, Groups: j.Account.Groups}
	if j.Mounts {
		if err := j.mount(dir); err != nil {
			return fmt.Errorf("set up the task's mounts: %w", err)
		}
	}
	// What it writes to a shared place such as /tmp is then no other user's to read.
	unix.Umask(0o077)
	return unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
}

func (j *job) mount(dir string) error {
	if err := ownMounts(); err != nil {
		return err
	}
	if j.Account.Unlisted {
		if err := j.listAccount(filepath.Join(dir, passwdFile)); err != nil {
			return err
		}
	}
	return j.openScratch()
}

// listAccount adds the account to the task's own view of /etc/passwd, without which ssh, initdb and others refuse to run.
func (j *job) listAccount(path string) error {
	passwd, err := os.ReadFile("/etc/passwd")
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	passwd = fmt.Appendf(passwd, "%s:x:%d:%d::%s:/bin/sh\n", j.Account.Name, j.Account.UID, j.Account.GID, j.home())
	unix.Umask(0)
	if err := os.WriteFile(path, passwd, 0o644); err != nil {
		return err
	}
	return unix.Mount(path, "/etc/passwd", "", unix.MS_BIND, "")
}

// openScratch covers the private directory on the way to Scratch, which the task could not
// enter anyway, with one that holds Scratch alone. Task and operator then use the same path.
func (j *job) openScratch() error {
	closed := j.Account.firstClosed(j.Scratch)
	if closed == "" {
		return nil
	}
	scratch, err := os.Open(j.Scratch)
	if err != nil {
		return err
	}
	defer scratch.Close()
	if err := unix.Mount("snug", closed, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=711,size=64k"); err != nil {
		return err
	}
	unix.Umask(0)
	if err := os.MkdirAll(j.Scratch, 0o711); err != nil {
		return err
	}
	return unix.Mount(fmt.Sprint("/proc/self/fd/", scratch.Fd()), j.Scratch, "", unix.MS_BIND, "")
}
