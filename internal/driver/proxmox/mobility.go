package proxmox

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/snugvm/snug/internal/cluster"
)

// The prefixes of features.
const (
	cpuFeature     = "cpu:"
	bridgeFeature  = "bridge:"
	storageFeature = "storage:"
)

// vendorFlags tell Intel from AMD, between which a running VM cannot safely move.
var vendorFlags = []string{"vmx", "svm"}

// modelFlags are the flags that set apart the CPU models that are tied to no one processor.
var modelFlags = map[string][]string{
	"": nil, "kvm64": nil, "qemu64": nil, "kvm32": nil, "qemu32": nil,
	"x86-64-v2":     {"sse4_2", "popcnt"},
	"x86-64-v2-AES": {"sse4_2", "popcnt", "aes"},
	"x86-64-v3":     {"aes", "avx2", "bmi2", "fma", "movbe"},
	"x86-64-v4":     {"aes", "avx2", "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"},
}

// features lists what the node offers of all that a guest may need.
func (n *node) features() (features []string) {
	for _, flag := range slices.Concat(append(slices.Collect(maps.Values(modelFlags)), vendorFlags)...) {
		if n.has(flag) {
			features = append(features, cpuFeature+flag)
		}
	}
	for _, bridge := range n.bridges {
		features = append(features, bridgeFeature+bridge)
	}
	for name, store := range n.storages {
		if store.Status == "available" {
			features = append(features, storageFeature+name)
		}
	}
	return features
}

// mobility works out where one guest may go. It reads only what a read-only token can.
type mobility struct {
	*survey
	config *Config
	guest  *guest
	vm     cluster.VM
}

// describe returns the guest as a VM.
func (d *Driver) describe(s *survey, g *guest) cluster.VM {
	m := mobility{s, &d.config, g, cluster.VM{
		Name: g.name(), Host: g.Node, Kind: g.kind(), UUID: g.uuid(), SelfHealing: g.isManaged(), SharedDisk: g.settings != nil,
		Demand: cluster.Resources{cluster.CPU: g.MaxCPU.Or(0), cluster.Memory: g.MaxMemory.Or(0)},
	}}
	switch {
	case g.settings == nil:
		m.pin("its configuration could not be read")
	case g.lock() != "":
		m.pin("it is locked: " + printable(g.lock()))
	case g.Status != "running":
		m.pin("it is " + printable(g.Status))
	}
	m.obeyTags()
	m.checkDevices()
	m.checkDisks()
	m.obeyHA()
	if g.Type == qemu {
		m.checkProcessor()
	} else if !d.config.RestartContainers {
		m.pin("moving a container restarts it")
	}
	for _, key := range g.numbered("net") {
		if bridge := g.settings[key].property("bridge", false); bridge != "" {
			m.need(bridgeFeature, bridge)
		}
	}
	m.vm.Needs = sortedSet(m.vm.Needs)
	return m.vm
}

func (m *mobility) pin(reason string) {
	m.vm.Pinned, m.vm.PinnedBecause = true, cmp.Or(m.vm.PinnedBecause, reason)
}

// tie pins a guest that no other node could even boot.
func (m *mobility) tie(reason string) {
	m.pin(reason)
	m.vm.SharedDisk = false
}

func (m *mobility) need(prefix string, names ...string) {
	for _, name := range names {
		m.vm.Needs = append(m.vm.Needs, prefix+name)
	}
}

// bar keeps the guest off the other nodes that are unfit. Its own is never barred, so no move is forced.
func (m *mobility) bar(reason string, unfit func(*node) bool) {
	for name, n := range m.nodes {
		if name != m.guest.Node && m.vm.Barred[name] == "" && unfit(n) {
			if m.vm.Barred == nil {
				m.vm.Barred = map[string]string{}
			}
			m.vm.Barred[name] = reason
		}
	}
}

// obeyTags follows ProxLB's tags, apart from those that are rules.
func (m *mobility) obeyTags() {
	var allowed []string
	for _, tag := range m.guest.Tags.list() {
		if name, pins := strings.CutPrefix(tag, "plb_pin_"); pins {
			allowed = append(allowed, strings.ToLower(name))
		} else if strings.HasPrefix(tag, "plb_ignore") {
			m.pin("it has the tag " + tag)
		}
	}
	m.bar("ruled out by a plb_pin tag", func(n *node) bool { return allowed != nil && !slices.Contains(allowed, strings.ToLower(n.Node)) })
}

func (m *mobility) checkDevices() {
	for _, key := range m.guest.numbered("hostpci", "usb", "serial", "parallel", "dev", "virtiofs", "ivshmem", "amd-sev", "intel-tdx") {
		value := m.guest.settings[key]
		if isVirtual := value == "socket" || value.property("host", true) == "spice"; !isVirtual {
			m.tie("it uses a device of its host: " + key)
		}
	}
	if raw := string(m.guest.settings["lxc"]); strings.Contains(raw, "lxc.mount.entry") {
		m.tie("it uses a device or a directory of its host: lxc.mount.entry")
	}
	if m.guest.settings["vga"].property("clipboard", false) == "vnc" {
		m.pin("a VNC clipboard cannot move")
	}
}

var diskKeys = []string{"ide", "sata", "scsi", "virtio", "efidisk", "tpmstate", "rootfs", "mp", "unused"}

func (m *mobility) checkDisks() {
	g, localBytes := m.guest, map[string]float64{}
	for _, key := range g.numbered(diskKeys...) {
		disk := g.settings[key]
		volume := cmp.Or(disk.property("file", true), disk.property("volume", false))
		name, file, isVolume := strings.Cut(volume, ":")
		if volume == "none" || disk.property("shared", false) == "1" {
			continue
		} else if !isVolume || strings.HasPrefix(volume, "/") {
			m.tie("it uses a disk or a directory of its host: " + key)
			continue
		}
		m.need(storageFeature, name)
		switch {
		// A cloud-init drive is made afresh on the target.
		case m.nodes[g.Node].storages[name].Shared.isSet() || strings.Contains(file, "-cloudinit"):
		case disk.property("media", false) == "cdrom":
			m.tie("it has a local ISO in " + key)
		case strings.Contains(file, "base-"):
			m.tie("it is a linked clone on local storage")
		default:
			localBytes[name] += diskBytes(disk)
		}
	}
	if len(localBytes) > 0 {
		m.checkLocalDisks(localBytes)
	}
}

// diskBytes returns a disk's size, or 0 if it is not stated. Proxmox's K, M, G and T are powers of 1024.
func diskBytes(disk text) float64 {
	size := disk.property("size", false)
	if strings.ContainsAny(size, "KMGT") {
		size += "iB"
	}
	bytes, _ := humanize.ParseBytes(size)
	return float64(bytes)
}

func (m *mobility) checkLocalDisks(bytesOn map[string]float64) {
	replicas, names := m.replicas[m.guest.id()], slices.Sorted(maps.Keys(bytesOn))
	if !m.config.MoveLocalDisks {
		m.pin("it has a disk on the local storage " + names[0])
	}
	if replicas != nil {
		m.bar("without a replica of its disks", func(n *node) bool { return !slices.Contains(replicas, n.Node) })
		return
	}
	m.vm.SharedDisk = false
	if m.guest.settings["parent"] != "" {
		m.pin("it has snapshots on local storage")
	}
	for _, name := range names {
		m.bar("short of space on "+name, func(n *node) bool {
			store := n.storages[name]
			return !m.vm.Pinned && store.MaxDisk.Or(0)-store.Disk.Or(0) < bytesOn[name]
		})
	}
}

// checkProcessor does what Proxmox leaves undone: it starts a move to a CPU that the guest cannot run on.
func (m *mobility) checkProcessor() {
	source, setting := m.nodes[m.guest.Node], m.guest.settings["cpu"]
	if source.readAt.IsZero() {
		m.pin("its host's CPU is unknown")
	}
	for _, flag := range vendorFlags {
		if source.has(flag) {
			m.need(cpuFeature, flag)
		}
	}
	flags, generic := modelFlags[setting.property("cputype", true)]
	m.need(cpuFeature, flags...)
	// Any other model may use whatever its host has.
	if !generic || strings.Contains(setting.property("flags", false), "+") {
		m.bar("without some features of its CPU", func(n *node) bool {
			return slices.ContainsFunc(source.flags, func(flag string) bool { return !n.has(flag) }) || len(source.flags) == 0 && n.model != source.model
		})
	}
	m.bar("smaller than its number of vCPUs", func(n *node) bool { return n.online && n.MaxCPU.Or(0) < m.guest.MaxCPU.Or(0) })
	m.bar("on an older release of Proxmox", func(n *node) bool { return n.online && slices.Compare(n.version, source.version) < 0 })
}

// rules returns those of HA and of ProxLB's tags, among the guests. Each is listed by the node of its first member.
func (s *survey) rules(guests []*guest) map[string][]cluster.Rule {
	type group struct {
		name  string
		apart bool
	}
	members := map[group][]*guest{}
	for _, g := range guests {
		for _, tag := range sortedSet(g.Tags.list()) {
			if apart := strings.HasPrefix(tag, "plb_anti_affinity"); apart || strings.HasPrefix(tag, "plb_affinity") {
				members[group{tag, apart}] = append(members[group{tag, apart}], g)
			}
		}
		for _, rule := range s.ha.rules {
			if key := (group{"ha " + rule.Name, rule.Affinity == "negative"}); rule.Nodes == "" && slices.Contains(rule.members, g.service()) {
				members[key] = append(members[key], g)
			}
		}
	}
	rules := map[string][]cluster.Rule{}
	for _, key := range slices.SortedFunc(maps.Keys(members), func(a, b group) int { return cmp.Compare(a.name, b.name) }) {
		var names []string
		for _, g := range members[key] {
			names = append(names, g.name())
		}
		switch first := members[key][0].Node; {
		case len(names) < 2:
		case key.apart:
			rules[first] = append(rules[first], cluster.Rule{Apart: names})
		default:
			rules[first] = append(rules[first], cluster.Rule{Together: names})
		}
	}
	return rules
}

func sortedSet(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}
