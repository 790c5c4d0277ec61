package cgroup

import (
	"bytes"

	"golang.org/x/sys/unix"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/probe"
)

// Counters reads a group's counters. It is not safe for concurrent use.
type Counters struct {
	group Group
	files probe.Files
}

// Counters opens the group's counters.
func (g Group) Counters() *Counters { return &Counters{group: g} }

// Close lets go of the counters.
func (c *Counters) Close() { c.files.Close() }

func (c *Counters) read(dir, name string) probe.Text {
	if dir == "" {
		return nil
	}
	return c.files.Read(dir + "/" + name)
}

// memoryFile reads the memory controller's file, by its name on either version.
func (c *Counters) memoryFile(version1, version2 string) probe.Text {
	if c.group.Memory != "" {
		return c.read(c.group.Memory, version1)
	}
	return c.read(c.group.Unified, version2)
}

// Memory returns what the group holds now.
func (c *Counters) Memory() (memory probe.Memory, known bool) {
	anonymous, mapped := "anon ", "file_mapped "
	if c.group.Memory != "" {
		anonymous, mapped = "rss ", "mapped_file "
	}
	stat := c.memoryFile("memory.stat", "memory.stat")
	memory.Need, known = stat.Field(anonymous)
	memory.Mapped, _ = stat.Field(mapped)
	// The kernel counts shared memory as page cache, and as mapped if it is.
	shared, _ := stat.Field("shmem ")
	memory.Need += shared
	memory.Mapped = max(memory.Mapped-shared, 0)
	memory.Footprint, _ = c.memoryFile("memory.usage_in_bytes", "memory.current").Number()
	return memory, known
}

// PeakFootprint returns the most that the group has held, with page cache.
func (c *Counters) PeakFootprint() (float64, bool) {
	return c.memoryFile("memory.max_usage_in_bytes", "memory.peak").Number()
}

// OutOfMemory reports whether the kernel has killed one of the group's processes for memory.
func (c *Counters) OutOfMemory() bool {
	return c.memoryFile("memory.oom_control", "memory.events").Sum("oom_kill ") > 0
}

// Held reports whether the group waits at its memory limit with nothing left
// to drop. Page cache reaches the limit too, but the kernel drops that.
func (c *Counters) Held(memory probe.Memory) bool {
	if !c.group.CanHold() {
		return false
	}
	limit, limited := c.read(c.group.Unified, "memory.high").Number()
	if !limited || memory.Footprint < 0.97*limit {
		return false
	}
	kernel := c.read(c.group.Unified, "memory.stat").Sum("kernel_stack ", "pagetables ", "slab_unreclaimable ", "sock ", "unevictable ")
	return memory.Need+kernel >= 0.97*limit && c.read(c.group.Unified, "memory.events").Sum("high ") > 0
}

// CPUSeconds returns the CPU time that the group has used.
func (c *Counters) CPUSeconds() (float64, bool) {
	if nanoseconds, known := c.read(c.group.Account, "cpuacct.usage").Number(); known {
		return nanoseconds / 1e9, true
	}
	microseconds, known := c.read(c.group.Unified, "cpu.stat").Field("usage_usec ")
	return microseconds / 1e6, known
}

// CPUWaitSeconds returns how long the group has been ready to run with none of it running. Linux counts that since 5.13.
func (c *Counters) CPUWaitSeconds() cluster.Maybe {
	_, full, _ := bytes.Cut(c.read(c.group.Unified, "cpu.pressure"), []byte("full"))
	if microseconds, known := probe.Text(full).Field("total="); known {
		return cluster.Known(microseconds / 1e6)
	}
	return cluster.Maybe{}
}

// Totals returns the group's lifetime counts.
func (c *Counters) Totals() (totals cluster.Values) {
	if seconds, known := c.CPUSeconds(); known {
		totals.Set(cluster.MetricCPU, seconds)
	}
	probe.SetPressure(&totals, cluster.MetricCPUPressure, c.read(c.group.Unified, "cpu.pressure"))
	probe.SetPressure(&totals, cluster.MetricMemoryPressure, c.read(c.group.Unified, "memory.pressure"))
	probe.SetPressure(&totals, cluster.MetricIOPressure, c.read(c.group.Unified, "io.pressure"))
	if c.group.IO != "" {
		// Version 1 lists no device where it is not counting.
		sizes := c.read(c.group.IO, "blkio.throttle.io_service_bytes")
		if _, counting := sizes.Field("Read "); counting {
			totals.Set(cluster.MetricDiskRead, sizes.Sum("Read "))
			totals.Set(cluster.MetricDiskWrite, sizes.Sum("Write "))
			totals.Set(cluster.MetricDiskOperations, c.read(c.group.IO, "blkio.throttle.io_serviced").Sum("Read ", "Write "))
		}
	} else if stat := c.read(c.group.Unified, "io.stat"); stat != nil {
		totals.Set(cluster.MetricDiskRead, stat.Sum("rbytes="))
		totals.Set(cluster.MetricDiskWrite, stat.Sum("wbytes="))
		totals.Set(cluster.MetricDiskOperations, stat.Sum("rios=", "wios="))
	}
	return totals
}

// WatchMemory calls notice each time a group that can hold meets its limit.
// It blocks until the group is removed.
func (g Group) WatchMemory(notice func()) {
	descriptor, err := unix.Open(g.Unified+"/memory.events", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(descriptor)
	for buffer := make([]byte, 256); ; notice() {
		// Reading arms the next notification.
		if _, err := unix.Pread(descriptor, buffer, 0); err != nil {
			return
		}
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(descriptor), Events: unix.POLLPRI}}, -1) // an early return costs one needless look
	}
}
