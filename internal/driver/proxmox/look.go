package proxmox

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
	"github.com/snugvm/snug/internal/probe"
)

// Look implements [driver.Driver]. It lists every guest that is not stopped, and snug's own until they are removed.
func (d *Driver) Look(ctx context.Context) ([]driver.View, error) {
	d.looking.Lock()
	defer d.looking.Unlock()
	s, err := d.survey(ctx, false)
	if err != nil {
		return nil, fmt.Errorf("proxmox: %w", err)
	}
	views, viewOf := make([]driver.View, len(s.nodes)), map[string]*driver.View{}
	for i, n := range s.sortedNodes() {
		views[i], viewOf[n.Node] = d.view(s, n), &views[i]
	}
	var running []*guest
	meters, stopped := map[meterKey]*meter{}, map[string]int{}
	for _, g := range s.sortedGuests() {
		view := viewOf[g.Node]
		if g.Template.isSet() || view.Host.State == cluster.HostLost {
			continue
		}
		g, end, err := d.confirm(ctx, g, s.nodes[g.Node])
		if err != nil || g.settings == nil {
			view.Partial = true
		}
		if err != nil || g.mark == nil && g.isStopped() {
			stopped[view.Host.Name]++
			continue
		}
		// It may be one of snug's, which must not appear under a second name.
		if _, isOurs := cluster.ParseAttempt(string(g.Name)); isOurs && g.settings == nil {
			continue
		}
		sighting := d.sight(s, g, end)
		if !g.isStopped() {
			sighting.Reading.Levels = d.measure(g, meters)
			running = append(running, g)
		}
		view.VMs = append(view.VMs, sighting)
		// A node has whatever its guests use, even if the token cannot list it.
		view.Host.Features = append(view.Host.Features, sighting.VM.Needs...)
	}
	d.meters = meters
	rules := s.rules(running)
	for name, view := range viewOf {
		view.Rules, view.Host.Features = rules[name], sortedSet(view.Host.Features)
		if slices.ContainsFunc(view.VMs, func(seen driver.Sighting) bool { return seen.VM.Kind == cluster.KindLXC }) {
			view.Host.Notes = append(view.Host.Notes, "Proxmox leaves shared memory, such as a database's buffers, out of a container's use, so add that before you shrink one")
		}
		if stopped[name] > 0 {
			view.Host.Notes = append(view.Host.Notes, "no room is kept for its stopped guests, which cannot start while it is off")
		}
	}
	return views, ctx.Err()
}

func (d *Driver) view(s *survey, n *node) driver.View {
	memory := n.MaxMemory.Or(0)
	view := driver.View{Reading: driver.Reading{Levels: n.levels()}, Host: cluster.Host{
		Name: n.Node, Type: n.model, Cost: 1, Votes: s.votes[n.Node], Features: n.features(), OnBecause: s.duty(n),
		Capacity: cluster.Resources{cluster.CPU: n.MaxCPU.Or(0), cluster.Memory: memory},
	}}
	host := &view.Host
	host.Reserve = driver.DefaultReserve(host.Capacity)
	if host.Power = d.config.Power[n.Node]; host.Power == nil {
		host.Power = d.config.Power["*"]
	}
	if !d.config.ReadOnly {
		if host.Images = d.catalogue(s, n); len(host.Images) > 0 && s.quorate {
			host.Kinds = []cluster.Kind{cluster.KindKVM, cluster.KindLXC}
		}
		host.OnBecause = cmp.Or(host.OnBecause, d.ownDuty(s, n))
	}
	switch {
	// Without its size it is as good as unseen.
	case !n.online || n.Status != "online" || memory == 0:
		host.State, view.Partial, view.Reading = cluster.HostLost, true, driver.Reading{}
	case n.HAState == "maintenance" || slices.Contains(s.ha.maintenance, n.Node):
		host.State = cluster.HostDrain
	}
	if s.hidden != "" {
		view.Partial = true
		host.OnBecause = cmp.Or(host.OnBecause, "it may hold guests that the token cannot see")
		host.Notes = append(host.Notes, "the token cannot see every guest: it lacks VM.Audit on "+s.hidden)
	}
	if !s.quorate {
		view.Partial = true
		host.Notes = append(host.Notes, "the cluster has no quorum")
	}
	host.AlwaysOn = host.OnBecause != ""
	return view
}

// catalogue returns the images whose template is within reach.
func (d *Driver) catalogue(s *survey, n *node) map[string]cluster.Image {
	catalogue := make(map[string]cluster.Image, len(d.config.Images))
	for name, image := range d.config.Images {
		if template := s.template(image, n.Node); template != nil {
			entry := cluster.Image{Kind: template.kind(), LeastMemoryBytes: image.leastMemory(template.kind())}
			if template.Type == qemu {
				entry.DefaultMemoryBytes = template.MaxMemory.Or(0)
			}
			catalogue[name] = entry
		}
	}
	return catalogue
}

// ownDuty returns what the driver itself needs a node for, if anything.
func (d *Driver) ownDuty(s *survey, n *node) string {
	if n.Node == s.local {
		return "snug reaches the API through it"
	}
	for _, name := range slices.Sorted(maps.Keys(d.config.Images)) {
		if template := s.template(d.config.Images[name], ""); template != nil && template.Node == n.Node {
			return "holds the template of the image " + name
		}
	}
	return ""
}

// confirm returns the guest as it truly is, where the list is too old to go by, and its end if it is snug's and has ended.
func (d *Driver) confirm(ctx context.Context, g *guest, n *node) (*guest, *driver.End, error) {
	switch {
	case g.Status != "unknown" && (g.mark == nil || !g.isStopped()):
		return g, nil, nil
	case g.mark == nil:
		g, err := d.reread(ctx, g)
		return g, nil, err
	// It is also off just before it starts, and in the middle of a container's move.
	case !d.tryClaim(g.name()):
		return g, nil, nil
	}
	defer d.claims.Delete(g.name())
	if ended, known := d.ended.Load(g.id()); known && ended == g.readAt {
		return g, g.end(n), nil
	}
	now, err := d.reread(ctx, g)
	if err != nil || now.mark == nil || !now.isStopped() || now.lock() != "" || now.isManaged() && now.HAState != "stopped" {
		return now, nil, err
	}
	if g.isStopped() && now.mark.Stage == g.mark.Stage {
		d.ended.Store(g.id(), g.readAt)
	}
	return now, now.end(n), nil
}

func (g *guest) end(n *node) *driver.End {
	switch g.mark.Stage {
	case stageStopped:
		return &driver.End{}
	case stageStarted:
		if time.Since(g.mark.StartedAt).Seconds() > n.Uptime.Or(math.Inf(1)) {
			return &driver.End{Outcome: cluster.OutcomeLost, Detail: "its node has restarted"}
		}
		return &driver.End{Outcome: cluster.OutcomeSucceeded, Detail: "it was shut down"}
	}
	return &driver.End{Outcome: cluster.OutcomeFailed, Status: driver.StatusCannotStart, Detail: "its start was cut off"}
}

func (d *Driver) sight(s *survey, g *guest, end *driver.End) driver.Sighting {
	sighting := driver.Sighting{VM: d.describe(s, g), End: end}
	if g.mark != nil {
		start := g.mark.Start
		sighting.Start, sighting.VM.Attempt = &start, start.Attempt
		// Only the HA manager can take a guest from a node that is down.
		sighting.VM.SharedDisk = false
	}
	return sighting
}

// meterKey has the node, since a move resets the counters.
type meterKey struct {
	id   int
	node string
}

type meter struct {
	probe.Meter
	uptime number
	values cluster.Values
}

// measure derives rates by the guest's uptime, which is the only clock that its counters were read by.
func (d *Driver) measure(g *guest, meters map[meterKey]*meter) cluster.Values {
	if !g.Uptime.isSet() {
		return cluster.Values{}
	}
	key := meterKey{g.id(), g.Node}
	m := cmp.Or(d.meters[key], &meter{})
	if meters[key] = m; m.uptime != g.Uptime {
		m.uptime, m.values = g.Uptime, m.Read(time.Unix(int64(g.Uptime.Or(0)), 0), g.totals(), g.levels())
	}
	return m.values
}
