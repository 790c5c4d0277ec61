package proxmoxtest

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// GiB is in bytes.
const GiB = 1 << 30

// Cluster is all that the stand-in knows. It has the storages "local-lvm" on each node and "nas", which is shared.
type Cluster struct {
	Nodes  []*Node
	Guests map[int]*Guest
	// Storages are listed besides those two. These and the rest are as the API gives them.
	Storages, Replication, HARules, HAGroups []Object
	Options, QDevice, Ceph                   Object

	// Old is release 8: groups instead of rules, coarse history, and errors only in the reason phrase.
	Old bool
	// Auditor refuses all that the role PVEAuditor may not do. OnlyPool gives that role for one pool's guests alone.
	Auditor, OnlyPool bool
	// Lagging freezes the guests' numbers and states in the list of resources.
	Lagging bool
	// Warns ends every task with warnings. HAIgnores drops the moves that are filed with the HA manager.
	Warns, HAIgnores bool
	// Hangs leaves moves running until their task is stopped.
	Hangs bool
	// Faults befall the next requests whose method and path contain the key.
	Faults      map[string][]Fault
	KeepReplies bool

	tasks  map[string]*task
	serial int
}

// Node is a host.
type Node struct {
	Name                 string
	Cores                int
	Memory               int64
	Flags, Version       string
	Bridges              []string
	Votes                int
	Offline, Maintenance bool
	LocalFreeBytes       int64
	Uptime               int64
}

// New returns a cluster of empty nodes, pve1 and so on, with 32 cores and 128 GiB each.
func New(nodes int) *Cluster {
	c := &Cluster{Guests: map[int]*Guest{}, Faults: map[string][]Fault{}, Options: Object{}, QDevice: Object{}, tasks: map[string]*task{}}
	for i := range nodes {
		c.Nodes = append(c.Nodes, &Node{
			Name: "pve" + strconv.Itoa(i+1), Cores: 32, Memory: 128 * GiB, Version: "9.1.4", Votes: 1, LocalFreeBytes: 500 * GiB, Uptime: 86400,
			Flags: "fpu vmx sse4_2 popcnt aes avx2 bmi2 fma movbe", Bridges: []string{"vmbr0"},
		})
	}
	return c
}

// Node returns the named node, or nil.
func (c *Cluster) Node(name string) *Node {
	if i := slices.IndexFunc(c.Nodes, func(n *Node) bool { return n.Name == name }); i >= 0 {
		return c.Nodes[i]
	}
	return nil
}

func (c *Cluster) quorate() bool {
	balance := 0
	for _, n := range c.Nodes {
		balance += n.Votes * (1 - 2*bit(n.Offline))
	}
	return balance > 0
}

func bit(set bool) int {
	if set {
		return 1
	}
	return 0
}

func (c *Cluster) sortedGuests() []*Guest {
	return slices.SortedFunc(maps.Values(c.Guests), func(a, b *Guest) int { return cmp.Compare(a.ID, b.ID) })
}

func plain(reply func(*Cluster) any) handler {
	return func(c *Cluster, _ request) (any, *failure) { return reply(c), nil }
}

func listOf(objects []Object) []Object { return append([]Object{}, objects...) }

func perNode(describe func(i int, n *Node) Object) func(*Cluster) any {
	return func(c *Cluster) any {
		var list []Object
		for i, n := range c.Nodes {
			list = append(list, describe(i, n))
		}
		return list
	}
}

var clusterRoutes = map[string]handler{
	"GET /cluster/status":         plain((*Cluster).status),
	"GET /cluster/resources":      plain((*Cluster).resources),
	"GET /access/permissions":     plain((*Cluster).permissions),
	"GET /access/acl":             plain((*Cluster).accessList),
	"GET /cluster/options":        plain(func(c *Cluster) any { return c.Options }),
	"GET /cluster/config/qdevice": plain(func(c *Cluster) any { return c.QDevice }),
	"GET /cluster/replication":    plain(func(c *Cluster) any { return listOf(c.Replication) }),
	"GET /cluster/config/nodes": plain(perNode(func(i int, n *Node) Object {
		return Object{"node": n.Name, "name": n.Name, "nodeid": strconv.Itoa(i + 1), "quorum_votes": strconv.Itoa(n.Votes)}
	})),
	"GET /storage": plain(func(c *Cluster) any {
		return append([]Object{{"storage": "local-lvm", "type": "lvmthin"}, {"storage": "nas", "type": "nfs", "server": "192.0.2.250", "shared": 1}}, c.Storages...)
	}),
	"GET /cluster/ceph/metadata": func(c *Cluster, _ request) (any, *failure) {
		if c.Ceph == nil {
			return nil, fail("rados_connect failed - No such file or directory")
		}
		return c.Ceph, nil
	},
	"GET /cluster/ha/status/current": plain(perNode(func(_ int, n *Node) Object {
		state := map[bool]string{false: "idle", true: "maintenance mode"}[n.Maintenance]
		return Object{"id": "lrm:" + n.Name, "type": "lrm", "node": n.Name, "status": n.Name + " (" + state + ", Mon Jan  5 10:00:00 2026)"}
	})),
	"GET /cluster/ha/rules": func(c *Cluster, _ request) (any, *failure) {
		if c.Old {
			return nil, &failure{http.StatusNotImplemented, "Method 'GET /cluster/ha/rules' not implemented"}
		}
		return listOf(c.HARules), nil
	},
	"GET /cluster/ha/groups": func(c *Cluster, _ request) (any, *failure) {
		if !c.Old {
			return nil, fail("cannot index groups: ha groups have been migrated to rules")
		}
		return listOf(c.HAGroups), nil
	},
	"GET /cluster/ha/resources": plain(func(c *Cluster) any {
		list := []Object{}
		for _, g := range c.sortedGuests() {
			if g.Managed {
				list = append(list, Object{"sid": fmt.Sprint(map[string]string{qemu: "vm:", lxc: "ct:"}[g.Type], g.ID), "group": g.Group})
			}
		}
		return list
	}),
	"GET /nodes/{node}/status": func(c *Cluster, r request) (any, *failure) { return c.Node(r.PathValue("node")).status(), nil },
	"GET /nodes/{node}/network": func(c *Cluster, r request) (any, *failure) {
		list := []Object{}
		for _, name := range c.Node(r.PathValue("node")).Bridges {
			list = append(list, Object{"iface": name, "type": "bridge", "active": 1})
		}
		return list, nil
	},
	"GET /nodes/{node}/tasks/{upid}/status": (*Cluster).taskStatus,
	"DELETE /nodes/{node}/tasks/{upid}":     (*Cluster).stopTask,
}

func (c *Cluster) status() any {
	list := []Object{{"type": "cluster", "id": "cluster", "name": "test", "version": 5, "nodes": len(c.Nodes), "quorate": bit(c.quorate())}}
	for i, n := range c.Nodes {
		list = append(list, Object{"type": "node", "id": "node/" + n.Name, "name": n.Name, "nodeid": i + 1,
			"ip": "192.0.2." + strconv.Itoa(i+1), "level": "", "online": bit(!n.Offline), "local": bit(i == 0)})
	}
	return list
}

func (n *Node) status() Object {
	return Object{
		"pveversion": "pve-manager/" + n.Version + "/0123456789abcdef", "cpu": 0.1, "loadavg": []string{"0.50", "0.40", "0.30"},
		"cpuinfo":        Object{"model": "Test CPU", "cpus": n.Cores, "cores": n.Cores / 2, "sockets": 1, "flags": n.Flags, "mhz": "2400.000"},
		"memory":         Object{"total": n.Memory, "used": 0, "free": n.Memory, "available": n.Memory},
		"rootfs":         Object{"total": 64 * GiB, "used": 0, "free": 64 * GiB, "avail": 64 * GiB},
		"boot-info":      Object{"mode": "efi"},
		"current-kernel": Object{"machine": "x86_64", "release": "6.17.2-1-pve", "sysname": "Linux", "version": "#1"},
	}
}

func (c *Cluster) resources() any {
	list, held := []Object{}, map[string]int64{}
	for _, g := range c.sortedGuests() {
		if !c.Lagging {
			g.listed = g.numbers()
		}
		held[g.Node] += int64(bit(g.Running)) * g.memory()
		if g.Hidden {
			continue
		}
		row := Object{"id": fmt.Sprint(g.Type, "/", g.ID), "type": g.Type, "vmid": g.ID, "node": g.Node, "status": "unknown"}
		if !c.Node(g.Node).Offline {
			maps.Copy(row, g.listed)
		}
		for _, key := range []string{"lock", "tags"} {
			if value, set := g.Settings[key]; set {
				row[key] = value
			}
		}
		if g.Managed {
			row["hastate"] = map[bool]string{true: "started", false: "stopped"}[g.Running]
		}
		list = append(list, row)
	}
	for _, n := range c.Nodes {
		if n.Offline {
			list = append(list, Object{"id": "node/" + n.Name, "type": "node", "node": n.Name, "status": "offline"})
			continue
		}
		list = append(list,
			Object{"id": "node/" + n.Name, "type": "node", "node": n.Name, "status": "online", "level": "", "uptime": n.Uptime,
				"cpu": 0.1, "maxcpu": n.Cores, "mem": held[n.Name], "maxmem": n.Memory},
			Object{"id": "sdn/" + n.Name + "/localnetwork", "type": "sdn", "node": n.Name, "sdn": "localnetwork", "status": "ok"})
		for _, name := range []string{"local-lvm", "nas"} {
			list = append(list, Object{"id": "storage/" + n.Name + "/" + name, "type": "storage", "node": n.Name, "storage": name,
				"status": "available", "shared": bit(name == "nas"), "disk": 1000*GiB - n.LocalFreeBytes, "maxdisk": 1000 * GiB})
		}
	}
	return list
}

// permissions leaves out a path without rights, as that of a hidden guest.
func (c *Cluster) permissions() any {
	audit := Object{"Sys.Audit": 1, "VM.Audit": 1, "Datastore.Audit": 1, "Pool.Audit": 1, "SDN.Audit": 1}
	if c.OnlyPool {
		rest := Object{"Sys.Audit": 1, "Datastore.Audit": 1}
		return Object{"/": rest, "/vms": rest, "/storage": rest, "/pool/mine": audit}
	}
	return Object{"/": audit, "/vms": audit, "/nodes": audit, "/storage": audit, "/access": audit}
}

func (c *Cluster) accessList() any {
	user, _, _ := strings.Cut(Token, "=")
	list := []Object{{"path": "/", "type": "token", "ugid": user, "roleid": "PVEAuditor", "propagate": 1}}
	for _, g := range c.sortedGuests() {
		if g.Hidden && !c.OnlyPool {
			list = append(list, Object{"path": fmt.Sprint("/vms/", g.ID), "type": "token", "ugid": user, "roleid": "NoAccess", "propagate": 1})
		}
	}
	return list
}
