package cgroup

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"github.com/snugvm/snug/internal/probe"
)

// Group is one control group: its directory in each hierarchy that is in use.
// The zero value is no group, and limits and measures nothing.
type Group struct {
	// Unified is the directory on version 2. The rest are on version 1.
	Unified string `json:"unified,omitempty"`
	Memory  string `json:"memory,omitempty"`
	CPU     string `json:"cpu,omitempty"`
	Account string `json:"cpuacct,omitempty"`
	IO      string `json:"blkio,omitempty"`
}

// IsZero reports whether g is no group.
func (g Group) IsZero() bool { return g == Group{} }

// CanHold reports whether a workload at its memory limit waits there, rather than being killed.
func (g Group) CanHold() bool { return g.Memory == "" && g.Unified != "" }

func (g *Group) fields() []*string {
	return []*string{&g.Unified, &g.Memory, &g.CPU, &g.Account, &g.IO}
}

// dirs lists each directory once: controllers may share a hierarchy.
func (g Group) dirs() (dirs []string) {
	for _, dir := range g.fields() {
		if *dir != "" && !slices.Contains(dirs, *dir) {
			dirs = append(dirs, *dir)
		}
	}
	return dirs
}

// Child names a group below g.
func (g Group) Child(name string) Group {
	for _, dir := range g.fields() {
		if *dir != "" {
			*dir = filepath.Join(*dir, name)
		}
	}
	return g
}

// Create makes the group, unless it exists.
func (g Group) Create() error {
	for _, dir := range g.dirs() {
		if err := mkdir(dir); err != nil {
			return err
		}
	}
	return nil
}

// Remove deletes the group, which fails while it has processes or groups in it.
func (g Group) Remove() error {
	var errs []error
	for _, dir := range g.dirs() {
		if err := os.Remove(dir); !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// Limit sets the group's memory limit, and its CPU weight in proportion to
// cores. A weight only counts when the host is busy, so a low guess at the CPU
// cannot slow a workload and thereby confirm itself.
func (g Group) Limit(memoryBytes, cores float64) error {
	// Not every kernel or delegation has the CPU controller, and a workload runs well without.
	if g.CPU != "" {
		_ = write(g.CPU, "cpu.shares", number(min(max(1024*cores, 64), 262144)))
	} else if g.Unified != "" {
		_ = write(g.Unified, "cpu.weight", number(min(max(100*cores, 6), 10000)))
	}
	switch {
	case memoryBytes <= 0 || g.IsZero():
		return nil
	case g.CanHold():
		_ = write(g.Unified, "memory.swap.max", "0") // missing without swap
		// The kernel throttles at the limit. The ceiling only bounds what slips past that.
		return errors.Join(
			write(g.Unified, "memory.oom.group", "1"),
			write(g.Unified, "memory.max", number(1.25*memoryBytes+32<<20)),
			write(g.Unified, "memory.high", number(memoryBytes)),
		)
	}
	// The limit with swap, if there is one, may never be under the one without.
	_ = write(g.Memory, "memory.memsw.limit_in_bytes", "-1")
	err := write(g.Memory, "memory.limit_in_bytes", number(memoryBytes))
	_ = write(g.Memory, "memory.memsw.limit_in_bytes", number(memoryBytes))
	return err
}

// StopHolding makes the limit a hard one: the kernel kills the workload unless it fits.
func (g Group) StopHolding() error {
	limit := probe.ReadText(g.Unified + "/memory.high")
	if _, holding := limit.Number(); !holding {
		return nil
	}
	return errors.Join(write(g.Unified, "memory.max", string(limit)), write(g.Unified, "memory.high", "max"))
}

// Kill sends SIGKILL to every process in the group.
func (g Group) Kill() {
	if g.IsZero() || g.Unified != "" && write(g.Unified, "cgroup.kill", "1") == nil {
		return
	}
	for _, pid := range probe.ReadText(cmp.Or(g.Memory, g.Unified) + "/cgroup.procs").PIDs() {
		_ = syscall.Kill(pid, syscall.SIGKILL) // it may have ended
	}
}

// Start calls fork, which starts a process with the attributes, so that the
// process is in the group from its first instruction.
//
// The calling goroutine must be locked to a thread other than the main one, which
// must end before the group is killed: version 1 only hands on a group that the thread is in.
func (g Group) Start(attributes *syscall.SysProcAttr, fork func() error) error {
	for _, dir := range g.dirs() {
		if dir != g.Unified {
			if err := write(dir, "tasks", "0"); err != nil {
				return err
			}
		}
	}
	if g.Unified != "" {
		dir, err := os.Open(g.Unified)
		if err != nil {
			return err
		}
		defer dir.Close()
		attributes.UseCgroupFD, attributes.CgroupFD = true, int(dir.Fd())
	}
	return fork()
}

func number(value float64) string { return strconv.FormatFloat(value, 'f', 0, 64) }

func mkdir(dir string) error {
	if err := os.Mkdir(dir, 0o755); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func write(dir, name, value string) error {
	file, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(value)
	return errors.Join(err, file.Close())
}
