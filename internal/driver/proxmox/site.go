package proxmox

import (
	"cmp"
	"context"
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// site is what seldom changes about the cluster.
type site struct {
	readAt time.Time
	// hidden is a path under which the token cannot see guests, and seesStorage whether it sees all storage.
	hidden      string
	seesStorage bool

	votes      map[string]int
	hasQDevice bool
	storages   []storage
	// cephHosts run Ceph's daemons. It is empty if they are unknown.
	cephHosts []string
	// replicas gives the nodes that hold a copy of a guest's disks.
	replicas map[int][]string
	ha       highAvailability
}

type storage struct {
	Name     string `json:"storage"`
	Type     string `json:"type"`
	Disabled number `json:"disable"`
	Server   string `json:"server"`
	Portal   string `json:"portal"`
	// Monitors is set only for a Ceph cluster that is not this one.
	Monitors string `json:"monhost"`
}

func (s storage) isOwnCeph() bool { return (s.Type == "rbd" || s.Type == "cephfs") && s.Monitors == "" }

func (d *Driver) readSite(ctx context.Context) (*site, error) {
	s := &site{readAt: time.Now()}
	readers := []func(context.Context, *site) error{d.readRights, d.readVotes, d.readStorage, d.readReplicas, d.readHA}
	return s, each(ctx, d.api, readers, func(ctx context.Context, read func(context.Context, *site) error) error { return read(ctx, s) })
}

// readRights finds out what the token misses, since Proxmox leaves that out of its lists without a word.
func (d *Driver) readRights(ctx context.Context, s *site) error {
	var rights map[string]map[string]number // the number says whether the right reaches the paths below
	if err := d.api.get(ctx, "/access/permissions", nil, &rights); err != nil {
		return err
	}
	s.seesStorage = rights["/storage"]["Datastore.Audit"].isSet()
	if !rights["/vms"]["VM.Audit"].isSet() {
		s.hidden = "/vms"
		return nil
	}
	// A role on a guest or pool replaces those from above. A path on which that leaves no right is not listed at all.
	var entries []struct {
		Path string `json:"path"`
	}
	err := d.api.get(ctx, "/access/acl", nil, &entries)
	paths := slices.Collect(maps.Keys(rights))
	for _, entry := range entries {
		paths = append(paths, entry.Path)
	}
	for _, path := range slices.Sorted(slices.Values(paths)) {
		_, seesGuests := rights[path]["VM.Audit"]
		if !seesGuests && (strings.HasPrefix(path, "/vms/") || strings.HasPrefix(path, "/pool/") && rights[path] == nil) {
			s.hidden = printable(path)
		}
	}
	return unlessRefused(err)
}

func (d *Driver) readVotes(ctx context.Context, s *site) error {
	var members []struct {
		Node  string `json:"node"`
		Votes number `json:"quorum_votes"`
	}
	if err := d.api.get(ctx, "/cluster/config/nodes", nil, &members); err != nil {
		return err
	}
	s.votes = map[string]int{}
	for _, member := range members {
		s.votes[member.Node] = int(member.Votes.Or(1))
	}
	var device map[string]text
	err := d.api.get(ctx, "/cluster/config/qdevice", nil, &device)
	s.hasQDevice = len(device) > 0
	return unlessRefused(err)
}

func (d *Driver) readStorage(ctx context.Context, s *site) error {
	if err := d.api.get(ctx, "/storage", nil, &s.storages); err != nil {
		return err
	}
	type daemon struct {
		Host string `json:"hostname"`
	}
	var ceph struct {
		Disks    []daemon          `json:"osd"`
		Monitors map[string]daemon `json:"mon"`
		Managers map[string]daemon `json:"mgr"`
		Metadata map[string]daemon `json:"mds"`
	}
	// It is asked even if no storage seems to use it. Without an answer, one that does keeps every node on.
	if d.api.get(ctx, "/cluster/ceph/metadata", nil, &ceph) == nil && len(ceph.Disks) > 0 {
		for _, daemons := range []map[string]daemon{ceph.Monitors, ceph.Managers, ceph.Metadata} {
			ceph.Disks = slices.AppendSeq(ceph.Disks, maps.Values(daemons))
		}
		for _, daemon := range ceph.Disks {
			s.cephHosts = append(s.cephHosts, shortName(daemon.Host))
		}
	}
	return ctx.Err()
}

func (d *Driver) readReplicas(ctx context.Context, s *site) error {
	var jobs []struct {
		Guest    number `json:"guest"`
		Target   string `json:"target"`
		Disabled number `json:"disable"`
	}
	err := d.api.get(ctx, "/cluster/replication", nil, &jobs)
	s.replicas = map[int][]string{}
	for _, job := range jobs {
		if id := int(job.Guest.Or(0)); !job.Disabled.isSet() {
			s.replicas[id] = append(s.replicas[id], job.Target)
		}
	}
	return err
}

func shortName(host string) string {
	name, _, _ := strings.Cut(host, ".")
	return name
}

const servesCeph = "serves Ceph storage"

// duty returns the storage or the vote that a node must stay on for, if any.
func (s *survey) duty(n *node) string {
	isStranger := func(host string) bool { return s.nodes[host] == nil }
	if slices.Contains(s.cephHosts, n.Node) || slices.ContainsFunc(s.cephHosts, isStranger) {
		return servesCeph
	}
	for _, store := range s.storages {
		server := cmp.Or(store.Server, store.Portal)
		if host, _, err := net.SplitHostPort(server); err == nil {
			server = host
		}
		switch {
		case store.Disabled.isSet():
		case store.isOwnCeph() && len(s.cephHosts) == 0:
			return servesCeph
		case server != "" && (server == n.address || shortName(server) == n.Node):
			return "serves the storage " + store.Name
		}
	}
	for targets := range maps.Values(s.replicas) {
		if slices.Contains(targets, n.Node) {
			return "receives replicas of disks"
		}
	}
	switch {
	case !s.seesStorage:
		return "the token cannot see whether it serves storage"
	case s.hasQDevice && len(s.nodes)%2 == 1:
		// There the device has all votes but one, and without it every node is needed.
		return "the quorum would hang on its QDevice"
	}
	return ""
}

// machine is what seldom changes about a node. It is zero if the node has not answered yet.
type machine struct {
	readAt         time.Time
	model          string
	flags, bridges []string
	version        []int
}

func (d *Driver) readMachine(ctx context.Context, n *node) error {
	var status struct {
		Version string `json:"pveversion"`
		CPU     struct {
			Model string `json:"model"`
			Flags text   `json:"flags"`
		} `json:"cpuinfo"`
	}
	if err := d.api.get(ctx, nodePath(n.Node)+"/status", nil, &status); err != nil {
		return unlessRefused(err)
	}
	var bridges []struct {
		Name string `json:"iface"`
	}
	if err := d.api.get(ctx, nodePath(n.Node)+"/network", url.Values{"type": {"any_bridge"}}, &bridges); err != nil {
		return unlessRefused(err)
	}
	read := &machine{readAt: time.Now(), model: printable(status.CPU.Model), flags: slices.Sorted(slices.Values(status.CPU.Flags.list()))}
	for _, bridge := range bridges {
		read.bridges = append(read.bridges, bridge.Name)
	}
	// As in pve-manager/9.1.4/5ac30304.
	version, _, _ := strings.Cut(strings.TrimPrefix(status.Version, "pve-manager/"), "/")
	for part := range strings.FieldsFuncSeq(version, func(r rune) bool { return r == '.' || r == '-' }) {
		value, _ := strconv.Atoi(part)
		read.version = append(read.version, value)
	}
	n.machine = read
	return nil
}

func (m *machine) has(flag string) bool {
	_, found := slices.BinarySearch(m.flags, flag)
	return found
}
