package cli

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver/guesttest"
	"github.com/snugvm/snug/internal/driver/libvirt"
	"github.com/snugvm/snug/internal/driver/proxmox/proxmoxtest"
)

func TestAdviseOnRealLibvirtHosts(t *testing.T) {
	site, data := guesttest.NewCluster(t, "a", "b"), filepath.Join(t.TempDir(), "data")
	guest := site.Guest
	first, err := libvirt.New(libvirt.Config{
		URI: site.Hosts[0].URI, Dir: filepath.Join(site.Shared, "guests"), Emulate: true,
		Images: map[string]libvirt.Image{"tiny": {Disk: guest.Disk, Kernel: guest.Kernel, Initrd: guest.Initrd, KernelArguments: guesttest.KernelArguments}},
	})
	require.NoError(t, err)
	require.NoError(t, first.Start(t.Context(), cluster.Start{
		Attempt: cluster.Attempt{Task: "a", Number: 1}, Spec: cluster.Spec{CPU: 1},
		Request: cluster.Request{Kind: cluster.KindKVM, Workload: cluster.Workload{Image: "tiny"}},
	}))
	out := adviseOutput(t, data, "advise", "--libvirt", site.Hosts[0].URI, "--libvirt", site.Hosts[1].URI, "--shared-path", site.Shared)
	t.Log(out)
	require.Contains(t, out, "Of 1 VM on 2 hosts")
	require.Contains(t, out, "History is too thin for 1 VM")
	require.Contains(t, out, "survives the loss of any one host.")
	require.NoDirExists(t, data)
}

// BenchmarkAdvise runs the program that SNUG_PROGRAM names against 30 hosts and 1,000 guests.
func BenchmarkAdvise(b *testing.B) {
	program := os.Getenv("SNUG_PROGRAM")
	if program == "" {
		b.Skip("set SNUG_PROGRAM to a build of snug")
	}
	server := proxmoxtest.Start(b, proxmoxtest.Sample(30, 1000))
	for b.Loop() {
		command := exec.CommandContext(b.Context(), program, adviseArguments(server)...)
		out, err := command.CombinedOutput()
		require.NoError(b, err, string(out))
		b.ReportMetric((command.ProcessState.UserTime() + command.ProcessState.SystemTime()).Seconds(), "cpu-s")
		b.ReportMetric(float64(command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024, "MiB")
		b.Log(string(out[strings.Index(string(out), "\nOf "):]))
	}
}
