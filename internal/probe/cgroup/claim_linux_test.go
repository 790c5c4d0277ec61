package cgroup

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/driver/guesttest"
)

func TestLocateFollowsEachControllersMount(t *testing.T) {
	memberships := []procfs.Cgroup{
		{HierarchyID: 4, Controllers: []string{"memory"}, Path: "/docker/1/job"},
		{HierarchyID: 2, Controllers: []string{"cpu", "cpuacct"}, Path: "/"},
		{HierarchyID: 7, Controllers: []string{"blkio"}, Path: "/other"},
		{Path: "/../outside"},
	}
	group := locate(memberships, []*procfs.MountInfo{
		{FSType: "cgroup", Root: "/docker/1", MountPoint: "/m", SuperOptions: map[string]string{"memory": ""}},
		{FSType: "cgroup", Root: "/", MountPoint: "/c", SuperOptions: map[string]string{"cpu": "", "cpuacct": ""}},
		{FSType: "cgroup", Root: "/docker/1", MountPoint: "/b", SuperOptions: map[string]string{"blkio": ""}},
		{FSType: "cgroup2", Root: "/", MountPoint: "/u"},
	})
	require.Equal(t, Group{Memory: "/m/job", CPU: "/c", Account: "/c"}, group)
	require.Equal(t, []string{"/m/job/a", "/c/a"}, group.Child("a").dirs())
}

func TestAClaimOnVersion2EscapesNoLimit(t *testing.T) {
	if !guesttest.InGuest() {
		guesttest.BootTests(t, t.Name())
		return
	}
	const root = "/sys/fs/cgroup"
	enter := func(name, memory string) string {
		dir := filepath.Join(root, name)
		require.NoError(t, mkdir(dir))
		require.NoError(t, write(dir, "memory.max", memory))
		require.NoError(t, write(dir, "cgroup.procs", fmt.Sprint(os.Getpid())))
		return dir
	}
	claimed := func() string {
		group, err := Claim("tasks")
		require.NoError(t, err)
		require.NoError(t, group.Child("task").Create())
		require.NoError(t, group.Child("task").Limit(64<<20, 1))
		return group.Unified
	}
	require.Equal(t, root+"/tasks", claimed())

	enter("session", "max")
	require.Equal(t, root+"/tasks", claimed())

	service := enter("service", "256M")
	require.NoError(t, write(service, "cpu.max", "50000 100000"))
	require.Equal(t, service+"/tasks", claimed())
	require.Equal(t, service+"/tasks", claimed(), "a second claim finds the same group")
	memoryBytes, cores := OwnLimits()
	require.Equal(t, []float64{256 << 20, 0.5}, []float64{memoryBytes, cores})

	enter("shared", "256M")
	neighbour := exec.CommandContext(t.Context(), "/bin/sleep", "600")
	require.NoError(t, neighbour.Start())
	_, err := Claim("tasks")
	require.ErrorContains(t, err, "is not snug's alone")
}
