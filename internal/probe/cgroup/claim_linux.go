package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/snugvm/snug/internal/probe"
)

// daemonGroup is where this process moves on version 2 when it has to divide its own group.
const daemonGroup = "snug-daemon"

// Claim makes the named group, in which this process may then make groups with
// memory limits. The group stays under every limit that this process is under.
func Claim(name string) (Group, error) {
	own, err := ownGroup()
	if err != nil {
		return Group{}, err
	}
	if !canStartInUnified() {
		own.Unified = ""
	}
	switch {
	case own.Memory != "":
		return claimVersion1(own.Child(name))
	case own.Unified != "":
		return claimVersion2(own.Unified, name)
	}
	return Group{}, errors.New("no usable memory controller is mounted (cgroup v2 needs Linux 5.7)")
}

func claimVersion1(group Group) (Group, error) {
	if err := mkdir(group.Memory); err != nil {
		return Group{}, err
	}
	for _, dir := range group.fields() {
		if *dir != "" && mkdir(*dir) != nil {
			*dir = ""
		}
	}
	return group, nil
}

// claimVersion2 works around the rule that a group other than the root holds either processes or limited groups.
func claimVersion2(own, name string) (Group, error) {
	parent := own
	if isRoot := probe.ReadText(own+"/cgroup.type") == nil; !isRoot {
		if parent = filepath.Dir(own); !mayUseSibling(own) {
			parent = own
			if err := vacate(own); err != nil {
				return Group{}, err
			}
		}
	}
	if err := handDown(parent); err != nil {
		return Group{}, err
	}
	group := Group{Unified: parent}.Child(name)
	if err := group.Create(); err != nil {
		return Group{}, err
	}
	if err := handDown(group.Unified); err != nil {
		return Group{}, errors.Join(err, group.Remove())
	}
	return group, nil
}

// mayUseSibling reports whether a group beside own can be made, and would escape no limit.
func mayUseSibling(own string) bool {
	_, memoryLimited := probe.ReadText(own + "/memory.max").Number()
	_, cpuLimited := probe.ReadText(own + "/cpu.max").Number()
	return !memoryLimited && !cpuLimited && unix.Access(filepath.Dir(own)+"/cgroup.procs", unix.W_OK) == nil
}

func vacate(own string) error {
	if !slices.Equal(probe.ReadText(own+"/cgroup.procs").PIDs(), []int{os.Getpid()}) {
		return fmt.Errorf("the cgroup %s is not snug's alone", own)
	}
	daemon := filepath.Join(own, daemonGroup)
	if err := mkdir(daemon); err != nil {
		return err
	}
	return write(daemon, "cgroup.procs", strconv.Itoa(os.Getpid()))
}

// handDown gives a group's children the memory controller, and the others if it has them.
func handDown(dir string) error {
	err := write(dir, "cgroup.subtree_control", "+memory")
	if err == nil {
		_ = write(dir, "cgroup.subtree_control", "+cpu")
		_ = write(dir, "cgroup.subtree_control", "+io")
	}
	return err
}

// canStartInUnified asks clone3 for a group that cannot exist, which only a kernel that takes one calls a bad file.
func canStartInUnified() bool {
	const closedDescriptor = 1<<31 - 1
	arguments := [11]uint64{0: unix.CLONE_INTO_CGROUP, 10: closedDescriptor}
	_, _, failure := unix.RawSyscall(unix.SYS_CLONE3, uintptr(unsafe.Pointer(&arguments)), unsafe.Sizeof(arguments), 0)
	return failure == unix.EBADF
}

// ownGroup returns the group that this process is in.
func ownGroup() (Group, error) {
	self, err := procfs.Self()
	if err != nil {
		return Group{}, err
	}
	memberships, err := self.Cgroups()
	if err != nil {
		return Group{}, err
	}
	mounts, err := self.MountInfo()
	return locate(memberships, mounts), err
}

func locate(memberships []procfs.Cgroup, mounts []*procfs.MountInfo) (group Group) {
	version1 := map[string]*string{"memory": &group.Memory, "cpu": &group.CPU, "cpuacct": &group.Account, "blkio": &group.IO}
	for _, membership := range memberships {
		for _, mount := range mounts {
			below, err := filepath.Rel(mount.Root, membership.Path)
			if err != nil || !filepath.IsLocal(below) || strings.HasPrefix(membership.Path, "/..") {
				continue
			}
			dir := filepath.Join(mount.MountPoint, below)
			if mount.FSType == "cgroup2" && membership.HierarchyID == 0 {
				group.Unified = dir
			}
			for _, controller := range membership.Controllers {
				_, mounted := mount.SuperOptions[controller]
				if field, used := version1[controller]; used && mounted && mount.FSType == "cgroup" {
					*field = dir
				}
			}
		}
	}
	return group
}

// OwnLimits returns the least memory and cores that this process's groups allow it; 0 is no limit.
func OwnLimits() (memoryBytes, cores float64) {
	own, _ := ownGroup()
	least := func(limit *float64, other float64) {
		if other > 0 && other < 1<<60 && (*limit == 0 || other < *limit) {
			*limit = other
		}
	}
	for _, dir := range own.dirs() {
		for ; unix.Access(dir+"/cgroup.procs", unix.F_OK) == nil; dir = filepath.Dir(dir) {
			for _, name := range []string{"/memory.max", "/memory.limit_in_bytes"} {
				limit, _ := probe.ReadText(dir + name).Number()
				least(&memoryBytes, limit)
			}
			var quota, period float64
			times := slices.Concat(probe.ReadText(dir+"/cpu.max"), probe.ReadText(dir+"/cpu.cfs_quota_us"), probe.ReadText(dir+"/cpu.cfs_period_us"))
			if _, err := fmt.Fscan(strings.NewReader(string(times)), &quota, &period); err == nil {
				least(&cores, quota/period)
			}
		}
	}
	return memoryBytes, cores
}
