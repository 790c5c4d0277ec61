package libvirt_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	virt "github.com/digitalocean/go-libvirt"
	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
	"github.com/snugvm/snug/internal/driver/guesttest"
	"github.com/snugvm/snug/internal/driver/libvirt"
)

const mebibyte = 1 << 20

// site is a real host with a driver, and a connection that stands for its operator.
type site struct {
	*libvirt.Driver
	host   *guesttest.Host
	config libvirt.Config
}

func newSites(t *testing.T, names ...string) []site {
	t.Helper()
	hosts := guesttest.NewCluster(t, names...)
	guest := hosts.Guest
	var sites []site
	for _, host := range hosts.Hosts {
		sites = append(sites, site{host: host, config: libvirt.Config{
			URI: host.URI, Address: host.URI, Bridge: guesttest.Bridge,
			Dir: filepath.Join(hosts.Shared, "guests"), SharedPaths: []string{hosts.Shared},
			Emulate: true, UnsafeMigration: true, Headroom: 1.25,
			Images: map[string]libvirt.Image{
				"tiny": {Disk: guest.Disk, Kernel: guest.Kernel, Initrd: guest.Initrd, KernelArguments: guesttest.KernelArguments, MinMemoryBytes: 192 * mebibyte},
				"box":  {Root: guest.Root},
			},
		}}.with(t, func(*libvirt.Config) {}))
	}
	return sites
}

// with returns the site with a new driver, which knows nothing that the old one did.
func (s site) with(t *testing.T, change func(*libvirt.Config)) site {
	t.Helper()
	change(&s.config)
	var err error
	s.Driver, err = libvirt.New(s.config)
	require.NoError(t, err)
	return s
}

func (s site) operator(t *testing.T, hypervisor string) *virt.Libvirt {
	t.Helper()
	uri, err := url.Parse(strings.Replace(s.host.URI, "qemu", hypervisor, 1))
	require.NoError(t, err)
	client, err := virt.ConnectToURI(uri)
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Disconnect() })
	return client
}

func (s site) view(t *testing.T) driver.View {
	t.Helper()
	views, err := s.Look(t.Context())
	require.NoError(t, err)
	require.Len(t, views, 1)
	require.False(t, views[0].Partial)
	return views[0]
}

func (s site) await(t *testing.T, name string, ready func(driver.Sighting) bool) (found driver.Sighting) {
	t.Helper()
	guesttest.Await(t, func() error {
		seen := s.view(t).VMs
		for _, found = range seen {
			if found.VM.Name == name && ready(found) {
				return nil
			}
		}
		return fmt.Errorf("%s is not ready: %+v", name, seen)
	})
	return found
}

func hasEnded(sighting driver.Sighting) bool { return sighting.End != nil }

func knowsItsNeed(sighting driver.Sighting) bool {
	_, known := sighting.Reading.Levels.Get(cluster.MetricMemory)
	return known
}

func (s site) output(t *testing.T, attempt cluster.Attempt) []byte {
	t.Helper()
	output, err := s.Output(t.Context(), attempt, 0, mebibyte)
	require.NoError(t, err)
	return output
}

// requireCounting waits for another tick, and checks that none was ever lost or repeated.
func (s site) requireCounting(t *testing.T, attempt cluster.Attempt) {
	t.Helper()
	before := len(guesttest.Ticks(s.output(t, attempt)))
	guesttest.Await(t, func() error {
		console := s.output(t, attempt)
		ticks := guesttest.Ticks(console)
		for i, tick := range ticks {
			require.Equal(t, i+1, tick)
		}
		if len(ticks) == before {
			return fmt.Errorf("no new tick in %s", console)
		}
		return nil
	})
}

func startOrder(task string, kind cluster.Kind, command ...string) cluster.Start {
	order := cluster.Start{
		Attempt: cluster.Attempt{Task: task, Number: 1}, User: "ada",
		Request: cluster.Request{Name: `<a & "b">`, Kind: kind, Command: command, Workload: cluster.Workload{Image: "box"}},
		Spec:    cluster.Spec{CPU: 0.5, MemoryBytes: 64 * mebibyte},
	}
	if kind == cluster.KindKVM {
		order.Request.Image = "tiny"
	}
	return order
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
	slowly := func(ctx context.Context, t *testing.T) <-chan error {
		a.host.ThrottleLink("8mbit")
		result := make(chan error, 1)
		go func() { result <- a.Migrate(ctx, there) }()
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
		result := slowly(ctx, t)
		cancel()
		requireFailed(t, <-result, "stays on a")
	})
	t.Run("so does a target that dies", func(t *testing.T) {
		result := slowly(t.Context(), t)
		b.host.Kill()
		err := <-result
		_, lookErr := b.Look(t.Context())
		require.Error(t, lookErr, "a host that is down is not an empty host")
		b.host.Start()
		requireFailed(t, err, "stays on a")
	})
	t.Run("a new driver joins the move that is under way", func(t *testing.T) {
		first := slowly(t.Context(), t)
		second := make(chan error, 1)
		restarted := a.with(t, func(*libvirt.Config) {})
		go func() { second <- restarted.Migrate(t.Context(), there) }()
		a.host.ThrottleLink("")
		require.NoError(t, <-first)
		require.NoError(t, <-second)
		require.NoError(t, a.Migrate(t.Context(), there), "a repeated order")
		require.Empty(t, a.view(t).VMs)
		require.Equal(t, 224.0*mebibyte, b.view(t).VMs[0].Start.Spec.MemoryBytes)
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
