package proxmox

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/snugvm/snug/internal/driver"
)

// Driver runs the guests of every node of one cluster.
type Driver struct {
	config Config
	api    *client
	// poll is the pause between looks at something that is under way.
	poll time.Duration

	// surveying guards last, from which a survey takes what has not changed.
	surveying *semaphore.Weighted
	last      *survey
	// changed holds the IDs of guests that are to be read again.
	changed sync.Map
	// ended holds, by ID, when the settings were read of a guest whose end is confirmed.
	ended sync.Map
	// claims holds the names of VMs, and the IDs of clones, that an action is working on.
	claims sync.Map
	// meters belong to Look.
	looking sync.Mutex
	meters  map[meterKey]*meter
}

var (
	_ driver.Driver   = (*Driver)(nil)
	_ driver.Resizer  = (*Driver)(nil)
	_ driver.Migrator = (*Driver)(nil)
)

// New checks the configuration and reads the token. It does not connect.
func New(config Config) (*Driver, error) {
	config = config.withDefaults()
	if err := config.validate(); err != nil {
		return nil, fmt.Errorf("proxmox: %w", err)
	}
	api, err := newClient(config)
	if err != nil {
		return nil, fmt.Errorf("proxmox: %w", err)
	}
	return &Driver{config: config, api: api, poll: time.Second, surveying: semaphore.NewWeighted(1), last: &survey{}}, nil
}

// Close implements [driver.Driver].
func (d *Driver) Close() error {
	d.api.http.CloseIdleConnections()
	return nil
}

func (d *Driver) tryClaim(key any) bool {
	_, taken := d.claims.LoadOrStore(key, true)
	return !taken
}

// act runs an action on the named VM, after any other on it has ended.
func (d *Driver) act(ctx context.Context, name string, action func() error) error {
	if err := d.until(ctx, func() (bool, error) { return d.tryClaim(name), nil }); err != nil {
		return err
	}
	defer d.claims.Delete(name)
	return action()
}

// until asks again and again, soon at first, until it is done or fails.
func (d *Driver) until(ctx context.Context, ask func() (done bool, err error)) error {
	for pause := d.poll / 8; ; pause = min(2*pause, d.poll) {
		if done, err := ask(); done || err != nil {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
