package process

import (
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
	"github.com/snugvm/snug/internal/driver/guesttest"
	"github.com/snugvm/snug/internal/probe"
)

// touch is a command that fills a buffer and ends at once.
func touch(mebibytes int) string {
	return fmt.Sprintf("dd if=/dev/zero of=/dev/null bs=%dM count=1 2>/dev/null", mebibytes)
}

// hold is a command that fills a buffer and then waits to write it.
func hold(mebibytes int) string {
	return fmt.Sprintf("dd if=/dev/zero bs=%dM count=1 2>/dev/null | sleep 600", mebibytes)
}

func peakMiB(end *driver.End) float64 { return end.Used.PeakMemoryBytes.Or(-1) / mib }

func TestAPeakBetweenSamplesIsCaught(t *testing.T) {
	eitherWay(t, Config{}, func(t *testing.T, r *rig) {
		for _, size := range []int{1, 12, 40} {
			end, _ := r.succeed(script(touch(size)))
			t.Log(size, "MiB measured as", peakMiB(end))
			if !raceDetector || size == 40 {
				require.InDelta(t, size+2, peakMiB(end), 3)
			}
		}
	})
}

func TestThePeakIsThatOfTheWholeTree(t *testing.T) {
	eitherWay(t, Config{}, func(t *testing.T, r *rig) {
		attempt := r.start(script(hold(20) + " & (" + hold(20) + " &); sleep 600"))
		r.await(attempt, func(s driver.Sighting) bool {
			memory, _ := s.Reading.Levels.Get(cluster.MetricMemory)
			return memory >= 40*mib
		})
		require.NoError(t, r.Stop(t.Context(), cluster.Stop{Attempt: attempt}))
		require.InDelta(t, 43, peakMiB(r.end(attempt)), 4)
	})
}

func needDisk(t *testing.T, dir string) {
	var disk unix.Statfs_t
	if unix.Statfs(dir, &disk) != nil || disk.Type == unix.TMPFS_MAGIC || disk.Type == unix.RAMFS_MAGIC {
		t.Skip("needs a temporary directory on a disk")
	}
}

func TestPageCacheIsLeftOut(t *testing.T) {
	needDisk(t, os.TempDir())
	eitherWay(t, Config{}, func(t *testing.T, r *rig) {
		end, _ := r.succeed(script("dd if=/dev/zero of=file bs=1M count=80; rm file"))
		require.Less(t, peakMiB(end), 25.0)
		require.InDelta(t, 80*mib, end.Used.DiskWriteBytes.Or(0), 4*mib)
	})
}

func TestPeakFromSamplesAndTheKernelsMarks(t *testing.T) {
	for name, c := range map[string]struct {
		sampled peaks
		kernel  kernelPeaks
		want    float64
	}{
		"a written file":         {peaks{need: 20 * mib, cache: 400 * mib}, kernelPeaks{process: 21 * mib, group: 520 * mib, diskBytes: 500 * mib}, 21},
		"a mapped file":          {peaks{need: 1 * mib, mapped: 500 * mib, cache: 500 * mib}, kernelPeaks{process: 502 * mib, group: 502 * mib}, 2},
		"two unsampled at once":  {peaks{}, kernelPeaks{process: 51 * mib, group: 100 * mib}, 100},
		"no cgroup, a spike":     {peaks{need: 3 * mib}, kernelPeaks{process: 51 * mib, inherited: 6 * mib}, 51},
		"no cgroup, a tiny task": {peaks{need: 1 * mib}, kernelPeaks{process: 6 * mib, inherited: 6 * mib}, 1},
	} {
		require.Equal(t, c.want, c.sampled.memory(c.kernel)/mib, name)
	}
}

func TestOutOfMemoryFailsTheWholeTask(t *testing.T) {
	r := needCgroups(t, Config{SqueezeDeadline: time.Millisecond})
	order := script(touch(100) + " | cat")
	order.Spec.MemoryBytes = 24 * mib
	end := r.end(r.start(order))
	require.Equal(t, cluster.OutcomeOutOfMemory, end.Outcome)
	require.Greater(t, peakMiB(end), 20.0)
}

func TestASqueezedTaskGrowsInPlace(t *testing.T) {
	r := needCgroups(t, Config{SqueezeDeadline: patience})
	if !r.group.CanHold() {
		t.Skip("needs cgroup v2")
	}
	order := script(touch(60))
	order.Spec.MemoryBytes = 16 * mib
	r.start(order)
	for _, size := range []float64{32, 96} {
		require.Nil(t, r.await(order.Attempt, func(s driver.Sighting) bool { return s.Squeezed || s.End != nil }).End)
		require.NoError(t, r.Resize(t.Context(), cluster.Resize{Attempt: order.Attempt, Spec: cluster.Spec{CPU: 2, MemoryBytes: size * mib}}))
	}
	end := r.end(order.Attempt)
	require.Equal(t, cluster.OutcomeSucceeded, end.Outcome)
	require.InDelta(t, 62, peakMiB(end), 3)
}

func TestCPUIsAWeightAndNoQuota(t *testing.T) {
	r := needCgroups(t, Config{})
	order := script("sleep 600")
	order.Spec.CPU = 0.5
	group := r.group.Child(r.start(order).String())
	weight, quota := group.Unified+"/cpu.weight", group.Unified+"/cpu.max"
	if group.CPU != "" {
		weight, quota = group.CPU+"/cpu.shares", group.CPU+"/cpu.cfs_quota_us"
	}
	got, delegated := probe.ReadText(weight).Number()
	if !delegated {
		t.Skip("needs the CPU controller")
	}
	require.Contains(t, []float64{50, 512}, got)
	_, limited := probe.ReadText(quota).Number()
	require.False(t, limited)
}

func TestPageCacheAtTheLimitIsNoSqueeze(t *testing.T) {
	disk := ""
	if _, err := os.Stat("/dev/vda"); err == nil && guesttest.InGuest() {
		dir := t.TempDir()
		output, err := exec.Command("/bin/sh", "-c", `mke2fs /dev/vda && mount -t ext4 /dev/vda "$0"`, dir).CombinedOutput()
		require.NoError(t, err, string(output))
		t.Cleanup(func() { require.NoError(t, unix.Unmount(dir, 0)) })
		disk = dir
	}
	r := needCgroups(t, Config{Dir: disk})
	needDisk(t, r.config.Dir)
	order := script("for i in 1 2 3; do dd if=/dev/zero of=file bs=64k count=200 conv=fsync; cat file >/dev/null; done")
	order.Spec.MemoryBytes = 8 * mib
	sighting := r.await(r.start(order), func(s driver.Sighting) bool { return s.Squeezed || s.End != nil })
	require.False(t, sighting.Squeezed)
	require.Equal(t, cluster.OutcomeSucceeded, sighting.End.Outcome)
}

// TestOnCgroupV2 runs every other test in a guest that has nothing else.
func TestOnCgroupV2(t *testing.T) {
	if guesttest.InGuest() {
		t.Skip("this is the guest")
	}
	console := guesttest.BootTests(t, ".")
	t.Log(console)
	for _, test := range []string{"TestASqueezedTaskGrowsInPlace", "TestOutOfMemoryFailsTheWholeTask", "TestCPUIsAWeightAndNoQuota"} {
		require.Contains(t, console, "--- PASS: "+test)
	}
}
