package probe

import (
	"context"
	"path/filepath"
	"slices"
	"time"

	"github.com/shirou/gopsutil/v4/common"
	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/disk"
	"github.com/shirou/gopsutil/v4/mem"
	"github.com/shirou/gopsutil/v4/net"

	"github.com/snugvm/snug/internal/cluster"
)

// Host reads the counters of the machine as a whole. It is not safe for concurrent use.
type Host struct {
	proc, sys    string
	files        Files
	energy       *energy
	cache        *Events
	accelerators *accelerators

	// disks and cards are listed again now and then, as they can be plugged in.
	disks, cards []string
	listedAt     time.Time
}

// OpenHost finds the counters of the machine whose proc and sys are under root, normally "/".
func OpenHost(root string) *Host {
	sys := filepath.Join(root, "sys")
	host := &Host{proc: filepath.Join(root, "proc"), sys: sys, energy: findEnergy(sys), accelerators: findAccelerators(sys)}
	if root == "/" {
		host.cache = hostCacheReferences()
	}
	return host
}

// Close lets go of the counters.
func (h *Host) Close() {
	h.files.Close()
	h.cache.Close()
}

func (h *Host) rooted(ctx context.Context) context.Context {
	return context.WithValue(ctx, common.EnvKey, common.EnvMap{common.HostProcEnvKey: h.proc, common.HostSysEnvKey: h.sys})
}

// Read returns what the host's counters show. Each fails alone.
func (h *Host) Read(ctx context.Context) (totals, levels cluster.Values) {
	ctx = h.rooted(ctx)
	if times, err := cpu.TimesWithContext(ctx, false); err == nil && len(times) == 1 {
		// Linux counts guests' time in User and Nice.
		totals.Set(cluster.MetricCPU, times[0].User+times[0].Nice+times[0].System+times[0].Irq+times[0].Softirq)
	}
	if memory, err := mem.VirtualMemoryWithContext(ctx); err == nil && memory.Total > 0 {
		levels.Set(cluster.MetricMemory, float64(memory.Total)-float64(memory.Available))
		levels.Set(cluster.MetricFootprint, float64(memory.Total)-float64(memory.Free))
	}
	if h.listHardware() {
		h.readDisks(ctx, &totals)
		h.readNetwork(ctx, &totals)
	}
	SetPressure(&totals, cluster.MetricCPUPressure, h.files.Read(h.proc+"/pressure/cpu"))
	SetPressure(&totals, cluster.MetricMemoryPressure, h.files.Read(h.proc+"/pressure/memory"))
	SetPressure(&totals, cluster.MetricIOPressure, h.files.Read(h.proc+"/pressure/io"))
	if references, known := h.cache.Count().Get(); known {
		totals.Set(cluster.MetricCacheReferences, references)
	}
	if joules, known := h.energy.joules(&h.files); known {
		totals.Set(cluster.MetricWatts, joules)
	}
	h.accelerators.read(ctx, &levels)
	return totals, levels
}

// listHardware reports whether the devices are still the same. A new one would add its whole past to one interval.
func (h *Host) listHardware() (same bool) {
	if time.Since(h.listedAt) < time.Minute {
		return true
	}
	disks, cards := h.hardware("block"), h.hardware("class/net")
	same = h.listedAt.IsZero() || slices.Equal(disks, h.disks) && slices.Equal(cards, h.cards)
	h.disks, h.cards, h.listedAt = disks, cards, time.Now()
	return same
}

// hardware names the members of a class in sys that are backed by a device.
// Partitions, bridges and the like would count the same bytes again.
func (h *Host) hardware(class string) []string {
	paths, _ := filepath.Glob(filepath.Join(h.sys, class, "*", "device"))
	for i, path := range paths {
		paths[i] = filepath.Base(filepath.Dir(path))
	}
	return paths
}

func (h *Host) readDisks(ctx context.Context, totals *cluster.Values) {
	if len(h.disks) == 0 {
		return
	}
	disks, err := disk.IOCountersWithContext(ctx, h.disks...)
	if err != nil || len(disks) == 0 {
		return
	}
	var read, written, operations uint64
	for _, counters := range disks {
		read += counters.ReadBytes
		written += counters.WriteBytes
		operations += counters.ReadCount + counters.WriteCount
	}
	totals.Set(cluster.MetricDiskRead, float64(read))
	totals.Set(cluster.MetricDiskWrite, float64(written))
	totals.Set(cluster.MetricDiskOperations, float64(operations))
}

func (h *Host) readNetwork(ctx context.Context, totals *cluster.Values) {
	links, err := net.IOCountersWithContext(ctx, true)
	links = slices.DeleteFunc(links, func(link net.IOCountersStat) bool { return !slices.Contains(h.cards, link.Name) })
	if err != nil || len(links) == 0 {
		return
	}
	var in, out uint64
	for _, link := range links {
		in += link.BytesRecv
		out += link.BytesSent
	}
	totals.Set(cluster.MetricNetworkIn, float64(in))
	totals.Set(cluster.MetricNetworkOut, float64(out))
}
