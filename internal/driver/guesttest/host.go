package guesttest

import (
	_ "embed" // for the scripts
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// Bridge is the bridge that every host has. It reaches the other hosts and nothing else.
const Bridge = "br0"

//go:embed host_init.sh
var hostInit string

// Cluster is a few libvirt hosts on a switch of their own.
type Cluster struct {
	Hosts []*Host
	// Shared is a directory that all hosts see. libvirt cannot tell that it is
	// shared, so moving a guest with a disk in it takes the unsafe flag.
	Shared string
	// Guest lies in Shared.
	Guest Guest
}

// Host is a real libvirtd in its own network, mount, process and cgroup namespaces.
type Host struct {
	Name string
	// URI reaches its QEMU driver, from the test and from the other hosts.
	URI string

	t                       testing.TB
	dir, namespace, address string
	cgroups                 map[string]string // by controller

	mutex   sync.Mutex
	running *exec.Cmd
}

// NewCluster starts a host for each name, and returns once all answer.
func NewCluster(t testing.TB, names ...string) *Cluster {
	t.Helper()
	Require(t, "ip", "unshare", "libvirtd", "qemu-system-x86_64", "genisoimage")
	dir := openDir(t)
	cluster := &Cluster{Shared: filepath.Join(dir, "shared")}
	cluster.Guest = BuildGuest(t, cluster.Shared)

	hub := newNamespace(t, filepath.Base(dir))
	for i, name := range names {
		host := &Host{Name: name, t: t, dir: filepath.Join(dir, name), address: fmt.Sprintf("198.18.0.%d", i+1)}
		host.URI = "qemu+unix:///system?socket=" + host.socket()
		host.namespace = newNamespace(t, hub+"-"+name)
		shell(t, `mkdir "$5"
			ip -n "$1" link add "$3" type veth peer name uplink netns "$2"
			ip -n "$1" link set "$3" master br0 up
			ip -n "$2" link set uplink master br0 up
			ip -n "$2" address add "$4/24" dev br0`, hub, host.namespace, fmt.Sprint("port", i), host.address, host.dir)
		host.cgroups = newCgroups(t, host.namespace)
		t.Cleanup(host.shutDown)
		require.NoError(t, host.powerOn())
		cluster.Hosts = append(cluster.Hosts, host)
	}
	for _, host := range cluster.Hosts {
		host.Start()
	}
	return cluster
}

func newNamespace(t testing.TB, name string) string {
	t.Helper()
	shell(t, `ip netns add "$1"`, name)
	t.Cleanup(func() { shell(t, `ip netns delete "$1"`, name) })
	shell(t, `ip -n "$1" link set lo up; ip -n "$1" link add br0 up type bridge`, name)
	return name
}

// Start boots the host unless it is on, and waits until libvirt listens.
// As after a power cut, its guests are still defined and none runs.
func (h *Host) Start() {
	h.t.Helper()
	require.NoError(h.t, h.powerOn())
	Await(h.t, func() error {
		connection, err := net.Dial("unix", h.socket())
		if err != nil {
			return err
		}
		return connection.Close()
	})
}

// Kill cuts the host's power: libvirtd and all guests end at once.
func (h *Host) Kill() {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.running == nil {
		return
	}
	// unshare ends only after its child, which ends only after all else in its namespace.
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%[1]d/task/%[1]d/children", h.running.Process.Pid))
	first := h.running.Process.Pid
	_, _ = fmt.Sscan(string(children), &first)
	_ = syscall.Kill(first, syscall.SIGKILL)
	_ = h.running.Wait()
	h.running = nil
}

// IsOn reports whether the host has power.
func (h *Host) IsOn() bool {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return h.running != nil
}

// ThrottleLink limits what the host sends to a rate such as "8mbit", so that a move lasts. "" lifts the limit.
func (h *Host) ThrottleLink(rate string) {
	h.t.Helper()
	if rate == "" {
		shell(h.t, `tc -n "$1" qdisc delete dev uplink root`, h.namespace)
		return
	}
	shell(h.t, `tc -n "$1" qdisc replace dev uplink root tbf rate "$2" burst 128k latency 100ms`, h.namespace, rate)
}

func (h *Host) socket() string { return filepath.Join(h.dir, "run/libvirt/libvirt-sock") }

func (h *Host) powerOn() error {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.running != nil {
		return nil
	}
	var controllers, groups []string
	for controller, group := range h.cgroups {
		controllers, groups = append(controllers, controller), append(groups, group)
	}
	log, err := os.OpenFile(filepath.Join(h.dir, "host.log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	command := exec.Command("sh", "-ec", `for group in $0; do echo $$ >"$group/cgroup.procs"; done; exec "$@"`, strings.Join(groups, " "),
		"setpriv", "--pdeathsig", "KILL", "ip", "netns", "exec", h.namespace,
		"unshare", "--mount", "--uts", "--pid", "--cgroup", "--fork", "--kill-child", "--mount-proc",
		"sh", "-c", hostInit, "init", h.dir, h.Name, h.address, strings.Join(controllers, " "))
	command.Stdout, command.Stderr = log, log
	if err := command.Start(); err != nil {
		return err
	}
	h.running = command
	return nil
}

func (h *Host) shutDown() {
	h.Kill()
	if h.t.Failed() {
		log, _ := os.ReadFile(filepath.Join(h.dir, "host.log"))
		h.t.Logf("the end of %s's log:\n%s", h.Name, log[max(0, len(log)-2000):])
	}
}

// newCgroups makes a group below the test's own for each version 1 controller that libvirt uses.
func newCgroups(t testing.TB, name string) map[string]string {
	t.Helper()
	own, err := os.ReadFile("/proc/self/cgroup")
	require.NoError(t, err)
	groups := map[string]string{}
	for line := range strings.Lines(string(own)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if !slices.Contains([]string{"cpu", "cpuacct", "cpu,cpuacct", "memory", "devices", "freezer"}, fields[1]) {
			continue
		}
		group := filepath.Join("/sys/fs/cgroup", fields[1], fields[2], name)
		require.NoError(t, os.Mkdir(group, 0o755))
		t.Cleanup(func() { Await(t, func() error { return removeCgroup(group) }) })
		groups[fields[1]] = group
	}
	require.NotEmpty(t, groups, "test hosts need the cgroup v1 controllers")
	return groups
}

func removeCgroup(group string) error {
	entries, err := os.ReadDir(group)
	for _, entry := range slices.DeleteFunc(entries, func(entry fs.DirEntry) bool { return !entry.IsDir() }) {
		err = errors.Join(err, removeCgroup(filepath.Join(group, entry.Name())))
	}
	return errors.Join(err, os.Remove(group))
}
