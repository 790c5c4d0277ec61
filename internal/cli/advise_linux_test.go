package cli

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/driver/proxmox/proxmoxtest"
)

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
