package libvirt

import (
	"crypto/sha256"
	"math"
	"net"
	"path/filepath"

	"libvirt.org/go/libvirtxml"

	"github.com/snugvm/snug/internal/cluster"
)

const (
	kibibyte = 1 << 10
	mebibyte = 1 << 20

	quotaPeriodMicroseconds = 100_000
	balloonPeriodSeconds    = 2
	containerIDs            = 1 << 16
)

func wholeCores(cores float64) uint { return uint(max(1, math.Ceil(cores))) }

// memoryKiB rounds up to the 2 MiB that QEMU and huge pages work in.
func memoryKiB(bytes float64) uint {
	return uint(max(1, math.Ceil(bytes/(2*mebibyte)))) * 2 * mebibyte / kibibyte
}

// define writes the domain for a new guest.
func (c *Config) define(order cluster.Start, image Image, owner *mark) (string, error) {
	metadata, err := owner.element("snug:", ` xmlns:snug="`+markNamespace+`"`)
	if err != nil {
		return "", err
	}
	memory := memoryKiB(order.Spec.MemoryBytes)
	domain := &libvirtxml.Domain{
		Name:          order.Attempt.String(),
		UUID:          owner.UUID,
		Metadata:      &libvirtxml.DomainMetadata{XML: metadata},
		Memory:        &libvirtxml.DomainMemory{Value: memory},
		CurrentMemory: &libvirtxml.DomainCurrentMemory{Value: memory},
		VCPU:          &libvirtxml.DomainVCPU{Value: wholeCores(order.Spec.CPU)},
		Devices:       &libvirtxml.DomainDeviceList{Interfaces: c.interfaces(image.kind(), order.Attempt.Task)},
	}
	if image.kind() == cluster.KindLXC {
		c.defineContainer(domain, order, owner.Dir)
	} else {
		c.defineVM(domain, order.Spec, image, owner.Dir)
	}
	return domain.Marshal()
}

func (c *Config) interfaces(kind cluster.Kind, task string) []libvirtxml.DomainInterface {
	card := libvirtxml.DomainInterface{Source: &libvirtxml.DomainInterfaceSource{}}
	switch {
	case c.Bridge != "":
		card.Source.Bridge = &libvirtxml.DomainInterfaceSourceBridge{Bridge: c.Bridge}
	case c.Network != "":
		card.Source.Network = &libvirtxml.DomainInterfaceSourceNetwork{Network: c.Network}
	default:
		return nil
	}
	if kind == cluster.KindKVM {
		card.Model = &libvirtxml.DomainInterfaceModel{Type: "virtio"}
		// cloud-init ties its network settings to the address, so a VM that resumes from its disk must keep that.
		const locallyAdministered = 0x52
		sum := sha256.Sum256([]byte(task))
		card.MAC = &libvirtxml.DomainInterfaceMAC{Address: append(net.HardwareAddr{locallyAdministered}, sum[:5]...).String()}
	}
	return []libvirtxml.DomainInterface{card}
}

func (c *Config) defineVM(domain *libvirtxml.Domain, spec cluster.Spec, image Image, dir string) {
	switch {
	case c.Emulate:
		domain.Type = "qemu"
	case c.CPUModel != "":
		domain.Type, domain.CPU = "kvm", &libvirtxml.DomainCPU{Model: &libvirtxml.DomainCPUModel{Value: c.CPUModel, Fallback: "forbid"}}
	default:
		domain.Type, domain.CPU = "kvm", &libvirtxml.DomainCPU{Mode: "host-model"}
	}
	domain.Memory.Value = memoryKiB(spec.MemoryBytes * c.Headroom)
	domain.VCPU = &libvirtxml.DomainVCPU{Current: wholeCores(spec.CPU), Value: wholeCores(spec.CPU * c.Headroom)}
	domain.OS = &libvirtxml.DomainOS{
		Type:   &libvirtxml.DomainOSType{Type: "hvm"},
		Kernel: image.Kernel, Initrd: image.Initrd, Cmdline: image.KernelArguments,
	}
	domain.Features = &libvirtxml.DomainFeatureList{ACPI: &libvirtxml.DomainFeature{}}

	seed := virtioDisk(filepath.Join(dir, seedFile), "raw", "vdb")
	seed.ReadOnly = &libvirtxml.DomainDiskReadOnly{}
	devices := domain.Devices
	devices.Disks = []libvirtxml.DomainDisk{virtioDisk(filepath.Join(dir, diskFile), "qcow2", "vda"), seed}
	devices.Controllers = []libvirtxml.DomainController{{Type: "usb", Model: "none"}}
	devices.MemBalloon = &libvirtxml.DomainMemBalloon{Model: "virtio", Stats: &libvirtxml.DomainMemBalloonStats{Period: balloonPeriodSeconds}}
	for _, name := range []string{outputFile, statusFile} { // ttyS0 and ttyS1
		file := &libvirtxml.DomainChardevSourceFile{Path: filepath.Join(dir, name), Append: "on"}
		devices.Serials = append(devices.Serials, libvirtxml.DomainSerial{Source: &libvirtxml.DomainChardevSource{File: file}})
	}
}

// virtioDisk bypasses the host's page cache, which libvirt demands of a disk that moves between hosts.
func virtioDisk(path, format, device string) libvirtxml.DomainDisk {
	return libvirtxml.DomainDisk{
		Device: "disk",
		Driver: &libvirtxml.DomainDiskDriver{Name: "qemu", Type: format, Cache: "none"},
		Source: &libvirtxml.DomainDiskSource{File: &libvirtxml.DomainDiskSourceFile{File: path}},
		Target: &libvirtxml.DomainDiskTarget{Dev: device, Bus: "virtio"},
	}
}

func (c *Config) defineContainer(domain *libvirtxml.Domain, order cluster.Start, dir string) {
	domain.Type = "lxc"
	domain.OS = &libvirtxml.DomainOS{Type: &libvirtxml.DomainOSType{Type: "exe"}, Init: "/sbin/init"}
	if len(order.Request.Command) > 0 {
		domain.OS.Init, domain.OS.InitArgs = "/bin/sh", []string{filepath.Join("/", controlDir, scriptFile)}
	}
	// Without a map, root in the container would be root on the host.
	ids := []libvirtxml.DomainIDMapRange{{Target: c.FirstContainerID, Count: containerIDs}}
	domain.IDMap = &libvirtxml.DomainIDMap{UIDs: ids, GIDs: ids}
	domain.Features = &libvirtxml.DomainFeatureList{PrivNet: &libvirtxml.DomainFeature{}}
	domain.CPUTune = &libvirtxml.DomainCPUTune{
		Period: &libvirtxml.DomainCPUTunePeriod{Value: quotaPeriodMicroseconds},
		Quota:  &libvirtxml.DomainCPUTuneQuota{Value: int64(wholeCores(order.Spec.CPU)) * quotaPeriodMicroseconds},
	}
	domain.Devices.Filesystems = []libvirtxml.DomainFilesystem{{
		Source: &libvirtxml.DomainFilesystemSource{Mount: &libvirtxml.DomainFilesystemSourceMount{Dir: filepath.Join(dir, rootDir)}},
		Target: &libvirtxml.DomainFilesystemTarget{Dir: "/"},
	}}
	domain.Devices.Consoles = []libvirtxml.DomainConsole{{Source: &libvirtxml.DomainChardevSource{Pty: &libvirtxml.DomainChardevSourcePty{}}}}
}
