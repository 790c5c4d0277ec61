package libvirt

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"

	virt "github.com/digitalocean/go-libvirt"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
)

// Driver runs the guests of one libvirt host.
type Driver struct {
	config Config
	uri    *url.URL
	claims sync.Map // guest name to a channel that closes when the action on it ends
	cpus   sync.Map // CPU description to its features
}

var (
	_ driver.Driver       = (*Driver)(nil)
	_ driver.Resizer      = (*Driver)(nil)
	_ driver.Migrator     = (*Driver)(nil)
	_ driver.PastKeeper   = (*Driver)(nil)
	_ driver.OutputKeeper = (*Driver)(nil)

	guestKinds = []cluster.Kind{cluster.KindKVM, cluster.KindLXC}
)

// New checks the configuration. It does not connect, so libvirt may start later.
func New(config Config) (*Driver, error) {
	config = config.withDefaults()
	if err := config.validate(); err != nil {
		return nil, fmt.Errorf("libvirt: %w", err)
	}
	uri, err := url.Parse(config.URI)
	if err != nil || uri.Scheme != "qemu" && !strings.HasPrefix(uri.Scheme, "qemu+") {
		return nil, errors.New("libvirt: the URI must look like qemu:///system or qemu+ssh://user@host/system")
	}
	if !config.ReadOnly && !isLocal(uri) {
		return nil, fmt.Errorf("libvirt: %s is remote, which only read_only allows: run a monitor on that host", uri.Redacted())
	}
	if options := uri.Query(); config.ReadOnly && !options.Has("socket") {
		// On this socket libvirt itself refuses every change.
		options.Set("socket", defaultSocket+"-ro")
		uri.RawQuery = options.Encode()
	}
	return &Driver{config: config, uri: uri}, nil
}

// Close implements [driver.Driver]. No connection outlasts its action.
func (d *Driver) Close() error { return nil }

// tryClaim reserves a guest for one action. If another has it, release is nil and busy closes when that ends.
func (d *Driver) tryClaim(name string) (release func(), busy <-chan struct{}) {
	mine := make(chan struct{})
	if other, taken := d.claims.LoadOrStore(name, mine); taken {
		return nil, other.(chan struct{})
	}
	return func() { d.claims.Delete(name); close(mine) }, nil
}

// change runs an action on the named guest, after any other on it has ended.
func (d *Driver) change(ctx context.Context, name string, action func() error) error {
	if d.config.ReadOnly {
		return errors.New("the libvirt driver is read-only")
	}
	for {
		release, busy := d.tryClaim(name)
		if release != nil {
			defer release()
			return action()
		}
		select {
		case <-busy:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// withGuest finds the attempt's guest and runs work on it. A guest that has
// its name but not snug's mark is not found.
func (d *Driver) withGuest(ctx context.Context, attempt cluster.Attempt, work func(*guest) error) error {
	for _, kind := range guestKinds {
		found := false
		err := session(ctx, d.uri, kind, func(client *virt.Libvirt) error {
			guest, err := findGuest(client, attempt.String())
			if found = err == nil && guest.mark != nil; found {
				return work(guest)
			}
			return err
		})
		if found || err != nil && !virt.IsNotFound(err) && !d.config.mayLack(kind, err) {
			return err
		}
	}
	return fmt.Errorf("%s: %w", attempt, driver.ErrNotFound)
}

func (d *Driver) changeGuest(ctx context.Context, attempt cluster.Attempt, work func(*guest) error) error {
	return d.change(ctx, attempt.String(), func() error { return d.withGuest(ctx, attempt, work) })
}
