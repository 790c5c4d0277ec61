package probe

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"runtime"
	"strings"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/disk"
	"github.com/shirou/gopsutil/v4/mem"

	"github.com/snugvm/snug/internal/cluster"
)

// assumedLinkBytesPerSecond stands for cards that state no speed, as virtual ones do not.
const assumedLinkBytesPerSecond = 10e9 / 8

// Describe returns the host's type, capacity and reserve. Its disk is the file system of dir.
func (h *Host) Describe(ctx context.Context, dir string) (cluster.Host, error) {
	ctx = h.rooted(ctx)
	memory, err := mem.VirtualMemoryWithContext(ctx)
	if err != nil {
		return cluster.Host{}, fmt.Errorf("read the size of memory: %w", err)
	}
	space, err := disk.UsageWithContext(ctx, dir)
	if err != nil {
		return cluster.Host{}, fmt.Errorf("read the size of the disk that holds %s: %w", dir, err)
	}
	host := cluster.Host{
		Type: runtime.GOARCH,
		Capacity: cluster.Resources{
			cluster.CPU:     float64(runtime.NumCPU()),
			cluster.Memory:  float64(memory.Total),
			cluster.Disk:    float64(space.Total),
			cluster.Network: cmp.Or(h.linkBytesPerSecond(), assumedLinkBytesPerSecond),
		},
		Reserve: cluster.Resources{cluster.Disk: float64(space.Total - space.Free)},
	}
	if processors, err := cpu.InfoWithContext(ctx); err == nil && len(processors) > 0 {
		host.Type = cmp.Or(typeName(processors[0].ModelName), host.Type)
	}
	if count := len(h.accelerators.devices(ctx)); count > 0 {
		host.Capacity[cluster.GPU] = float64(count)
		host.Type += "-gpu"
	}
	return host, nil
}

func (h *Host) linkBytesPerSecond() (sum float64) {
	for _, card := range h.hardware("class/net") {
		megabits, _ := ReadText(h.sys + "/class/net/" + card + "/speed").Number()
		sum += megabits * 1e6 / 8
	}
	return sum
}

// typeName makes "intel-xeon-e5-2680-v4" of "Intel(R) Xeon(R) CPU E5-2680 v4 @ 2.40GHz".
func typeName(model string) string {
	noise := regexp.MustCompile(`\((r|tm)\)|\b(cpu|processor|\d+-core)\b|@.*|[^a-z0-9.]`)
	return strings.Join(strings.Fields(noise.ReplaceAllString(strings.ToLower(model), " ")), "-")
}
