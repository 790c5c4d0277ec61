package libvirt

import (
	"errors"
	"path/filepath"
	"slices"

	virt "github.com/digitalocean/go-libvirt"
	"libvirt.org/go/libvirtxml"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
)

// hostFacts is what one look learns of the host before it turns to the guests.
type hostFacts struct {
	cpu         *libvirtxml.CapsHostCPU
	cpuFeatures []string
	hasKVM      bool
	shared      []string
}

func (d *Driver) readHost(client *virt.Libvirt) (*hostFacts, error) {
	description, err := client.ConnectGetCapabilities()
	if err != nil {
		return nil, err
	}
	var capabilities libvirtxml.Caps
	if err := capabilities.Unmarshal(description); err != nil {
		return nil, err
	}
	cpu := capabilities.Host.CPU
	if cpu == nil {
		return nil, errors.New("libvirt does not describe the host's CPU")
	}
	host := &hostFacts{cpu: cpu, shared: d.sharedPaths(client)}
	host.cpuFeatures = d.expandCPU(client, &libvirtxml.CapsHostCPU{Arch: cpu.Arch, Model: cpu.Model, Vendor: cpu.Vendor, FeatureFlags: cpu.FeatureFlags})
	for _, guest := range capabilities.Guests {
		host.hasKVM = host.hasKVM || slices.ContainsFunc(guest.Arch.Domains, func(domain libvirtxml.CapsGuestDomain) bool { return domain.Type == "kvm" })
	}
	return host, nil
}

// sharedPaths adds the mounted network pools to the directories that the operator named.
func (d *Driver) sharedPaths(client *virt.Libvirt) []string {
	shared := slices.Clone(d.config.SharedPaths)
	pools, _, _ := client.ConnectListAllStoragePools(1, virt.ConnectListStoragePoolsActive|virt.ConnectListStoragePoolsNetfs)
	for _, pool := range pools {
		var definition libvirtxml.StoragePool
		if description, err := client.StoragePoolGetXMLDesc(pool, 0); err == nil && definition.Unmarshal(description) == nil && definition.Target != nil {
			shared = append(shared, definition.Target.Path)
		}
	}
	return shared
}

// features lists what the host offers. libvirt may lack its network or interface driver, and then offers none of those.
func (h *hostFacts) features(client *virt.Libvirt) []string {
	features := slices.Clone(h.cpuFeatures)
	if h.hasKVM {
		features = append(features, kvmFeature)
	}
	for _, root := range h.shared {
		features = append(features, storageFeature+filepath.Clean(root))
	}
	networks, _, _ := client.ConnectListAllNetworks(1, virt.ConnectListNetworksActive)
	for _, network := range networks {
		features = append(features, networkFeature+network.Name)
		if bridge, err := client.NetworkGetBridgeName(network); err == nil {
			features = append(features, bridgeFeature+bridge)
		}
	}
	cards, _, _ := client.ConnectListAllInterfaces(1, 0)
	for _, card := range cards {
		var definition libvirtxml.Interface
		if description, err := client.InterfaceGetXMLDesc(card, 0); err == nil && definition.Unmarshal(description) == nil && definition.Bridge != nil {
			features = append(features, bridgeFeature+card.Name)
		}
	}
	return features
}

// describe fills in what a monitor would have measured on the host itself.
func (h *hostFacts) describe(client *virt.Libvirt, view *driver.View) error {
	name, err := client.ConnectGetHostname()
	if err != nil {
		return err
	}
	_, memory, cores, _, _, _, _, _, err := client.NodeGetInfo()
	if err != nil {
		return err
	}
	host := &view.Host
	host.Name, host.Type, host.Cost = name, h.cpu.Model, 1
	host.Capacity = cluster.Resources{cluster.CPU: float64(cores), cluster.Memory: float64(memory) * kibibyte}

	const all, fields = -1, 4
	if times, _, err := client.NodeGetCPUStats(all, fields, 0); err == nil {
		busy := 0.0
		for _, spent := range times {
			if spent.Field == "kernel" || spent.Field == "user" {
				busy += float64(spent.Value) * nanosecond
			}
		}
		view.Reading.Totals.Set(cluster.MetricCPU, busy)
	}
	if amounts, _, err := client.NodeGetMemoryStats(fields, all, 0); err == nil {
		bytes := map[string]float64{}
		for _, amount := range amounts {
			bytes[amount.Field] = float64(amount.Value) * kibibyte
		}
		view.Reading.Levels.Set(cluster.MetricFootprint, bytes["total"]-bytes["free"])
		view.Reading.Levels.Set(cluster.MetricMemory, bytes["total"]-bytes["free"]-bytes["buffers"]-bytes["cached"])
	}
	return nil
}
