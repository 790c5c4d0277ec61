package proxmox

import (
	"context"
	"maps"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
	pve "github.com/snugvm/snug/internal/driver/proxmox/proxmoxtest"
)

// live takes a guest through its whole life, with a restart of the driver in it.
func (r *rig) live(kind cluster.Kind) {
	t, ctx, order := r.t, r.t.Context(), start("life", kind)
	if kind == cluster.KindKVM {
		order.Request.SSHKey = "ssh-ed25519 AA+A ada"
	}
	name := order.Attempt.String()
	require.NoError(t, r.Start(ctx, order))
	r.open(r.config)
	require.NoError(t, r.Start(ctx, order))
	require.Len(t, r.clones(), 1)
	g, seen := r.clones()[0], r.sighting(name)
	require.Nil(t, seen.End)
	require.Equal(t, "pve2", seen.VM.Host)
	require.Equal(t, cluster.Resources{cluster.CPU: 2, cluster.Memory: 2 * pve.GiB}, seen.VM.Demand)
	require.Equal(t, order.Request.Name, seen.Start.Request.Name)
	require.Contains(t, g.Settings["scsi0"]+g.Settings["rootfs"], map[cluster.Kind]string{cluster.KindKVM: "size=18432M", cluster.KindLXC: "size=14336M"}[kind])

	err := r.Resize(ctx, cluster.Resize{Attempt: order.Attempt, Spec: cluster.Spec{CPU: 2, MemoryBytes: 3 * pve.GiB}})
	if kind == cluster.KindKVM {
		require.Equal(t, "ssh-ed25519%20AA%2BA%20ada", g.Settings["sshkeys"])
		require.ErrorContains(t, err, "cannot change its memory")
		require.False(t, g.HasPending())
	} else {
		require.NoError(t, err)
		require.Equal(t, "3072", g.Settings["memory"])
	}
	require.NoError(t, r.Migrate(ctx, cluster.Migrate{Move: cluster.Move{VM: name, From: "pve2", To: "pve3"}, UUID: seen.VM.UUID}))
	require.ErrorContains(t, r.Remove(ctx, order.Attempt), "still running")
	require.NoError(t, r.Stop(ctx, cluster.Stop{Attempt: order.Attempt}))
	for range 2 {
		require.Equal(t, &driver.End{}, r.sighting(name).End)
	}
	require.NoError(t, r.Remove(ctx, order.Attempt))
	require.Empty(t, r.clones())
	require.ErrorIs(t, r.Remove(ctx, order.Attempt), driver.ErrNotFound)
}

func restartContainers(_ *pve.Cluster, config *Config) { config.RestartContainers = true }

func TestALifeWhoseTasksEndInWarnings(t *testing.T) {
	for _, old := range []bool{false, true} {
		r := newRig(t, restartContainers, func(c *pve.Cluster, _ *Config) { c.Warns, c.Old = true, old })
		r.live(cluster.KindKVM)
		r.live(cluster.KindLXC)
	}
}

func TestAStaleListEndsNoGuest(t *testing.T) {
	r, order := newRig(t), start("a", cluster.KindKVM)
	require.NoError(t, r.Start(t.Context(), order))
	g := r.clones()[0]
	r.With(func(*pve.Cluster) { g.Running = false })
	require.Equal(t, cluster.OutcomeSucceeded, r.sighting("snug-a-1").End.Outcome)
	r.With(func(c *pve.Cluster) { c.Lagging, g.Running = true, true })
	r.open(r.config)
	require.Nil(t, r.sighting("snug-a-1").End)
}

func TestAGuestThatWentDownWithItsNodeHasNotSucceeded(t *testing.T) {
	r := newRig(t)
	require.NoError(t, r.Start(t.Context(), start("a", cluster.KindKVM)))
	g := r.clones()[0]
	r.With(func(c *pve.Cluster) { g.Running, c.Node("pve2").Uptime = false, 0 })
	require.Equal(t, cluster.OutcomeLost, r.sighting("snug-a-1").End.Outcome)
}

func TestAGuestThatIsRaisedToItsImageSaysSo(t *testing.T) {
	r := newRig(t, func(_ *pve.Cluster, config *Config) {
		config.Images["kvm"] = Image{Templates: []int{9000}, MinMemoryBytes: 3 * pve.GiB}
	})
	require.NoError(t, r.Start(t.Context(), start("a", cluster.KindKVM)))
	require.Equal(t, cluster.Image{Kind: cluster.KindKVM, LeastMemoryBytes: 3 * pve.GiB, DefaultMemoryBytes: pve.GiB}, r.look()[1].Host.Images["kvm"])
	require.Equal(t, "3072", r.clones()[0].Settings["memory"])
	require.EqualValues(t, 3*pve.GiB, r.sighting("snug-a-1").Start.Spec.MemoryBytes)
}

func TestALostReplyIsSettledByLooking(t *testing.T) {
	for _, route := range []string{"/clone", "/status/start"} {
		r := newRig(t, fault(route, pve.Fault{LoseReply: true}))
		require.NoError(t, r.Start(t.Context(), start("a", cluster.KindKVM)))
		require.Len(t, r.Exchanges(route), 1)
		require.True(t, r.clones()[0].Running)
	}
}

func TestAFailedStartRunsNothing(t *testing.T) {
	r, order := newRig(t, fault("/status/start", pve.Fault{TaskError: "QEMU exited with code 1"})), start("a", cluster.KindKVM)
	require.Equal(t, cluster.ResultFailed, driver.ResultOf(r.Start(t.Context(), order)))
	require.Equal(t, cluster.OutcomeFailed, r.sighting("snug-a-1").End.Outcome)
	require.NoError(t, r.Remove(t.Context(), order.Attempt))
}

func TestParallelClonesTakeAnIDEach(t *testing.T) {
	r := newRig(t, func(c *pve.Cluster, config *Config) {
		config.FirstID, config.IDs = 10_000, 7
		c.AddVM(10_003, "pve1", 1, 1).Hidden = true
	})
	var group errgroup.Group
	for i := range 6 {
		group.Go(func() error { return r.Start(t.Context(), start(strconv.Itoa(i), cluster.KindKVM)) })
	}
	require.NoError(t, group.Wait())
	require.Len(t, r.look()[1].VMs, 6)
	require.Equal(t, cluster.ResultFailed, driver.ResultOf(r.Start(t.Context(), start("more", cluster.KindKVM))))
}

func TestAGuestThatIsNotSnugsIsNeverStoppedOrDeleted(t *testing.T) {
	for name, replace := range map[string]func(c *pve.Cluster, ours *pve.Guest){
		"reused ID": func(c *pve.Cluster, ours *pve.Guest) {
			c.AddVM(ours.ID, "pve2", 2, 2).Settings["name"] = ours.Settings["name"]
		},
		"copy under its ID": func(c *pve.Cluster, ours *pve.Guest) {
			ours.Settings["smbios1"] = c.Guests[100].Settings["smbios1"]
		},
		"copy under another": func(c *pve.Cluster, ours *pve.Guest) {
			c.AddVM(200, "pve2", 2, 2).Settings = maps.Clone(ours.Settings)
			delete(c.Guests, ours.ID)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, order := newRig(t), start("a", cluster.KindKVM)
			require.NoError(t, r.Start(t.Context(), order))
			r.look()
			ours := r.clones()[0]
			r.With(func(c *pve.Cluster) { replace(c, ours) })
			require.ErrorIs(t, r.Stop(t.Context(), cluster.Stop{Attempt: order.Attempt}), driver.ErrNotFound)
			require.ErrorIs(t, r.Remove(t.Context(), order.Attempt), driver.ErrNotFound)
			require.Empty(t, append(r.Exchanges("shutdown"), r.Exchanges("DELETE")...))
		})
	}
}

func TestAMoveIsDoneOnlyOnceSeenOnTheTarget(t *testing.T) {
	const route = "POST /nodes/{node}/qemu/{vmid}/migrate"
	for name, test := range map[string]struct {
		setUps []setUp
		result cluster.Result
	}{
		"lost reply":    {[]setUp{fault(route, pve.Fault{LoseReply: true})}, cluster.ResultDone},
		"failed task":   {[]setUp{fault(route, pve.Fault{TaskError: "migration aborted"})}, cluster.ResultFailed},
		"refused":       {[]setUp{fault(route, pve.Fault{Refusal: "no"})}, cluster.ResultFailed},
		"filed with HA": {[]setUp{managed()}, cluster.ResultDone},
		"dropped by HA": {[]setUp{managed(), func(c *pve.Cluster, _ *Config) { c.HAIgnores = true }}, cluster.ResultUnknown},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, test.setUps...)
			require.Equal(t, test.result, driver.ResultOf(r.move("100-vm", "pve2")))
			require.Len(t, r.Exchanges(route), 1)
			require.Equal(t, test.result == cluster.ResultDone, r.sighting("100-vm").VM.Host == "pve2")
		})
	}
}

func TestASlowMoveHoldsUpNoOther(t *testing.T) {
	r := newRig(t, func(c *pve.Cluster, _ *Config) { c.AddVM(101, "pve1", 1, 1); c.Hangs = true })
	ctx, cancel := context.WithCancel(t.Context())
	slow := make(chan error)
	go func() {
		slow <- r.Migrate(ctx, cluster.Migrate{Move: cluster.Move{VM: "100-vm", From: "pve1", To: "pve2"}})
	}()
	require.NoError(t, r.until(ctx, func() (bool, error) { return r.sighting("100-vm").VM.Pinned, nil }))
	r.With(func(c *pve.Cluster) { c.Hangs = false })
	require.NoError(t, r.move("101-vm", "pve2"))
	cancel()
	require.ErrorIs(t, <-slow, driver.ErrUnknown)
}

func TestAMoveLooksAgainFirst(t *testing.T) {
	for refusal, change := range map[string]func(*pve.Cluster){
		"is on pve3":    func(c *pve.Cluster) { c.Guests[100].Node = "pve3" },
		"hostpci0":      func(c *pve.Cluster) { c.Guests[100].Settings["hostpci0"] = "0000:01:00" },
		"args":          func(c *pve.Cluster) { c.Guests[100].Settings["args"] = "-device x" },
		"another guest": func(c *pve.Cluster) { c.AddVM(100, "pve1", 4, 8) },
	} {
		r := newRig(t)
		vm := r.sighting("100-vm").VM
		r.With(change)
		require.ErrorContains(t, r.Migrate(t.Context(), cluster.Migrate{Move: cluster.Move{VM: vm.Name, From: "pve1", To: "pve2"}, UUID: vm.UUID}), refusal)
		require.Empty(t, r.Exchanges("POST"))
	}
}

func TestARunningContainerIsNotMovedUnasked(t *testing.T) {
	r := newRig(t, func(c *pve.Cluster, _ *Config) { c.AddContainer(101, "pve1", 1, 1) })
	require.ErrorContains(t, r.move("101-ct", "pve2"), "restarts it")
}
