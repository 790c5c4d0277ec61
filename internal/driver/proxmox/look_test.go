package proxmox

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
	pve "github.com/snugvm/snug/internal/driver/proxmox/proxmoxtest"
)

func TestWhatKeepsAGuestFromMoving(t *testing.T) {
	second := func(change func(*pve.Node)) setUp {
		return func(c *pve.Cluster, _ *Config) { change(c.Node("pve2")) }
	}
	localDisk := setting("scsi0", "local-lvm:vm-100-disk-0,size=8G")
	optIn := func(_ *pve.Cluster, config *Config) { config.MoveLocalDisks = true }
	onNodes := func(nodes string, strict int) setUp {
		return managed(pve.Object{"rule": "r", "type": "node-affinity", "resources": "vm:100", "nodes": nodes, "strict": strict})
	}
	for name, test := range map[string]struct {
		setUps []setUp
		// refusal is why it cannot move to pve2. Unless it is pinned, it can move to pve3.
		refusal string
		pinned  bool
	}{
		"lock":        {[]setUp{setting("lock", "backup")}, "locked: backup", true},
		"PCI":         {[]setUp{setting("hostpci0", "0000:01:00")}, "hostpci0", true},
		"USB":         {[]setUp{setting("usb0", "spice"), setting("usb1", "host=1-2")}, "usb1", true},
		"raw disk":    {[]setUp{setting("scsi1", "/dev/disk/by-path/pci-0000:00:17.0,size=1T")}, "scsi1", true},
		"local ISO":   {[]setUp{setting("ide2", "local-lvm:iso/a.iso,media=cdrom"), optIn}, "local ISO", true},
		"local disk":  {[]setUp{localDisk}, "local storage local-lvm", true},
		"no space":    {[]setUp{localDisk, optIn, second(func(n *pve.Node) { n.LocalFreeBytes = 7 * pve.GiB })}, "short of space", false},
		"ignore tag":  {[]setUp{setting("tags", "a;plb_ignore_x")}, "plb_ignore_x", true},
		"pin tags":    {[]setUp{setting("tags", "plb_pin_pve1;plb_pin_pve3")}, "plb_pin", false},
		"bridge":      {[]setUp{second(func(n *pve.Node) { n.Bridges = nil })}, "bridge:vmbr0", false},
		"CPU level":   {[]setUp{second(func(n *pve.Node) { n.Flags = "vmx sse4_2 popcnt" })}, "cpu:aes", false},
		"CPU vendor":  {[]setUp{second(func(n *pve.Node) { n.Flags = "svm sse4_2 popcnt aes" })}, "cpu:vmx", false},
		"host CPU":    {[]setUp{setting("cpu", "cputype=host"), second(func(n *pve.Node) { n.Flags = "vmx aes" })}, "features of its CPU", false},
		"few cores":   {[]setUp{second(func(n *pve.Node) { n.Cores = 2 })}, "vCPUs", false},
		"older":       {[]setUp{second(func(n *pve.Node) { n.Version = "9.0.11" })}, "older release", false},
		"maintenance": {[]setUp{second(func(n *pve.Node) { n.Maintenance = true })}, "not up", false},
		"full":        {[]setUp{func(c *pve.Cluster, _ *Config) { c.AddVM(101, "pve2", 1, 126) }}, "free memory", false},
		"HA strict":   {[]setUp{onNodes("pve1,pve3", 1)}, "HA rule r", false},
		"HA negative": {[]setUp{managed(pve.Object{"rule": "r", "resources": "vm:100", "nodes": "pve2", "affinity": "negative"})}, "HA rule r", false},
		"HA failback": {[]setUp{onNodes("pve1:2,pve2:1", 0)}, "keeps it on this node", true},
		"HA together": {[]setUp{managed(pve.Object{"rule": "r", "resources": "vm:100,vm:101", "affinity": "positive"})}, "other guests", true},
		"HA balances": {[]setUp{managed(), func(c *pve.Cluster, _ *Config) { c.Options["crs"] = pve.Object{"ha-auto-rebalance": 1} }}, "balances", true},
		"HA group": {[]setUp{managed(), func(c *pve.Cluster, _ *Config) {
			c.Old, c.Guests[100].Group, c.HAGroups = true, "g", []pve.Object{{"group": "g", "nodes": "pve1,pve3", "restricted": 1}}
		}}, "HA rule g", false},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, test.setUps...)
			require.Equal(t, test.pinned, r.sighting("100-vm").VM.Pinned)
			require.ErrorContains(t, r.move("100-vm", "pve2"), test.refusal)
			require.Empty(t, r.Exchanges("POST"))
			if !test.pinned {
				require.NoError(t, r.move("100-vm", "pve3"))
			}
		})
	}
}

func TestRulesCarryOver(t *testing.T) {
	r := newRig(t, setting("tags", "plb_affinity_a;plb_anti_affinity_alone"), managed(pve.Object{"rule": "r", "resources": "vm:100,ct:102,vm:7", "affinity": "negative"}),
		func(c *pve.Cluster, _ *Config) {
			c.AddVM(101, "pve2", 1, 1).Settings["tags"] = "plb_affinity_a"
			c.AddContainer(102, "pve3", 1, 1)
		})
	require.Equal(t, []cluster.Rule{{Apart: []string{"100-vm", "102-ct"}}, {Together: []string{"100-vm", "101-vm"}}}, r.look()[0].Rules)
	require.True(t, r.sighting("100-vm").VM.SelfHealing)
}

func TestWhatKeepsANodeOn(t *testing.T) {
	ceph := []pve.Object{{"storage": "fast", "type": "rbd"}}
	for name, test := range map[string]struct {
		change func(*pve.Cluster)
		on     []string
	}{
		"nothing":         {func(*pve.Cluster) {}, nil},
		"Ceph":            {func(c *pve.Cluster) { c.Storages, c.Ceph = ceph, pve.Object{"osd": []pve.Object{{"hostname": "pve2"}}} }, []string{"pve2"}},
		"Ceph for others": {func(c *pve.Cluster) { c.Ceph = pve.Object{"osd": []pve.Object{{"hostname": "pve3"}}} }, []string{"pve3"}},
		"silent Ceph":     {func(c *pve.Cluster) { c.Storages = ceph }, []string{"pve2", "pve3"}},
		"external Ceph": {func(c *pve.Cluster) {
			c.Storages = []pve.Object{{"storage": "a", "type": "rbd", "monhost": "192.0.2.99"}}
		}, nil},
		"NFS": {func(c *pve.Cluster) {
			c.Storages = []pve.Object{{"storage": "a", "type": "nfs", "server": "192.0.2.3"}}
		}, []string{"pve3"}},
		"replicas":     {func(c *pve.Cluster) { c.Replication = []pve.Object{{"guest": 100, "target": "pve2"}} }, []string{"pve2"}},
		"QDevice":      {func(c *pve.Cluster) { c.QDevice["State"] = "Connected" }, []string{"pve2", "pve3"}},
		"hidden guest": {func(c *pve.Cluster) { c.Guests[100].Hidden = true }, []string{"pve2", "pve3"}},
		"one pool":     {func(c *pve.Cluster) { c.OnlyPool = true }, []string{"pve2", "pve3"}},
	} {
		t.Run(name, func(t *testing.T) {
			on := map[string]bool{}
			for _, view := range newRig(t, func(c *pve.Cluster, _ *Config) { test.change(c) }).look() {
				require.Equal(t, name == "hidden guest" || name == "one pool", view.Partial)
				require.Equal(t, 1, view.Host.Votes)
				if view.Host.AlwaysOn {
					on[view.Host.Name] = true
				}
			}
			require.Equal(t, append([]string{"pve1"}, test.on...), slices.Sorted(maps.Keys(on)), "pve1 is the endpoint")
		})
	}
}

func TestMissingMeansUnknown(t *testing.T) {
	r := newRig(t, fault("qemu/{vmid}/config", pve.Fault{Refusal: "got timeout"}), func(c *pve.Cluster, _ *Config) {
		delete(c.Guests, 9000)
		c.AddVM(101, "pve3", 1, 1)
		c.Node("pve3").Offline = true
	})
	views := r.look()
	require.True(t, views[0].Partial && views[0].VMs[0].VM.Pinned)
	require.True(t, views[2].Partial)
	require.Equal(t, cluster.HostLost, views[2].Host.State)
	require.Zero(t, views[2].Reading)
	require.False(t, r.look()[0].Partial)
}

func TestSamplesKeepNeedFromFootprintAndDropAReset(t *testing.T) {
	r := newRig(t, func(c *pve.Cluster, _ *Config) { c.AddContainer(101, "pve1", 1, 2) })
	level := func(name string, metric cluster.Metric) cluster.Maybe {
		if value, known := r.sighting(name).Reading.Levels.Get(metric); known {
			return cluster.Known(value)
		}
		return cluster.Maybe{}
	}
	require.Equal(t, cluster.Known(0.4), level("100-vm", cluster.MetricCPU))
	require.Equal(t, cluster.Known(4*pve.GiB), level("100-vm", cluster.MetricFootprint))
	require.Zero(t, level("100-vm", cluster.MetricMemory))
	require.Equal(t, cluster.Known(pve.GiB), level("101-ct", cluster.MetricMemory))

	r.With(func(c *pve.Cluster) { c.Guests[100].Uptime, c.Guests[100].Received = 1010, 500 })
	for range 2 {
		require.Equal(t, cluster.Known(50), level("100-vm", cluster.MetricNetworkIn))
	}
	r.With(func(c *pve.Cluster) { c.Guests[100].Uptime, c.Guests[100].Received = 5, 900 })
	require.Zero(t, level("100-vm", cluster.MetricNetworkIn))
}
