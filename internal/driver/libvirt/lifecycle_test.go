package libvirt_test

import (
	"os"
	"strings"
	"testing"

	virt "github.com/digitalocean/go-libvirt"
	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
	"github.com/snugvm/snug/internal/driver/libvirt"
)

func TestGuestsOnARealHost(t *testing.T) {
	host := newSites(t, "a")[0]
	finish := func(t *testing.T, order cluster.Start) (*driver.End, string) {
		t.Helper()
		require.NoError(t, host.Start(t.Context(), order))
		end := host.await(t, order.Attempt.String(), hasEnded).End
		output := string(host.output(t, order.Attempt))
		require.NoError(t, host.Remove(t.Context(), order.Attempt))
		return end, output
	}

	for _, kind := range []cluster.Kind{cluster.KindKVM, cluster.KindLXC} {
		t.Run("a command gives its output and status in "+string(kind), func(t *testing.T) {
			order := startOrder("job", kind, "sh", "-c", `echo "$1 $GREETING $PWD"; exit 3`, "sh", `it's $HOME`)
			order.Request.Env, order.Request.Workdir = map[string]string{"GREETING": "hello"}, "/tmp"
			end, output := finish(t, order)
			require.Contains(t, output, "it's $HOME hello /tmp")
			require.Equal(t, cluster.OutcomeFailed, end.Outcome)
			require.Equal(t, 3, end.Status)
		})
	}
	t.Run("root in a container is not the host's", func(t *testing.T) {
		end, output := finish(t, startOrder("ids", cluster.KindLXC, "cat", "/proc/self/uid_map"))
		require.Equal(t, cluster.OutcomeSucceeded, end.Outcome)
		require.Equal(t, []string{"0", "1000000000", "65536"}, strings.Fields(output))
	})
	t.Run("a container's short peak is caught, without its page cache", func(t *testing.T) {
		order := startOrder("peak", cluster.KindLXC, "sh", "-c", "dd if=/dev/zero of=/file bs=1M count=60; dd if=/dev/zero of=/dev/null bs=40M count=1")
		order.Spec.MemoryBytes = 256 * mebibyte
		end, _ := finish(t, order)
		require.InDelta(t, 40*mebibyte, end.Used.PeakMemoryBytes.Or(0), 10*mebibyte)
	})
	t.Run("a container runs out of memory", func(t *testing.T) {
		end, _ := finish(t, startOrder("big", cluster.KindLXC, "dd", "if=/dev/zero", "of=/dev/null", "bs=128M", "count=1"))
		require.Equal(t, cluster.OutcomeOutOfMemory, end.Outcome)
	})
	t.Run("a container is measured without page cache, resized and forced off", func(t *testing.T) {
		order := startOrder("lease", cluster.KindLXC, "sh", "-c", `trap "" TERM; dd if=/dev/zero of=/file bs=1M count=40; sleep 1000`)
		require.NoError(t, host.Start(t.Context(), order))
		seen := host.await(t, order.Attempt.String(), func(seen driver.Sighting) bool {
			footprint, _ := seen.Reading.Levels.Get(cluster.MetricFootprint)
			return footprint > 40*mebibyte && knowsItsNeed(seen)
		})
		need, _ := seen.Reading.Levels.Get(cluster.MetricMemory)
		require.Less(t, need, 20.0*mebibyte)
		require.Equal(t, "is a container", seen.VM.PinnedBecause)
		for _, memory := range []float64{128 * mebibyte, 48 * mebibyte} {
			require.NoError(t, host.Resize(t.Context(), cluster.Resize{Attempt: order.Attempt, Spec: cluster.Spec{CPU: 2, MemoryBytes: memory}}))
			require.Equal(t, memory, host.view(t).VMs[0].VM.Demand[cluster.Memory])
		}
		impatient := host.with(t, func(c *libvirt.Config) { c.ShutdownTimeout = 0.3 })
		require.NoError(t, impatient.Stop(t.Context(), cluster.Stop{Attempt: order.Attempt}))
		require.Equal(t, &driver.End{}, host.view(t).VMs[0].End)
		require.NoError(t, host.Remove(t.Context(), order.Attempt))
	})
	t.Run("a start that fails leaves nothing", func(t *testing.T) {
		unplugged := host.with(t, func(c *libvirt.Config) { c.Bridge = "missing0" })
		err := unplugged.Start(t.Context(), startOrder("bad", cluster.KindKVM))
		require.ErrorContains(t, err, "missing0")
		require.Equal(t, cluster.ResultFailed, driver.ResultOf(err))
		require.Empty(t, host.view(t).VMs)
		left, err := os.ReadDir(host.config.Dir)
		require.NoError(t, err)
		require.Empty(t, left)
	})
	t.Run("another's guest with snug's name is measured and left alone", func(t *testing.T) {
		order := startOrder("theirs", cluster.KindKVM)
		_, err := host.operator(t, "qemu").DomainCreateXML(`<domain type="qemu"><name>snug-theirs-1</name>
			<memory unit="MiB">64</memory><vcpu>2</vcpu><os><type>hvm</type></os></domain>`, virt.DomainStartPaused)
		require.NoError(t, err)
		require.ErrorIs(t, host.Stop(t.Context(), cluster.Stop{Attempt: order.Attempt}), driver.ErrNotFound)
		require.ErrorIs(t, host.Remove(t.Context(), order.Attempt), driver.ErrNotFound)
		require.ErrorContains(t, host.Start(t.Context(), order), "already exists")

		adviser := host.with(t, func(c *libvirt.Config) { *c = libvirt.Config{URI: c.URI + "-ro", ReadOnly: true} })
		view := adviser.view(t)
		require.Equal(t, "a", view.Host.Name)
		require.Positive(t, view.Host.Capacity[cluster.Memory])
		require.Subset(t, view.Host.Features, []string{"bridge:br0", "cpu:sse2"})
		busy, _ := view.Reading.Totals.Get(cluster.MetricCPU)
		require.Positive(t, busy)
		require.Len(t, view.VMs, 1)
		require.Equal(t, cluster.Resources{cluster.CPU: 2, cluster.Memory: 64 * mebibyte}, view.VMs[0].VM.Demand)
		require.Zero(t, view.VMs[0].VM.Attempt)
		require.False(t, knowsItsNeed(view.VMs[0]))
		footprint, _ := view.VMs[0].Reading.Levels.Get(cluster.MetricFootprint)
		require.Positive(t, footprint)
		require.ErrorContains(t, adviser.Start(t.Context(), order), "read-only")
	})
	t.Run("a guest is lost with its host", func(t *testing.T) {
		order := startOrder("lost", cluster.KindLXC, "sleep", "1000")
		require.NoError(t, host.Start(t.Context(), order))
		host.host.Kill()
		host.host.Start()
		require.Equal(t, cluster.OutcomeLost, host.await(t, order.Attempt.String(), hasEnded).End.Outcome)
	})
}
