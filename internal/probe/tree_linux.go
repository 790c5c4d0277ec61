package probe

import (
	"bytes"
	"os"
	"strconv"
	"sync"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/snugvm/snug/internal/cluster"
)

// Process is one member of a tree of processes.
type Process struct{ PID, Parent int }

func procFile(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

var kernelListsChildren = sync.OnceValue(func() bool { return ReadText("/proc/thread-self/children") != nil })

// Descendants lists the processes below root, parents first.
func Descendants(root int) []Process {
	if kernelListsChildren() {
		return descend(root, listedChildren)
	}
	return descend(root, scanChildren())
}

func descend(root int, children func(pid int) []int) []Process {
	tree := []Process{{PID: root}}
	// A process that changes parent during the walk may be listed under both.
	seen := map[int]bool{root: true}
	for i := 0; i < len(tree); i++ {
		for _, child := range children(tree[i].PID) {
			if !seen[child] {
				seen[child] = true
				tree = append(tree, Process{child, tree[i].PID})
			}
		}
	}
	return tree[1:]
}

func listedChildren(pid int) (children []int) {
	threads, _ := os.ReadDir(procFile(pid, "task"))
	for _, thread := range threads {
		children = append(children, ReadText(procFile(pid, "task/"+thread.Name()+"/children")).PIDs()...)
	}
	return children
}

func scanChildren() func(pid int) []int {
	children := make(map[int][]int)
	all, _ := procfs.AllProcs()
	for _, process := range all {
		if stat, err := process.Stat(); err == nil {
			children[stat.PPID] = append(children[stat.PPID], stat.PID)
		}
	}
	return func(pid int) []int { return children[pid] }
}

// PIDs returns the process numbers that the text lists.
func (t Text) PIDs() (pids []int) {
	for word := range bytes.FieldsSeq(t) {
		// A process in another namespace is listed as 0, which kill takes for "my own group".
		if pid, err := strconv.Atoi(string(word)); err == nil && pid > 0 {
			pids = append(pids, pid)
		}
	}
	return pids
}

// Memory is what a workload holds, in bytes.
type Memory struct {
	// Need is what cannot be dropped and read again: anonymous and shared memory.
	Need float64
	// Mapped is the page cache that it has mapped, which counts as resident.
	Mapped float64
	// Footprint is everything, with page cache.
	Footprint float64
}

// SetLevels records the memory's metrics.
func (m Memory) SetLevels(levels *cluster.Values) {
	levels.Set(cluster.MetricMemory, m.Need)
	levels.Set(cluster.MetricFootprint, m.Footprint)
}

// TreeMemory returns what the processes hold, counting pages that they share once.
func TreeMemory(tree []Process) (memory Memory, known bool) {
	for _, process := range tree {
		if len(tree) > 1 && process.borrowsMemory() {
			continue
		}
		status := ReadText(procFile(process.PID, "status"))
		need := status.Sum("RssAnon:", "RssShmem:")
		// Proportional sizes cost a walk of the page tables, and only matter among several.
		if len(tree) > 1 {
			shares := ReadText(procFile(process.PID, "smaps_rollup"))
			if _, listed := shares.Field("Pss_Anon:"); listed {
				need = shares.Sum("Pss_Anon:", "Pss_Shmem:")
			}
		}
		mapped, alive := status.Field("RssFile:")
		known = known || alive
		memory.Need += need * 1024
		memory.Mapped += mapped * 1024
	}
	memory.Footprint = memory.Need + memory.Mapped
	return memory, known
}

// borrowsMemory reports whether the process runs in its parent's memory, as it does between vfork and exec.
func (p Process) borrowsMemory() bool {
	const compareMemory = 1 // KCMP_VM
	order, _, failure := unix.Syscall6(unix.SYS_KCMP, uintptr(p.PID), uintptr(p.Parent), compareMemory, 0, 0, 0)
	return failure == 0 && order == 0
}

// TreeTotals returns the CPU time and disk bytes of the processes below root,
// with those that have ended. Root must reap its descendants' orphans.
func TreeTotals(root int, tree []Process) (totals cluster.Values) {
	const ticksPerSecond = 100 // USER_HZ, on every architecture that Go supports
	var ticks, read, written float64
	ioKnown := true
	for _, member := range append([]Process{{PID: root}}, tree...) {
		process, err := procfs.NewProc(member.PID)
		if err != nil {
			continue // it has just ended, and its parent has its counts
		}
		if stat, err := process.Stat(); err == nil {
			ticks += float64(stat.CUTime + stat.CSTime)
			if member.PID != root {
				ticks += float64(stat.UTime + stat.STime)
			}
			totals.Set(cluster.MetricCPU, ticks/ticksPerSecond)
		}
		counts := ReadText(procFile(member.PID, "io"))
		ioKnown = ioKnown && counts != nil
		read += counts.Sum("read_bytes:")
		written += counts.Sum("write_bytes:")
	}
	if _, alive := totals.Get(cluster.MetricCPU); alive && ioKnown {
		totals.Set(cluster.MetricDiskRead, read)
		totals.Set(cluster.MetricDiskWrite, written)
	}
	return totals
}
