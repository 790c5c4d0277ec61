package libvirt_test

import (
	"fmt"
	"net/url"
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
