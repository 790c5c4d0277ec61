package libvirt

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"

	virt "github.com/digitalocean/go-libvirt"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
)

// Look implements [driver.Driver]. It lists every running guest, and snug's own until they are removed.
func (d *Driver) Look(ctx context.Context) ([]driver.View, error) {
	view := driver.View{Host: cluster.Host{Address: d.config.Address, Images: d.config.catalogue()}}
	var host *hostFacts
	err := session(ctx, d.uri, cluster.KindKVM, func(client *virt.Libvirt) (err error) {
		if host, err = d.readHost(client); err != nil {
			return err
		}
		view.Host.Features = host.features(client)
		if d.config.ReadOnly {
			if err := host.describe(client, &view); err != nil {
				return err
			}
		}
		return d.lookAtGuests(ctx, client, cluster.KindKVM, host, &view)
	})
	if err == nil {
		err = session(ctx, d.uri, cluster.KindLXC, func(client *virt.Libvirt) error {
			return d.lookAtGuests(ctx, client, cluster.KindLXC, host, &view)
		})
		if d.config.mayLack(cluster.KindLXC, err) {
			err = nil
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", d.uri.Redacted(), err)
	}
	if isLocal(d.uri) {
		view.Host.OnBecause = storageDuty(os.DirFS("/"))
		view.Host.AlwaysOn = view.Host.OnBecause != ""
	} else {
		view.Host.Notes = append(view.Host.Notes, "libvirt does not show whether a host serves storage, and one that does cannot sleep")
	}
	// libvirt lists no Open vSwitch bridge, but the host has whatever is configured or in use.
	if d.config.Bridge != "" {
		view.Host.Features = append(view.Host.Features, bridgeFeature+d.config.Bridge)
	}
	for _, sighting := range view.VMs {
		view.Host.Features = append(view.Host.Features, sighting.VM.Needs...)
	}
	view.Host.Features = sortedSet(view.Host.Features)
	slices.SortFunc(view.VMs, func(a, b driver.Sighting) int { return strings.Compare(a.VM.Name, b.VM.Name) })
	return []driver.View{view}, nil
}

// offer adds the kind to those that the host runs, if it can start one.
func (d *Driver) offer(kind cluster.Kind, facts *hostFacts, host *cluster.Host) {
	switch {
	case !d.config.ReadOnly && !d.config.hasImageOf(kind):
	case kind == cluster.KindKVM && !facts.hasKVM && !d.config.Emulate:
		host.Notes = append(host.Notes, "KVM is not available, so it starts no VMs")
	default:
		host.Kinds = append(host.Kinds, kind)
	}
}

func (d *Driver) lookAtGuests(ctx context.Context, client *virt.Libvirt, kind cluster.Kind, host *hostFacts, view *driver.View) error {
	d.offer(kind, host, &view.Host)
	domains, _, err := client.ConnectListAllDomains(1, 0)
	if err != nil || len(domains) == 0 {
		return err
	}
	gauges, silent := newGauges(client, kind, isLocal(d.uri)), 0
	for _, domain := range domains {
		g, err := readGuest(client, domain)
		if err != nil {
			// A guest that has gone since it was listed is no loss; one that cannot be read is.
			view.Partial = view.Partial || !virt.IsNotFound(err)
			continue
		}
		if g.isOff() && g.mark == nil || g.hasLeft() || g.isArriving() || g.runsElsewhere(ctx) {
			continue
		}
		sighting := d.sight(g, host, gauges)
		sighting.VM.Host = view.Host.Name
		if _, known := sighting.Reading.Levels.Get(cluster.MetricMemory); !known && g.mark == nil && kind == cluster.KindKVM {
			silent++
		}
		view.VMs = append(view.VMs, sighting)
	}
	if silent > 0 {
		view.Host.Notes = append(view.Host.Notes, fmt.Sprintf(
			"%d of its VMs do not report the memory they need: run virsh dommemstat NAME --period 10 --live --config", silent))
	}
	return nil
}

func (d *Driver) sight(g *guest, host *hostFacts, gauges *gauges) driver.Sighting {
	cores, memory := g.size()
	sighting := driver.Sighting{VM: cluster.VM{
		Name: g.domain.Name, UUID: g.definition.UUID, Kind: g.kind(),
		Demand:        cluster.Resources{cluster.CPU: cores, cluster.Memory: memory},
		PinnedBecause: pinnedBecause(g, host.shared),
		Needs:         d.needs(g, host),
	}}
	vm := &sighting.VM
	vm.Pinned = vm.PinnedBecause != ""
	if !g.isOff() {
		sighting.Reading = g.measure(gauges)
	}
	if g.mark == nil {
		return sighting
	}
	start := g.mark.Start
	sighting.Start, sighting.Past, vm.Attempt = &start, g.mark.Past, start.Attempt
	vm.Demand = start.Spec.Demand().With(cluster.Resources{cluster.Memory: memory})
	vm.SharedDisk = g.kind() == cluster.KindKVM && sharedRoot(g.mark.Dir, host.shared) != ""
	if g.isOff() {
		sighting.End = d.confirmedEnd(g)
	} else if len(start.Request.Command) == 0 {
		vm.Connect = g.connect(d.config.Images[start.Request.Image].User)
	} else if _, holdsMemory := sighting.Reading.Levels.Get(cluster.MetricMemory); !holdsMemory && !d.config.ReadOnly {
		g.reap()
	}
	return sighting
}

// reap switches off a container whose command has ended. libvirt can miss the end of
// one that lasts only a moment, and then shows it as running for ever.
func (g *guest) reap() {
	if g.kind() != cluster.KindLXC {
		return
	}
	if report, _ := g.readFile(statusFile, 0, kibibyte); parseStatus(report, 0) != nil {
		_ = g.client.DomainDestroy(g.domain) // the next look tries again
	}
}

// confirmedEnd looks again while no action is under way, since a guest is also off just before it starts.
func (d *Driver) confirmedEnd(g *guest) *driver.End {
	release, _ := d.tryClaim(g.domain.Name)
	if release == nil {
		return nil
	}
	defer release()
	again, err := readGuest(g.client, g.domain)
	if err != nil || again.mark == nil || !again.isOff() || again.hasLeft() {
		return nil
	}
	return again.end()
}

// connect returns the command that reaches the guest, once its address is known.
func (g *guest) connect(user string) string {
	if user != "" {
		user += "@"
	}
	for _, source := range []virt.DomainInterfaceAddressesSource{virt.DomainInterfaceAddressesSrcLease, virt.DomainInterfaceAddressesSrcArp} {
		cards, _ := g.client.DomainInterfaceAddresses(g.domain, uint32(source), 0)
		for _, card := range cards {
			for _, address := range card.Addrs {
				if parsed, err := netip.ParseAddr(address.Addr); err == nil && parsed.IsGlobalUnicast() {
					return "ssh " + user + parsed.String()
				}
			}
		}
	}
	return ""
}
