package e2e

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	virt "github.com/digitalocean/go-libvirt"
	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/control"
	"github.com/snugvm/snug/internal/driver/guesttest"
	"github.com/snugvm/snug/internal/driver/libvirt"
)

// hypervisor is a real libvirt host with its monitor, which goes off and on with it.
type hypervisor struct {
	*guesttest.Host
	mutex   sync.Mutex // the BMC switches it from a goroutine of its own
	monitor *daemon
}

func (h *hypervisor) machine() guesttest.Machine {
	host := h.Machine()
	cut := func() {
		h.mutex.Lock()
		defer h.mutex.Unlock()
		_ = h.monitor.stop(syscall.SIGKILL)
		host.Cut()
	}
	return guesttest.Machine{IsOn: host.IsOn, Cut: cut, Shutdown: cut, On: func() {
		h.mutex.Lock()
		defer h.mutex.Unlock()
		if !host.IsOn() {
			host.On()
			h.monitor.start()
		}
	}}
}

// guests asks libvirt itself what runs on the host.
func (h *hypervisor) guests(t *testing.T) (names []string) {
	reader, err := libvirt.New(libvirt.Config{URI: h.URI, ReadOnly: true})
	require.NoError(t, err)
	defer reader.Close()
	views, err := reader.Look(t.Context())
	require.NoError(t, err)
	for _, seen := range views[0].VMs {
		if seen.End == nil {
			names = append(names, seen.VM.Name)
		}
	}
	return names
}

// sending reports whether some guest's memory is on its way to another host.
func (h *hypervisor) sending(t *testing.T) bool {
	uri, err := url.Parse(h.URI)
	require.NoError(t, err)
	client, err := virt.ConnectToURI(uri)
	require.NoError(t, err)
	defer func() { _ = client.Disconnect() }()
	domains, _, err := client.ConnectListAllDomains(1, virt.ConnectListDomainsActive)
	require.NoError(t, err)
	return slices.ContainsFunc(domains, func(domain virt.Domain) bool {
		_, _, _, _, sent, _, _, _, _, _, _, _, _ := client.DomainGetJobInfo(domain)
		return sent > 0
	})
}

// startHypervisors starts a site on two libvirt hosts, of which b has a BMC.
func startHypervisors(t *testing.T) (s *site, a, b *hypervisor) {
	hosts := guesttest.NewCluster(t, "a", "b")
	a, b = &hypervisor{Host: hosts.Hosts[0]}, &hypervisor{Host: hosts.Hosts[1]}
	bmc := guesttest.StartBMC(t, b.machine())

	s = newSite(t, 1)
	config, err := os.OpenFile(filepath.Join(s.dir, "placer", "snug.yaml"), os.O_APPEND|os.O_WRONLY, 0)
	require.NoError(t, err)
	fmt.Fprintf(config, "  lost_after: 15s\n  consolidation: {interval: 2s, boot: 60s, min_on: 0, min_off: 0}\n")
	fmt.Fprintf(config, "  power: {b: {ipmi: {address: %q, user: %s, password_file: %s, cipher_suite: 3}}}\n", bmc.Address, bmc.User, writeFile(t, "%s", bmc.Password))
	require.NoError(t, config.Close())
	s.start()

	guest := hosts.Guest
	for _, h := range []*hypervisor{a, b} {
		h.monitor = s.addHost(h.Name, fmt.Sprintf(`capacity: {cpu: 16, memory: 512MiB}, power: [100, 200], report_interval: 1s,
			drivers: {libvirt: {uri: %[1]q, address: %[1]q, bridge: %s, dir: %[3]s/guests, shared_paths: [%[3]s], emulate: true, unsafe_migration: true, shutdown_timeout: 3s,
			images: {box: {root: %s}, tiny: {disk: %s, kernel: %s, initrd: %s, kernel_arguments: %q, min_memory: 192MiB}}}}`,
			h.URI, guesttest.Bridge, hosts.Shared, guest.Root, guest.Disk, guest.Kernel, guest.Initrd, guesttest.KernelArguments))
		await(t, "its driver", func() bool { return len(ask[control.HostStatus](s.operator, "hosts", h.Name).Kinds) > 0 })
	}
	return s, a, b
}

// requireCounting waits for a guest's next tick. Had it ever run twice or restarted, its count would show it.
func requireCounting(t *testing.T, u user, name string) {
	t.Helper()
	before := -1
	await(t, name+" to count on", func() bool {
		output, err := u.try("logs", name)
		ticks := guesttest.Ticks([]byte(output))
		for i, tick := range ticks {
			require.Equal(t, i+1, tick)
		}
		if err == nil && before < 0 {
			before = len(ticks)
		}
		return err == nil && len(ticks) > before
	})
}

func TestRealGuestsAreConsolidatedAndAHostSleeps(t *testing.T) {
	s, a, b := startHypervisors(t)
	olga := s.operator
	moving := func(host string) bool {
		return slices.ContainsFunc(ask[control.HostStatus](olga, "hosts", host).VMs, func(vm control.VMStatus) bool { return vm.MovingTo != "" })
	}
	olga.snug("consolidation", "pause")
	olga.snug("host", "wake-test", "b")
	olga.snug("host", "allow-power", "b")

	t.Log("a VM starts on each host")
	var vms []string
	for _, hosts := range [][2]string{{"a", "b"}, {"b", "a"}} {
		olga.snug("host", "drain", hosts[1])
		olga.snug("submit", writeFile(t, "tasks: [{name: on-%s, kind: kvm, image: tiny, category: web, resources: {cpu: 1, memory: 192MiB}}]", hosts[0]))
		task := olga.awaitState("on-"+hosts[0], cluster.TaskRunning)
		require.Equal(t, hosts[0], task.Host)
		olga.snug("host", "undrain", hosts[1])
		requireCounting(t, olga, task.Name)
		vms = append(vms, task.Attempt().String())
	}

	t.Log("they are brought together, though the placer is killed during the move, and b is switched off")
	b.ThrottleLink("8mbit")
	olga.snug("consolidation", "resume")
	await(t, "a move off b", func() bool { return moving("b") && b.sending(t) })
	require.Error(t, s.placer.stop(syscall.SIGKILL))
	b.ThrottleLink("")
	s.placer.start()
	await(t, "b to be off", func() bool { return !b.IsOn() })
	require.ElementsMatch(t, vms, a.guests(t))
	require.Equal(t, "a", ask[cluster.Task](olga, "tasks", "on-b").Host)
	requireCounting(t, olga, "on-b")

	t.Log("a container that does not fit on a wakes b, and runs until its lease ends")
	olga.snug("submit", writeFile(t, `tasks: [{name: box, kind: lxc, image: box, category: cache, lease: 5s,
		resources: {cpu: 1, memory: 256MiB}, command: [/bin/sleep, "600"]}]`))
	require.Equal(t, "b", olga.awaitState("box", cluster.TaskRunning).Host)
	olga.snug("consolidation", "pause")
	olga.snug("host", "forbid-power", "b")
	olga.awaitState("box", cluster.TaskExpired)
	require.Empty(t, b.guests(t))
	require.Contains(t, olga.snug("export"), "box")

	t.Log("moves that are cut off by killing the monitor leave one copy of each VM")
	a.ThrottleLink("8mbit")
	olga.snug("host", "drain", "a")
	olga.snug("consolidation", "resume")
	await(t, "a move off a", func() bool { return moving("a") && a.sending(t) })
	olga.snug("consolidation", "pause")
	require.Error(t, a.monitor.stop(syscall.SIGKILL))
	a.ThrottleLink("")
	a.monitor.start()
	await(t, "the moves to be settled", func() bool { return !moving("a") })
	require.ElementsMatch(t, vms, slices.Concat(a.guests(t), b.guests(t)))
	for _, name := range []string{"on-a", "on-b"} {
		requireCounting(t, olga, name)
		task := olga.awaitState(name, cluster.TaskRunning)
		require.Contains(t, map[string]*hypervisor{"a": a, "b": b}[task.Host].guests(t), task.Attempt().String())
	}
	t.Log(olga.snug("actions"))

	t.Log("a VM that has moved still makes a run for the predictor")
	olga.snug("cancel", "on-b")
	used := olga.awaitState("on-b", cluster.TaskCancelled).Used
	require.Positive(t, used.CPUSeconds.Or(0))
	require.Positive(t, used.PeakMemoryBytes.Or(0))
	require.Positive(t, used.DiskWriteBytes.Or(0))
}

func TestThreeRoutersLearnRoutesAndPing(t *testing.T) {
	guesttest.Require(t, "bwrap", "vtysh")
	me := localUser(t)
	up := startDaemon(t, "", me.env, "snug", "up", "--listen", "127.0.0.1:0", "--config", writeFile(t, "monitor: {drivers: {router: {}}}"))
	up.awaitOutput("snug is up")
	me.snug("submit", "../examples/lab.yaml")
	me.awaitState("ospf-lab", cluster.TaskRunning)
	t.Cleanup(func() {
		me.snug("cancel", "ospf-lab")
		me.awaitState("ospf-lab", cluster.TaskCancelled)
	})
	await(t, "r1 to learn the way to r3", func() bool {
		return strings.Contains(me.snug("console", "ospf-lab", "r1", "show ip route ospf"), "10.255.0.3/32")
	})
	await(t, "r3 to answer", func() bool {
		return strings.Contains(me.snug("console", "ospf-lab", "r1", "ping 10.255.0.3"), " 0% packet loss")
	})
}
