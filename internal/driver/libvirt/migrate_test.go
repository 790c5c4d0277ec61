package libvirt_test

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	virt "github.com/digitalocean/go-libvirt"
	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
	"github.com/snugvm/snug/internal/driver/guesttest"
	"github.com/snugvm/snug/internal/driver/libvirt"
)

// relay returns a socket that leads to the URI's. To libvirt, kill looks like the death of its client.
func relay(t *testing.T, uri string) (socket string, kill func()) {
	t.Helper()
	_, target, _ := strings.Cut(uri, "socket=")
	listener, err := net.Listen("unix", target+"-relay")
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("unix", target)
			if err != nil {
				return
			}
			context.AfterFunc(ctx, func() { _, _ = client.Close(), server.Close() })
			go func() { _, _ = io.Copy(server, client) }()
			go func() { _, _ = io.Copy(client, server) }()
		}
	}()
	return listener.Addr().String(), func() { _ = listener.Close(); cancel() }
}

func TestAVMMovesBetweenRealHosts(t *testing.T) {
	sites := newSites(t, "a", "b")
	a, b := sites[0], sites[1]
	order := startOrder("vm", cluster.KindKVM)
	order.Request.SSHKey = "ssh-ed25519 AAAA ada@example.org"
	attempt, name := order.Attempt, order.Attempt.String()
	require.NoError(t, a.Start(t.Context(), order))
	require.NoError(t, a.Start(t.Context(), order), "a repeated order")
	require.ErrorContains(t, b.Start(t.Context(), order), "may be on another host")
	a.requireCounting(t, attempt)
	require.Contains(t, string(a.output(t, attempt)), order.Request.SSHKey)

	seen := a.await(t, name, knowsItsNeed)
	require.Empty(t, seen.VM.PinnedBecause)
	require.Equal(t, order.Request.Name, seen.Start.Request.Name)
	require.Contains(t, seen.VM.Needs, "bridge:br0")
	require.Subset(t, b.view(t).Host.Features, seen.VM.Needs)
	require.Equal(t, []cluster.Kind{cluster.KindKVM, cluster.KindLXC}, b.view(t).Host.Kinds)
	written, _ := seen.Reading.Totals.Get(cluster.MetricDiskWrite)
	require.Positive(t, written)
	need, _ := seen.Reading.Levels.Get(cluster.MetricMemory)
	footprint, _ := seen.Reading.Levels.Get(cluster.MetricFootprint)
	require.Less(t, need, footprint)

	there := cluster.Migrate{Move: cluster.Move{VM: name, From: "a", To: "b"}, UUID: seen.VM.UUID, Address: b.host.URI}
	requireFailed := func(t *testing.T, err error, cause string) {
		t.Helper()
		require.ErrorContains(t, err, cause)
		require.Equal(t, cluster.ResultFailed, driver.ResultOf(err), err)
		require.Empty(t, b.view(t).VMs)
		a.requireCounting(t, attempt)
	}
	// slowly begins a move that takes minutes, and returns once the target is being filled.
	slowly := func(ctx context.Context, t *testing.T, from site) <-chan error {
		a.host.ThrottleLink("8mbit")
		result := make(chan error, 1)
		go func() { result <- from.Migrate(ctx, there) }()
		source := a.operator(t, "qemu")
		domain, err := source.DomainLookupByName(name)
		require.NoError(t, err)
		guesttest.Await(t, func() error {
			if _, _, _, _, sent, _, _, _, _, _, _, _, err := source.DomainGetJobInfo(domain); sent == 0 {
				return errors.Join(errors.New("nothing has been sent"), err)
			}
			return nil
		})
		require.Empty(t, b.view(t).VMs, "a guest that is still arriving")
		require.Len(t, a.view(t).VMs, 1)
		return result
	}

	t.Run("it is resized within its need and headroom", func(t *testing.T) {
		resize := func(memory float64) error {
			return a.Resize(t.Context(), cluster.Resize{Attempt: attempt, Spec: cluster.Spec{CPU: 1, MemoryBytes: memory * mebibyte}})
		}
		require.ErrorContains(t, resize(16), "it needs")
		require.ErrorContains(t, resize(512), "can grow only")
		for _, memory := range []float64{176, 224} {
			require.NoError(t, resize(memory))
			require.Equal(t, memory*mebibyte, a.view(t).VMs[0].VM.Demand[cluster.Memory])
		}
	})
	t.Run("unsafe and stale moves are refused", func(t *testing.T) {
		requireFailed(t, a.with(t, func(c *libvirt.Config) { c.UnsafeMigration = false }).Migrate(t.Context(), there), "Unsafe migration")
		requireFailed(t, a.with(t, func(c *libvirt.Config) { c.SharedPaths = nil }).Migrate(t.Context(), there), "local storage")
		stale := there
		stale.UUID = "00000000-0000-4000-8000-000000000000"
		requireFailed(t, a.Migrate(t.Context(), stale), "passed to another guest")
	})
	t.Run("a move that is called off leaves it where it was", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		result := slowly(ctx, t, a)
		cancel()
		requireFailed(t, <-result, "stays on a")
	})
	t.Run("so does a target that dies", func(t *testing.T) {
		result := slowly(t.Context(), t, a)
		b.host.Kill()
		err := <-result
		_, lookErr := b.Look(t.Context())
		require.Error(t, lookErr, "a host that is down is not an empty host")
		b.host.Start()
		requireFailed(t, err, "stays on a")
	})
	t.Run("a move outlives its monitor, and a new one joins it", func(t *testing.T) {
		past := driver.Past{StartedAt: time.Unix(1000, 0).UTC(), Used: cluster.Usage{CPUSeconds: cluster.Known(7)}}
		require.NoError(t, a.KeepPast(t.Context(), attempt, past))
		socket, kill := relay(t, a.host.URI)
		first := slowly(t.Context(), t, a.with(t, func(c *libvirt.Config) { c.URI = "qemu+unix:///system?socket=" + socket }))
		kill()
		require.NoError(t, a.KeepPast(t.Context(), attempt, driver.Past{}), "it does not wait for the move")
		second := make(chan error, 1)
		go func() { second <- a.Migrate(t.Context(), there) }()
		require.Len(t, a.view(t).VMs, 1)
		a.host.ThrottleLink("")
		require.NoError(t, <-second)
		require.NoError(t, <-first, "it sees the guest on the target, though it heard nothing from the source")
		require.NoError(t, a.Migrate(t.Context(), there), "a repeated order")
		require.Empty(t, a.view(t).VMs)
		require.Equal(t, 224.0*mebibyte, b.view(t).VMs[0].Start.Spec.MemoryBytes)
		require.Equal(t, past, b.view(t).VMs[0].Past)
		b.requireCounting(t, attempt)
	})
	disk := filepath.Join(b.config.Dir, name, "disk.qcow2")
	t.Run("a definition that was left behind does not cost the disk", func(t *testing.T) {
		target := b.operator(t, "qemu")
		domain, err := target.DomainLookupByName(name)
		require.NoError(t, err)
		definition, err := target.DomainGetXMLDesc(domain, virt.DomainXMLInactive)
		require.NoError(t, err)
		_, err = a.operator(t, "qemu").DomainDefineXML(definition)
		require.NoError(t, err)
		require.Empty(t, a.view(t).VMs, "it has not ended")
		require.NoError(t, a.Remove(t.Context(), attempt))
		require.FileExists(t, disk)
	})
	t.Run("it resumes from its disk only once its host is off", func(t *testing.T) {
		require.True(t, b.view(t).VMs[0].VM.SharedDisk)
		order.Resume, order.Attempt.Number = attempt, 2
		require.ErrorContains(t, a.Start(t.Context(), order), "still in use")
		original, err := os.Stat(disk)
		require.NoError(t, err)
		b.host.Kill()
		require.Error(t, a.with(t, func(c *libvirt.Config) { c.Bridge = "missing0" }).Start(t.Context(), order))
		require.FileExists(t, disk, "a start that fails gives the disk back")
		require.NoError(t, a.Start(t.Context(), order))

		b.host.Start()
		require.Equal(t, cluster.OutcomeLost, b.await(t, name, hasEnded).End.Outcome)
		require.NoError(t, b.Remove(t.Context(), attempt))
		attempt, disk = order.Attempt, filepath.Join(a.config.Dir, order.Attempt.String(), "disk.qcow2")
		resumed, err := os.Stat(disk)
		require.NoError(t, err)
		require.True(t, os.SameFile(original, resumed))
		a.requireCounting(t, attempt)
	})
	t.Run("it shuts down in order and keeps its disk until removed", func(t *testing.T) {
		require.ErrorContains(t, a.Remove(t.Context(), attempt), "still running")
		require.NoError(t, a.Stop(t.Context(), cluster.Stop{Attempt: attempt}))
		require.Contains(t, string(a.output(t, attempt)), "power button")
		require.Equal(t, &driver.End{}, a.view(t).VMs[0].End)
		require.FileExists(t, disk)
		require.NoError(t, a.Remove(t.Context(), attempt))
		require.NoDirExists(t, filepath.Dir(disk))
		require.Empty(t, a.view(t).VMs)
	})
}
