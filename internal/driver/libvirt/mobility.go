package libvirt

import (
	"fmt"
	"path/filepath"
	"slices"

	virt "github.com/digitalocean/go-libvirt"
	"libvirt.org/go/libvirtxml"

	"github.com/snugvm/snug/internal/cluster"
)

// The prefixes of a host's features and a guest's needs.
const (
	bridgeFeature  = "bridge:"
	networkFeature = "network:"
	storageFeature = "storage:"
	cpuFeature     = "cpu:"
	kvmFeature     = "kvm"
)

// pinnedBecause says why the guest cannot move while it runs, or is empty.
func pinnedBecause(g *guest, shared []string) string {
	devices := g.definition.Devices
	switch {
	case g.kind() == cluster.KindLXC:
		return "is a container"
	case g.state != virt.DomainRunning:
		return "is not running"
	case len(devices.Hostdevs) > 0 || slices.ContainsFunc(devices.Interfaces, isPassedThrough):
		return "has a passthrough device"
	case g.snapshots > 0:
		return "has snapshots"
	case len(devices.Filesystems) > 0:
		return "shares a directory with its host"
	case len(devices.Shmems) > 0:
		return "shares memory with its host"
	case slices.ContainsFunc(devices.TPMs, func(tpm libvirtxml.DomainTPM) bool { return tpm.Backend != nil && tpm.Backend.Passthrough != nil }):
		return "uses its host's TPM"
	case g.definition.CPUTune != nil && len(g.definition.CPUTune.VCPUPin) > 0:
		return "is tied to certain cores"
	case g.definition.CPU != nil && slices.ContainsFunc(g.definition.CPU.Features, isInvariantClock):
		return "uses its host's invariant TSC"
	}
	for _, path := range g.paths() {
		if sharedRoot(path, shared) == "" {
			return fmt.Sprintf("uses %s, which is on local storage", path)
		}
	}
	return ""
}

func isPassedThrough(card libvirtxml.DomainInterface) bool {
	return card.Source != nil && (card.Source.Hostdev != nil || card.Source.VDPA != nil)
}

func isInvariantClock(feature libvirtxml.DomainCPUFeature) bool {
	return feature.Name == "invtsc" && feature.Policy != "disable"
}

// paths lists what the guest needs of its host's file system. Network disks need nothing.
func (g *guest) paths() []string {
	var paths []string
	for _, disk := range g.definition.Devices.Disks {
		paths = append(paths, g.pathOf(disk.Source))
		for backing := disk.BackingStore; backing != nil; backing = backing.BackingStore {
			paths = append(paths, g.pathOf(backing.Source))
		}
	}
	if boot := g.definition.OS; boot != nil {
		paths = append(paths, boot.Kernel, boot.Initrd)
	}
	return slices.DeleteFunc(paths, func(path string) bool { return path == "" })
}

func (g *guest) pathOf(source *libvirtxml.DomainDiskSource) string {
	switch {
	case source == nil:
	case source.Dir != nil || source.NVME != nil || source.VHostUser != nil || source.VHostVDPA != nil:
		return "a special disk"
	case source.File != nil:
		return source.File.File
	case source.Block != nil:
		return source.Block.Dev
	case source.Volume != nil:
		// A step that fails makes the next one fail.
		pool, _ := g.client.StoragePoolLookupByName(source.Volume.Pool)
		volume, _ := g.client.StorageVolLookupByName(pool, source.Volume.Volume)
		if path, err := g.client.StorageVolGetPath(volume); err == nil {
			return path
		}
		return "the volume " + source.Volume.Volume
	}
	return ""
}

// sharedRoot returns the shared directory that holds the path, if any.
func sharedRoot(path string, shared []string) string {
	for _, root := range shared {
		if relative, err := filepath.Rel(root, path); err == nil && filepath.IsLocal(relative) {
			return filepath.Clean(root)
		}
	}
	return ""
}

// needs lists the features that a host must have to take the guest.
func (d *Driver) needs(g *guest, host *hostFacts) []string {
	var needs []string
	for _, card := range g.definition.Devices.Interfaces {
		switch source := card.Source; {
		case source == nil:
		case source.Network != nil:
			needs = append(needs, networkFeature+source.Network.Network)
		case source.Bridge != nil:
			needs = append(needs, bridgeFeature+source.Bridge.Bridge)
		case source.Direct != nil:
			needs = append(needs, "interface:"+source.Direct.Dev)
		}
	}
	for _, path := range g.paths() {
		if root := sharedRoot(path, host.shared); root != "" {
			needs = append(needs, storageFeature+root)
		}
	}
	if g.definition.Type == "kvm" {
		needs = append(append(needs, kvmFeature), d.cpuNeeds(g, host)...)
	}
	return sortedSet(needs)
}

// cpuNeeds leaves out what the guest's present host lacks, since KVM emulates that.
// Where the guest's model is the host's, or is not known, it needs all that the host has.
func (d *Driver) cpuNeeds(g *guest, host *hostFacts) []string {
	cpu := g.definition.CPU
	if cpu == nil {
		return nil
	}
	if cpu.Model == nil || cpu.Mode != "" && cpu.Mode != "custom" {
		return host.cpuFeatures
	}
	wanted := d.expandCPU(g.client, &libvirtxml.CapsHostCPU{Arch: host.cpu.Arch, Model: cpu.Model.Value, Vendor: host.cpu.Vendor})
	if wanted == nil {
		return host.cpuFeatures
	}
	return slices.DeleteFunc(slices.Clone(host.cpuFeatures), func(feature string) bool {
		at := slices.IndexFunc(cpu.Features, func(stated libvirtxml.DomainCPUFeature) bool { return cpuFeature+stated.Name == feature })
		if at >= 0 {
			return cpu.Features[at].Policy == "disable" || cpu.Features[at].Policy == "forbid"
		}
		return !slices.Contains(wanted, feature)
	})
}

// expandCPU has libvirt spell a CPU out as its vendor and every feature that survives a move. It is nil if libvirt cannot.
func (d *Driver) expandCPU(client *virt.Libvirt, cpu *libvirtxml.CapsHostCPU) []string {
	description, err := cpu.Marshal()
	if err != nil {
		return nil
	}
	if features, ok := d.cpus.Load(description); ok {
		return features.([]string)
	}
	answer, err := client.ConnectBaselineCPU([]string{description}, virt.ConnectBaselineCPUExpandFeatures|virt.ConnectBaselineCPUMigratable)
	var expanded libvirtxml.DomainCPU
	if err != nil || expanded.Unmarshal(answer) != nil {
		return nil
	}
	features := []string{cpuFeature + "vendor=" + cpu.Vendor}
	for _, feature := range expanded.Features {
		if feature.Policy != "disable" {
			features = append(features, cpuFeature+feature.Name)
		}
	}
	d.cpus.Store(description, features)
	return features
}

func sortedSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
