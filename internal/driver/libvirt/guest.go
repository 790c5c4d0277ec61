package libvirt

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"path/filepath"
	"strings"

	virt "github.com/digitalocean/go-libvirt"
	"libvirt.org/go/libvirtxml"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
)

const (
	markNamespace = "https://github.com/snugvm/snug"
	markVersion   = 1
)

// mark says that snug created a guest. It lies in the guest's metadata, and so moves with it.
type mark struct {
	Version int `json:"version"`
	// UUID is the guest's, which a clone that copied the mark does not share.
	UUID  string        `json:"uuid"`
	Dir   string        `json:"dir"`
	Start cluster.Start `json:"start"`
	Past  driver.Past   `json:"past,omitzero"`
	// Stopping is set before snug shuts the guest down, to tell that from its own end.
	Stopping bool `json:"stopping,omitempty"`
}

type markElement struct {
	JSON string `xml:",chardata"`
}

// element returns the mark as XML, with the given namespace prefix and declaration.
func (m *mark) element(prefix, declaration string) (string, error) {
	encoded, err := json.Marshal(m)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	err = xml.EscapeText(&text, encoded)
	return fmt.Sprintf("<%[1]sowner%[2]s>%[3]s</%[1]sowner>", prefix, declaration, &text), err
}

// readMark returns nil for a guest that snug did not create.
func readMark(definition *libvirtxml.Domain) *mark {
	if definition.Metadata == nil {
		return nil
	}
	var metadata struct {
		Owner markElement `xml:"https://github.com/snugvm/snug owner"`
	}
	var found mark
	if xml.Unmarshal([]byte("<metadata>"+definition.Metadata.XML+"</metadata>"), &metadata) != nil ||
		json.Unmarshal([]byte(metadata.Owner.JSON), &found) != nil {
		return nil
	}
	name := found.Start.Attempt.String()
	if found.Version != markVersion || found.UUID != definition.UUID || !found.Start.Attempt.Valid() ||
		name != definition.Name || name != filepath.Base(found.Dir) {
		return nil
	}
	return &found
}

// guest is one domain as a connection saw it. libvirt addresses it by UUID,
// so no call can reach a later guest of the same name.
type guest struct {
	client     *virt.Libvirt
	domain     virt.Domain
	definition libvirtxml.Domain
	mark       *mark
	state      virt.DomainState
	reason     int32
	snapshots  int32
}

func findGuest(client *virt.Libvirt, name string) (*guest, error) {
	domain, err := client.DomainLookupByName(name)
	if err != nil {
		return nil, err
	}
	return readGuest(client, domain)
}

func readGuest(client *virt.Libvirt, domain virt.Domain) (*guest, error) {
	g := &guest{client: client, domain: domain}
	if err := g.refresh(); err != nil {
		return nil, err
	}
	description, err := client.DomainGetXMLDesc(domain, 0)
	if err != nil {
		return nil, err
	}
	if err := g.definition.Unmarshal(description); err != nil {
		return nil, fmt.Errorf("the definition of %s: %w", domain.Name, err)
	}
	if g.definition.Devices == nil {
		g.definition.Devices = &libvirtxml.DomainDeviceList{}
	}
	if g.mark = readMark(&g.definition); g.kind() == cluster.KindKVM && !g.isOff() {
		g.snapshots, _ = client.DomainSnapshotNum(domain, 0)
	}
	return g, nil
}

func (g *guest) refresh() error {
	state, reason, err := g.client.DomainGetState(g.domain, 0)
	g.state, g.reason = virt.DomainState(state), reason
	return err
}

func (g *guest) kind() cluster.Kind {
	if g.definition.Type == "lxc" {
		return cluster.KindLXC
	}
	return cluster.KindKVM
}

func (g *guest) isOff() bool { return g.state == virt.DomainShutoff }

// hasLeft reports whether this is only the definition that a move has left behind.
func (g *guest) hasLeft() bool { return g.isOff() && g.reason == int32(virt.DomainShutoffMigrated) }

// isArriving reports whether this is the copy that a move is still filling, which is defined only at its end.
func (g *guest) isArriving() bool {
	if g.state != virt.DomainPaused || g.reason != int32(virt.DomainPausedMigration) && g.reason != int32(virt.DomainPausedStartingUp) {
		return false
	}
	persistent, err := g.client.DomainIsPersistent(g.domain)
	return err != nil || persistent == 0
}

// saveMark writes the mark of a running guest.
func (g *guest) saveMark() error {
	element, err := g.mark.element("", "")
	if err != nil {
		return err
	}
	return g.client.DomainSetMetadata(g.domain, int32(virt.DomainMetadataElement), virt.OptString{element},
		virt.OptString{"snug"}, virt.OptString{markNamespace}, virt.DomainAffectLive|virt.DomainAffectConfig)
}

// size returns the cores and memory that the guest may use now. libvirt writes all sizes in KiB.
func (g *guest) size() (cores, memoryBytes float64) {
	definition := &g.definition
	if vcpu := definition.VCPU; vcpu != nil {
		cores = float64(vcpu.Value)
		if vcpu.Current > 0 {
			cores = float64(vcpu.Current)
		}
	}
	if definition.CurrentMemory != nil {
		memoryBytes = float64(definition.CurrentMemory.Value) * kibibyte
	}
	if g.kind() == cluster.KindLXC && definition.MemoryTune != nil && definition.MemoryTune.HardLimit != nil {
		memoryBytes = float64(definition.MemoryTune.HardLimit.Value) * kibibyte
	}
	return cores, memoryBytes
}
