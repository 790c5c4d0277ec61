package process

import (
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/probe"
	"github.com/snugvm/snug/internal/probe/cgroup"
)

// gauge reads a task's counters from its cgroup or, with none, from the processes below its supervisor.
type gauge struct {
	tree     *probe.Tree
	counters *cgroup.Counters // nil without a cgroup
}

func newGauge(supervisor int, group cgroup.Group) gauge {
	if group.IsZero() {
		return gauge{tree: probe.NewTree(supervisor)}
	}
	return gauge{probe.NewTree(supervisor), group.Counters()}
}

func (g gauge) read() (totals cluster.Values, memory probe.Memory, known bool) {
	if g.counters == nil {
		return g.tree.Read()
	}
	memory, known = g.counters.Memory()
	return g.counters.Totals(), memory, known
}

// cpuAndMemory is the part of read that a supervisor needs.
func (g gauge) cpuAndMemory() (cpuSeconds float64, memory probe.Memory) {
	if g.counters == nil {
		totals, memory, _ := g.tree.Read()
		cpuSeconds, _ = totals.Get(cluster.MetricCPU)
		return cpuSeconds, memory
	}
	cpuSeconds, _ = g.counters.CPUSeconds()
	memory, _ = g.counters.Memory()
	return cpuSeconds, memory
}

func (g gauge) held(memory probe.Memory) bool { return g.counters != nil && g.counters.Held(memory) }
func (g gauge) outOfMemory() bool             { return g.counters != nil && g.counters.OutOfMemory() }

func (g gauge) close() {
	g.tree.Close()
	if g.counters != nil {
		g.counters.Close()
	}
}

// peaks holds the most that a task has been seen to use.
type peaks struct {
	need, mapped float64
	// cache is its footprint less its need: page cache, and the kernel's own.
	cache float64

	cores      float64
	cpuSeconds float64
	cpuAt      time.Time
}

// cpuWindow is the shortest time over which peak CPU is taken.
const cpuWindow = time.Second

func (p *peaks) sample(g gauge, now time.Time) probe.Memory {
	seconds, memory := g.cpuAndMemory()
	p.need = max(p.need, memory.Need)
	p.mapped = max(p.mapped, memory.Mapped)
	p.cache = max(p.cache, memory.Footprint-memory.Need)
	if window := now.Sub(p.cpuAt); window >= cpuWindow {
		p.cores = max(p.cores, (seconds-p.cpuSeconds)/window.Seconds())
		p.cpuSeconds, p.cpuAt = max(seconds, p.cpuSeconds), now
	}
	return memory
}

// kernelPeaks are the high-water marks that the kernel keeps, which miss nothing but count too much.
type kernelPeaks struct {
	// process is the largest resident size of any one process, with the files that it mapped.
	process float64
	// inherited is the least that process can be, whatever the task did.
	inherited float64
	// group is the cgroup's peak, with page cache; 0 is unknown.
	group float64
	// diskBytes bounds how much page cache the task filled.
	diskBytes float64
}

// memory is the task's peak need: the largest sample, unless the kernel's marks show more between samples.
func (p *peaks) memory(kernel kernelPeaks) float64 {
	// The mark counts the program's own code, which is small and which it cannot do without.
	const codeBytes = 8 << 20
	process := kernel.process
	if p.mapped > codeBytes {
		process -= p.mapped
	}
	if kernel.group == 0 {
		if kernel.process <= kernel.inherited && p.need > 0 {
			return p.need
		}
		return max(p.need, process)
	}
	return max(p.need, min(process, kernel.group), kernel.group-p.cache-kernel.diskBytes)
}

// usage sums up a task all of whose processes have been reaped.
func (p *peaks) usage(g gauge, task launched, runtime time.Duration) cluster.Usage {
	const blockBytes = 512
	var reaped unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_CHILDREN, &reaped) // cannot fail with these arguments
	read, written := blockBytes*float64(reaped.Inblock), blockBytes*float64(reaped.Oublock)
	cpuSeconds := time.Duration(reaped.Utime.Nano() + reaped.Stime.Nano()).Seconds()
	kernel := kernelPeaks{process: 1024 * float64(reaped.Maxrss), inherited: task.inheritedBytes, diskBytes: read + written}
	used := cluster.Usage{RuntimeSeconds: cluster.Known(runtime.Seconds()), CacheReferences: task.cache.Count()}
	if _, err := os.Stat("/proc/self/io"); err == nil { // else the kernel does not count them
		used.DiskReadBytes, used.DiskWriteBytes = cluster.Known(read), cluster.Known(written)
	}
	if g.counters != nil {
		kernel.group, _ = g.counters.PeakFootprint()
		used.CPUWaitSeconds = g.counters.CPUWaitSeconds()
		totals := g.counters.Totals()
		// The group also counts children that nobody waited for.
		if seconds, known := totals.Get(cluster.MetricCPU); known {
			cpuSeconds = seconds
		}
		if operations, known := totals.Get(cluster.MetricDiskOperations); known {
			used.DiskOperations = cluster.Known(operations)
		}
	}
	used.CPUSeconds = cluster.Known(cpuSeconds)
	used.PeakCPU = cluster.Known(max(p.cores, cpuSeconds/runtime.Seconds()))
	used.PeakMemoryBytes = cluster.Known(p.memory(kernel))
	return used
}
