package proxmox

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"
)

const (
	// siteAge and settingsAge are how old what is known of the cluster and of a guest may get.
	siteAge     = time.Minute
	settingsAge = 5 * time.Minute
	// mostRefreshed spreads the rereading of unchanged guests over several surveys.
	mostRefreshed = 50
)

// survey is the cluster at one moment. Nothing in it changes once it is made.
type survey struct {
	*site
	nodes  map[string]*node
	guests map[int]*guest
	// quorate is false while the cluster refuses every change. local is the node that answers.
	quorate bool
	local   string
}

// node is a member of the cluster.
type node struct {
	resource
	*machine
	address  string
	online   bool
	storages map[string]resource
}

func (s *survey) sortedNodes() []*node {
	return slices.SortedFunc(maps.Values(s.nodes), func(a, b *node) int { return cmp.Compare(a.Node, b.Node) })
}

func (s *survey) sortedGuests() []*guest {
	return slices.SortedFunc(maps.Values(s.guests), func(a, b *guest) int { return cmp.Compare(a.id(), b.id()) })
}

// survey lists the cluster. It reads again what has changed or grown old, and the site also if told to.
func (d *Driver) survey(ctx context.Context, siteToo bool) (*survey, error) {
	if err := d.surveying.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer d.surveying.Release(1)
	s := &survey{site: d.last.site, nodes: map[string]*node{}, guests: map[int]*guest{}}
	if err := d.list(ctx, s); err != nil {
		return nil, err
	}
	if siteToo || s.site == nil || time.Since(s.readAt) > siteAge {
		var err error
		if s.site, err = d.readSite(ctx); err != nil {
			return nil, err
		}
	}
	// What was read is kept even after an error, so that a large cluster is known after some tries.
	machines, guests := d.carryMachines(s), d.carryGuests(s)
	d.last = s
	if err := each(ctx, d.api, machines, d.readMachine); err != nil {
		return nil, err
	}
	return s, each(ctx, d.api, guests, func(ctx context.Context, g *guest) error { return unlessRefused(d.readSettings(ctx, g)) })
}

func (d *Driver) list(ctx context.Context, s *survey) error {
	var members []struct {
		Type    string `json:"type"`
		Name    string `json:"name"`
		Address string `json:"ip"`
		Online  number `json:"online"`
		Local   number `json:"local"`
		Quorate number `json:"quorate"`
	}
	err := d.api.get(ctx, "/cluster/status", nil, &members)
	if says(err, "Permission check failed") {
		return errors.New("the token may not read the cluster: give the role PVEAuditor on / to both the token and its user")
	} else if err != nil {
		return err
	}
	s.quorate = true // a lone node has no row for the cluster
	for _, member := range members {
		if member.Type == "cluster" {
			s.quorate = member.Quorate.isSet()
			continue
		}
		s.nodes[member.Name] = &node{resource: resource{Node: member.Name}, address: member.Address, online: member.Online.isSet(), storages: map[string]resource{}}
		if member.Local.isSet() {
			s.local = member.Name
		}
	}
	var resources []resource
	if err := d.api.get(ctx, "/cluster/resources", nil, &resources); err != nil {
		return err
	}
	for _, r := range resources {
		switch n := s.nodes[r.Node]; {
		case n == nil:
		case r.Type == "node":
			n.resource = r
		case r.Type == "storage":
			n.storages[r.Storage] = r
		case r.Type == qemu || r.Type == lxc:
			g := &guest{resource: r}
			s.guests[g.id()] = g
		}
	}
	return nil
}

// carryMachines takes over what is known of the nodes, and returns those to be read.
func (d *Driver) carryMachines(s *survey) (unread []*node) {
	for name, n := range s.nodes {
		n.machine = &machine{}
		old := d.last.nodes[name]
		if old != nil {
			n.machine = old.machine
		}
		if n.online && (old == nil || !old.online || time.Since(n.readAt) > settingsAge) {
			unread = append(unread, n)
		}
	}
	return unread
}

// carryGuests takes over the settings of unchanged guests, and returns the guests to be read.
func (d *Driver) carryGuests(s *survey) (unread []*guest) {
	refreshed := 0
	for id, g := range s.guests {
		old := d.last.guests[id]
		_, changed := d.changed.LoadAndDelete(id)
		switch {
		case !s.nodes[g.Node].online:
			if old != nil {
				g.settings, g.mark = old.settings, old.mark
			}
		case changed || old == nil || old.readAt.IsZero() || old.settings == nil || old.lock() != "" || !g.resembles(old):
			unread = append(unread, g)
		case time.Since(old.readAt) > settingsAge && refreshed < mostRefreshed:
			refreshed++
			unread = append(unread, g)
		default:
			g.settings, g.mark, g.readAt = old.settings, old.mark, old.readAt
		}
	}
	return unread
}

func (g *guest) resembles(old *guest) bool {
	return g.Node == old.Node && g.Type == old.Type && g.Name == old.Name && g.Status == old.Status && g.Lock == old.Lock &&
		g.MaxCPU == old.MaxCPU && g.MaxMemory == old.MaxMemory && g.Uptime.Or(0) >= old.Uptime.Or(0)
}
