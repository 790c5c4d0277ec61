package proxmox

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
	pve "github.com/snugvm/snug/internal/driver/proxmox/proxmoxtest"
)

// rig is a driver on three nodes. The VM 100 and both templates are on pve1.
type rig struct {
	*Driver
	*pve.Server
	t *testing.T
}

type setUp func(*pve.Cluster, *Config)

func newRig(t *testing.T, setUps ...setUp) *rig {
	c := pve.New(3)
	c.AddVM(100, "pve1", 4, 8)
	c.AddVM(9000, "pve1", 1, 1).MakeTemplate()
	c.AddContainer(9001, "pve1", 1, 1).MakeTemplate()
	config := Config{Images: map[string]Image{"kvm": {Templates: []int{9000}}, "lxc": {Templates: []int{9001}, Storage: "nas"}}}
	for _, change := range setUps {
		change(c, &config)
	}
	r := &rig{Server: pve.Start(t, c), t: t}
	config.Endpoints, config.TokenFile, config.CAFile = append(config.Endpoints, r.URL), r.TokenFile, r.CAFile
	r.open(config)
	return r
}

// open puts a new driver in place, as after a restart.
func (r *rig) open(config Config) {
	d, err := New(config)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { d.Close() })
	r.Driver, d.poll = d, time.Millisecond
}

func (r *rig) look() []driver.View {
	views, err := r.Look(r.t.Context())
	require.NoError(r.t, err)
	return views
}

func (r *rig) sighting(name string) *driver.Sighting {
	for _, view := range r.look() {
		for _, sighting := range view.VMs {
			if sighting.VM.Name == name {
				return &sighting
			}
		}
	}
	return nil
}

func (r *rig) move(name, to string) error {
	return r.Migrate(r.t.Context(), cluster.Migrate{Move: cluster.Move{VM: name, From: "pve1", To: to}})
}

// clones returns the guests with snug's IDs.
func (r *rig) clones() (clones []*pve.Guest) {
	r.With(func(c *pve.Cluster) {
		for id, g := range c.Guests {
			if id >= r.config.FirstID {
				clones = append(clones, g)
			}
		}
	})
	return clones
}

func setting(key, value string) setUp {
	return func(c *pve.Cluster, _ *Config) { c.Guests[100].Settings[key] = value }
}

func fault(route string, faults ...pve.Fault) setUp {
	return func(c *pve.Cluster, _ *Config) { c.Faults[route] = faults }
}

func managed(rules ...pve.Object) setUp {
	return func(c *pve.Cluster, _ *Config) { c.Guests[100].Managed, c.HARules = true, rules }
}

func start(task string, kind cluster.Kind) cluster.Start {
	return cluster.Start{
		Attempt: cluster.Attempt{Task: task, Number: 1}, Host: "pve2", User: "ada",
		Request: cluster.Request{Name: "a & b\nc", Kind: kind, Workload: cluster.Workload{Image: string(kind)}},
		Spec:    cluster.Spec{CPU: 1.5, MemoryBytes: 2 * pve.GiB, DiskBytes: 10 * pve.GiB},
	}
}
