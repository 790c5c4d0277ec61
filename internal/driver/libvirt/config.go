// Package libvirt is the driver for KVM guests and LXC containers under libvirt.
//
// All that it knows is in libvirt's definitions and in each guest's directory,
// and every action has a connection of its own, so either side may restart at any time.
package libvirt

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"slices"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format"
)

// Config sets the driver up. The zero value measures the local host's guests and starts none.
type Config struct {
	// URI is that of the QEMU driver; default qemu:///system. Containers are reached through the same socket.
	URI string `json:"uri,omitempty"`
	// ReadOnly changes nothing, allows a remote URI, and describes the host in full.
	ReadOnly bool `json:"read_only,omitempty"`
	// Address is the URI by which other hosts reach this one, such as qemu+tls://big-1/system.
	Address string `json:"address,omitempty"`

	// Images is the catalogue, by the name that a task gives as its image.
	Images map[string]Image `json:"images,omitempty"`
	// Dir holds a directory for each guest; default /var/lib/libvirt/images/snug.
	Dir string `json:"dir,omitempty"`
	// SharedPaths are directories that are the same storage on every host that lists them.
	SharedPaths []string `json:"shared_paths,omitempty"`
	// Bridge or Network, a libvirt network, is where new guests are plugged in. With neither they have no network.
	Bridge  string `json:"bridge,omitempty"`
	Network string `json:"network,omitempty"`

	// CPUModel is that of new VMs; default: the host's. An older one lets them move between unlike hosts.
	CPUModel string `json:"cpu_model,omitempty"`
	// Emulate runs new VMs without KVM, many times slower.
	Emulate bool `json:"emulate,omitempty"`
	// Headroom is how many times its first size a VM can grow to; default 1.
	Headroom float64 `json:"headroom,omitempty"`
	// FirstContainerID is the host's user and group ID for root in a container; default 1,000,000,000.
	FirstContainerID uint `json:"first_container_id,omitempty"`

	// ShutdownTimeout is how long a guest has to shut down before it is forced off; default 60 s.
	ShutdownTimeout cluster.Seconds `json:"shutdown_timeout_s,omitempty"`
	// MigrationTimeout is how long a move may take before it is called off; default 30 minutes.
	MigrationTimeout cluster.Seconds `json:"migration_timeout_s,omitempty"`
	// UnsafeMigration moves guests even where libvirt finds that this could corrupt a disk.
	UnsafeMigration bool `json:"unsafe_migration,omitempty"`
}

// Image is what a guest is made from: a Disk for a VM, or a Root for a container.
type Image struct {
	// Disk is the base of copy-on-write disks. It must not change while any guest uses it.
	Disk string `json:"disk,omitempty"`
	// Format is that of Disk: qcow2, the default, or raw.
	Format string `json:"format,omitempty"`
	// Kernel, Initrd and KernelArguments boot a Disk that has no boot loader.
	Kernel          string `json:"kernel,omitempty"`
	Initrd          string `json:"initrd,omitempty"`
	KernelArguments string `json:"kernel_arguments,omitempty"`
	// Root is a directory that is copied for each container.
	Root string `json:"root,omitempty"`
	// MinMemoryBytes is the least that its system boots in; default 512 MiB for a VM and 32 MiB for a container.
	MinMemoryBytes format.Size `json:"min_memory,omitempty"`
	// MinFreeDiskBytes is the least that a VM's disk has beyond its image, unless the task names a size; default 8 GiB.
	MinFreeDiskBytes format.Size `json:"min_free_disk,omitempty"`
	// User is the account that receives the task's SSH key, as shown to its user.
	User string `json:"user,omitempty"`
}

func (i Image) kind() cluster.Kind {
	if i.Root != "" {
		return cluster.KindLXC
	}
	return cluster.KindKVM
}

func (i Image) leastMemory() float64 {
	return cmp.Or(float64(i.MinMemoryBytes), i.kind().LeastMemoryBytes())
}

func (c *Config) catalogue() map[string]cluster.Image {
	catalogue := make(map[string]cluster.Image, len(c.Images))
	for name, image := range c.Images {
		catalogue[name] = cluster.Image{Kind: image.kind(), LeastMemoryBytes: image.leastMemory()}
	}
	return catalogue
}

// freeDisk returns how much larger than the image a VM's disk is. A predicted size gets a floor:
// a full disk ends the task with no second try, and room that is not written to takes no storage.
func (i Image) freeDisk(order *cluster.Start) float64 {
	if _, requested := order.Request.Resources[cluster.Disk]; requested {
		return order.Spec.DiskBytes
	}
	return max(order.Spec.DiskBytes, cmp.Or(float64(i.MinFreeDiskBytes), 8<<30))
}

func (c *Config) hasImageOf(kind cluster.Kind) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(c.Images)), func(image Image) bool { return image.kind() == kind })
}

func (c Config) withDefaults() Config {
	c.URI = cmp.Or(c.URI, "qemu:///system")
	c.Dir = cmp.Or(c.Dir, "/var/lib/libvirt/images/snug")
	c.Headroom = cmp.Or(c.Headroom, 1)
	c.FirstContainerID = cmp.Or(c.FirstContainerID, 1_000_000_000)
	c.ShutdownTimeout = cmp.Or(c.ShutdownTimeout, 60)
	c.MigrationTimeout = cmp.Or(c.MigrationTimeout, 30*60)
	return c
}

func (c Config) validate() error {
	switch {
	case c.Bridge != "" && c.Network != "":
		return errors.New("give a bridge or a network, not both")
	case c.Headroom < 1 || c.Headroom > 16:
		return fmt.Errorf("headroom must be between 1 and 16, but is %v", c.Headroom)
	case c.ShutdownTimeout < 0 || c.MigrationTimeout < 0:
		return errors.New("a timeout cannot be negative")
	}
	paths := append([]string{c.Dir}, c.SharedPaths...)
	for _, name := range slices.Sorted(maps.Keys(c.Images)) {
		image := c.Images[name]
		if (image.Disk == "") == (image.Root == "") {
			return fmt.Errorf("image %q needs either a disk or a root", name)
		}
		if !slices.Contains([]string{"", "qcow2", "raw"}, image.Format) {
			return fmt.Errorf("image %q: the format is qcow2 or raw, not %q", name, image.Format)
		}
		paths = append(paths, image.Disk, image.Root, image.Kernel, image.Initrd)
	}
	for _, path := range paths {
		if path != "" && !filepath.IsAbs(path) {
			return fmt.Errorf("the path %q must be absolute", path)
		}
	}
	if c.Address != "" {
		_, err := parseAddress(c.Address)
		return err
	}
	return nil
}

// parseAddress checks the URI of a move's target. It arrives in an order and
// goes to libvirtd, where some transports and options would run a program as root.
func parseAddress(address string) (*url.URL, error) {
	uri, err := url.Parse(address)
	if err != nil || !slices.Contains([]string{"qemu+tls", "qemu+ssh", "qemu+tcp", "qemu+unix"}, uri.Scheme) {
		return nil, fmt.Errorf("the address %q must be a qemu+tls, qemu+ssh, qemu+tcp or qemu+unix URI", address)
	}
	options, err := url.ParseQuery(uri.RawQuery)
	if err != nil {
		return nil, fmt.Errorf("the address %q: %w", address, err)
	}
	for option := range options {
		if !slices.Contains([]string{"socket", "keyfile", "pkipath"}, option) {
			return nil, fmt.Errorf("the address %q may have only the options socket, keyfile and pkipath", address)
		}
	}
	return uri, nil
}
