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

func procFile(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

var kernelListsChildren = sync.OnceValue(func() bool { return ReadText("/proc/thread-self/children") != nil })

// Tree reads the counters of the processes below a root, which must reap their
// orphans and start no child from a thread that lives on. It is not safe for concurrent use.
type Tree struct {
	root int
	// kept holds the open files of the first few processes, which is most trees' all.
	kept map[int]*Files
}

const keptProcesses = 8

// member is one process of a tree.
type member struct {
	pid, parent int
	// ownTicks is its CPU time, and reapedTicks that of its children that have ended.
	ownTicks, reapedTicks float64
	threads               int
}

// NewTree returns the tree below root.
func NewTree(root int) *Tree { return &Tree{root, make(map[int]*Files)} }

// Close lets go of the counters.
func (t *Tree) Close() {
	for pid := range t.kept {
		t.forget(pid)
	}
}

func (t *Tree) forget(pid int) {
	if files := t.kept[pid]; files != nil {
		files.Close()
		delete(t.kept, pid)
	}
}

func (t *Tree) read(pid int, name string) Text {
	if t.kept[pid] == nil && len(t.kept) < keptProcesses {
		t.kept[pid] = new(Files)
	}
	if files := t.kept[pid]; files != nil {
		return files.Read(procFile(pid, name))
	}
	return ReadText(procFile(pid, name))
}

// walk lists the root and the processes below it, parents first.
func (t *Tree) walk(children func(member) []int) (members []member) {
	// A process that changes parent during the walk may be listed under both.
	seen := make(map[int]bool)
	visit := func(pid, parent int) {
		if found, alive := parseStat(t.read(pid, "stat")); alive && !seen[pid] {
			found.pid, found.parent, seen[pid] = pid, parent, true
			members = append(members, found)
		}
	}
	visit(t.root, 0)
	for i := 0; i < len(members); i++ {
		for _, child := range children(members[i]) {
			visit(child, members[i].pid)
		}
	}
	for pid := range t.kept {
		if !seen[pid] {
			t.forget(pid)
		}
	}
	return members
}

func (t *Tree) members() []member {
	if kernelListsChildren() {
		return t.walk(t.listedChildren)
	}
	return t.walk(scanChildren())
}

// parseStat reads the fields after the process's name, which may itself hold anything.
func parseStat(stat Text) (found member, ok bool) {
	const userTime, systemTime, reapedUserTime, reapedSystemTime, threads = 11, 12, 13, 14, 17
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) <= threads {
		return found, false
	}
	field := func(i int) float64 {
		number, _ := Text(fields[i]).Number()
		return number
	}
	return member{
		ownTicks: field(userTime) + field(systemTime), reapedTicks: field(reapedUserTime) + field(reapedSystemTime),
		threads: int(field(threads)),
	}, true
}

func (t *Tree) listedChildren(parent member) (children []int) {
	if parent.threads == 1 || parent.pid == t.root {
		return t.read(parent.pid, "task/"+strconv.Itoa(parent.pid)+"/children").PIDs()
	}
	threads, _ := os.ReadDir(procFile(parent.pid, "task"))
	for _, thread := range threads {
		children = append(children, ReadText(procFile(parent.pid, "task/"+thread.Name()+"/children")).PIDs()...)
	}
	return children
}

func scanChildren() func(member) []int {
	children := make(map[int][]int)
	all, _ := procfs.AllProcs()
	for _, process := range all {
		if stat, err := process.Stat(); err == nil {
			children[stat.PPID] = append(children[stat.PPID], stat.PID)
		}
	}
	return func(parent member) []int { return children[parent.pid] }
}

// PIDs lists the processes below the root.
func (t *Tree) PIDs() (pids []int) {
	for _, process := range t.members() {
		if process.pid != t.root {
			pids = append(pids, process.pid)
		}
	}
	return pids
}

// Read returns the CPU time and disk bytes of the processes, with those that
// have ended, and what they hold, counting pages that they share once.
func (t *Tree) Read() (totals cluster.Values, memory Memory, alive bool) {
	members := t.members()
	if len(members) == 0 {
		return totals, memory, false
	}
	for _, process := range members[1:] {
		t.addMemory(&memory, process, len(members) > 2)
	}
	memory.Footprint = memory.Need + memory.Mapped
	return t.totals(members), memory, true
}

func (t *Tree) addMemory(memory *Memory, process member, amongOthers bool) {
	if amongOthers && process.borrowsMemory() {
		return
	}
	status := t.read(process.pid, "status")
	need := status.Sum("RssAnon:", "RssShmem:")
	memory.Mapped += 1024 * status.Sum("RssFile:")
	// Proportional sizes cost a walk of the page tables. The file is tied to the program that ran when it was opened.
	if amongOthers {
		shares := ReadText(procFile(process.pid, "smaps_rollup"))
		if _, listed := shares.Field("Pss_Anon:"); listed {
			need = shares.Sum("Pss_Anon:", "Pss_Shmem:")
		}
	}
	memory.Need += 1024 * need
}

// borrowsMemory reports whether the process runs in its parent's memory, as it does between vfork and exec.
func (m member) borrowsMemory() bool {
	const compareMemory = 1 // KCMP_VM
	order, _, failure := unix.Syscall6(unix.SYS_KCMP, uintptr(m.pid), uintptr(m.parent), compareMemory, 0, 0, 0)
	return failure == 0 && order == 0
}

func (t *Tree) totals(members []member) (totals cluster.Values) {
	const ticksPerSecond = 100 // USER_HZ, on every architecture that Go supports
	ticks := -members[0].ownTicks
	var read, written float64
	ioKnown := true
	for _, process := range members {
		ticks += process.ownTicks + process.reapedTicks
		counts := t.read(process.pid, "io")
		ioKnown = ioKnown && counts != nil
		read += counts.Sum("read_bytes:")
		written += counts.Sum("write_bytes:")
	}
	totals.Set(cluster.MetricCPU, ticks/ticksPerSecond)
	if ioKnown {
		totals.Set(cluster.MetricDiskRead, read)
		totals.Set(cluster.MetricDiskWrite, written)
	}
	return totals
}
