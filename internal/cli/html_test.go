package cli

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/driver/proxmox/proxmoxtest"
)

func TestAdviseWritesAPage(t *testing.T) {
	server, path := proxmoxtest.Start(t, proxmoxtest.Sample(7, 40)), filepath.Join(t.TempDir(), "advice.html")
	adviseOutput(t, t.TempDir(), adviseArguments(server, "--html", path)...)
	page, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Contains(t, string(page), "7 hosts and 40 VMs")
	require.Contains(t, string(page), "Before and after")
}
