package probe

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/snugvm/snug/internal/cluster"
)

func writeTree(t *testing.T, root string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(root, name), []byte(content), 0o755))
	}
}

func byName(values cluster.Values) map[string]float64 {
	known := make(map[string]float64)
	for metric := range cluster.MetricCount {
		if value, isKnown := values.Get(metric); isKnown {
			known[metric.String()] = value
		}
	}
	return known
}

const (
	packageZone = "sys/class/powercap/intel-rapl:0/"
	coreZone    = "sys/class/powercap/intel-rapl:0:0/"
)

func TestAHostWithEveryCounter(t *testing.T) {
	root := t.TempDir()
	t.Setenv("PATH", root+"/bin")
	writeTree(t, root, map[string]string{
		"proc/stat":         "cpu  1000 100 400 9000 700 0 0 50 300 0\n",
		"proc/meminfo":      "MemTotal: 1000 kB\nMemFree: 100 kB\nMemAvailable: 600 kB\n",
		"proc/cpuinfo":      "processor : 0\nmodel name : Intel(R) Xeon(R) CPU E5-2680 v4 @ 2.40GHz\n",
		"proc/diskstats":    "8 0 sda 3 0 8 0 4 0 16 0 0 0 0\n8 1 sda1 3 0 8 0 4 0 16 0 0 0 0\n",
		"proc/net/dev":      "\n\neth0: 10 0 0 0 0 0 0 0 20 0 0 0 0 0 0 0\nbr0: 10 0 0 0 0 0 0 0 20 0 0 0 0 0 0 0\n",
		"proc/pressure/cpu": "some avg10=0.00 total=2500000\nfull avg10=0.00 total=1\n",

		"sys/block/sda/device/x": "", "sys/class/net/eth0/device/x": "", "sys/class/net/eth0/speed": "1000\n", "sys/class/net/br0/speed": "10\n",
		packageZone + "name": "package-0\n", packageZone + "energy_uj": "90000000\n", packageZone + "max_energy_range_uj": "100000000\n",
		coreZone + "name": "core\n", coreZone + "energy_uj": "0\n",
		"sys/class/drm/card0/device/gpu_busy_percent": "50\n", "sys/class/drm/card0/device/mem_info_vram_used": "5\n",
		"bin/nvidia-smi": "#!/bin/sh\necho '100, 2'; echo '[N/A], 1'\n",
	})
	host := OpenHost(root)
	defer host.Close()
	writeTree(t, root, map[string]string{packageZone + "energy_uj": "20000000\n", coreZone + "energy_uj": "7000000\n"})

	totals, levels := host.Read(t.Context())
	require.Equal(t, map[string]float64{
		"cpu": 15, "disk_read": 4096, "disk_write": 8192, "disk_operations": 7, "network_in": 10, "network_out": 20,
		"cpu_pressure": 2.5, "watts": 30,
	}, byName(totals))
	require.Equal(t, map[string]float64{"memory": 400 << 10, "footprint": 900 << 10, "accelerator": 1.5, "accelerator_memory": 3<<20 + 5}, byName(levels))

	writeTree(t, root, map[string]string{packageZone + "energy_uj": "1000000\n"})
	totals, _ = host.Read(t.Context())
	require.Equal(t, 30.0, byName(totals)["watts"], "a reset is no wrap")

	described, err := host.Describe(t.Context(), root)
	require.NoError(t, err)
	require.Equal(t, "intel-xeon-e5-2680-v4-gpu", described.Type)
	require.Subset(t, described.Capacity, cluster.Resources{cluster.Memory: 1000 << 10, cluster.Network: 125e6, cluster.GPU: 3})
}

func TestAMissingCounterIsUnknown(t *testing.T) {
	t.Setenv("PATH", "")
	host := OpenHost(t.TempDir())
	defer host.Close()
	totals, levels := host.Read(t.Context())
	require.Empty(t, byName(totals))
	require.Empty(t, byName(levels))
}

// Few test machines have hardware counters, so a software event takes the same path.
func TestEventsCountDescendants(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	faults := childEvents(unix.PERF_TYPE_SOFTWARE, unix.PERF_COUNT_SW_PAGE_FAULTS)
	if faults == nil {
		t.Skip("needs the right to open perf events")
	}
	defer faults.Close()
	require.False(t, faults.Count().IsKnown())
	require.NoError(t, exec.Command("sh", "-c", "env true; env true").Run())
	require.Greater(t, faults.Count().Or(0), 50.0)
}

func TestBothWaysOfFindingChildrenAgree(t *testing.T) {
	root := exec.Command("sh", "-c", "exec 3<&0; (cat <&3 & echo; wait) & wait")
	input, err := root.StdinPipe()
	require.NoError(t, err)
	output, err := root.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, root.Start())
	_, err = output.Read(make([]byte, 1))
	require.NoError(t, err)

	tree := NewTree(root.Process.Pid)
	defer tree.Close()
	scanned := tree.walk(scanChildren())
	require.Len(t, scanned, 3)
	require.Equal(t, []int{scanned[1].pid, scanned[2].pid}, tree.PIDs())

	require.NoError(t, input.Close())
	require.NoError(t, root.Wait())
	_, _, alive := tree.Read()
	require.False(t, alive)
	require.Empty(t, tree.kept)
}

func BenchmarkSpeed(b *testing.B) {
	var speed float64
	for b.Loop() {
		speed = Speed()
	}
	b.ReportMetric(speed, "speed")
}
