package libvirt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	virt "github.com/digitalocean/go-libvirt"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
)

// settleTimeout is how long to look for a guest after its move has ended or been called off.
const settleTimeout = time.Minute

// move is one live migration. The two libvirt daemons carry it out between
// themselves, and see to it that one copy runs whatever happens to snug.
type move struct {
	cluster.Migrate
	source, target *url.URL
	autostart      bool
}

// Migrate implements [driver.Migrator]. If ctx ends, the move is called off.
// An order that is repeated waits for the first one's move, or finds it done.
func (d *Driver) Migrate(ctx context.Context, order cluster.Migrate) error {
	if order.Address == "" {
		return fmt.Errorf("host %s has no libvirt address to move guests to", order.Move.To)
	}
	target, err := parseAddress(order.Address)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, d.config.MigrationTimeout.Duration())
	defer cancel()
	m := &move{Migrate: order, source: d.uri, target: target}
	return d.change(ctx, order.Move.VM, func() error {
		begun := false
		cause := session(ctx, d.uri, cluster.KindKVM, func(client *virt.Libvirt) error {
			perform, err := d.prepare(ctx, client, m)
			if begun = err == nil; begun {
				err = perform()
			}
			return err
		})
		if !begun {
			return cause
		}
		settling, cancel := context.WithTimeout(context.WithoutCancel(ctx), settleTimeout)
		defer cancel()
		return m.settle(settling, cmp.Or(ctx.Err(), cause))
	})
}

// KeepPast implements [driver.PastKeeper].
func (d *Driver) KeepPast(ctx context.Context, attempt cluster.Attempt, past driver.Past) error {
	return d.changeGuest(ctx, attempt, func(g *guest) error {
		// libvirt takes no change during a move, which a repeated order finds under way.
		if leaving, err := g.isLeaving(); leaving || err != nil {
			return err
		}
		g.mark.Past = past
		return g.saveMark()
	})
}

// prepare looks at both hosts again, and returns what is left to do.
func (d *Driver) prepare(ctx context.Context, client *virt.Libvirt, m *move) (perform func() error, err error) {
	g, err := findGuest(client, m.Move.VM)
	if virt.IsNotFound(err) || err == nil && g.hasLeft() {
		if arrived, err := m.hasArrived(ctx); err != nil || !arrived {
			return nil, errors.Join(fmt.Errorf("%s: %w", m.Move.VM, driver.ErrNotFound), err)
		}
		return func() error { return nil }, nil
	}
	if err != nil {
		return nil, err
	}
	if m.UUID != "" && !strings.EqualFold(m.UUID, g.definition.UUID) {
		return nil, fmt.Errorf("the name %s has passed to another guest", m.Move.VM)
	}
	m.UUID = g.definition.UUID
	if leaving, _ := g.isLeaving(); leaving {
		return func() error {
			_, err := poll(ctx, d.config.MigrationTimeout.Duration(), func() (bool, error) {
				leaving, err := g.isLeaving()
				return !leaving, err
			})
			return err
		}, nil
	}
	if reason := pinnedBecause(g, d.sharedPaths(client)); reason != "" {
		return nil, fmt.Errorf("%s cannot move: it %s", m.Move.VM, reason)
	}
	// A move is begun only if its result can be seen.
	if arrived, err := m.hasArrived(ctx); err != nil {
		return nil, fmt.Errorf("host %s: %w", m.Move.To, err)
	} else if arrived {
		return nil, fmt.Errorf("%s is running on %s already", m.Move.VM, m.Move.To)
	}

	flags := virt.MigrateLive | virt.MigratePeer2peer | virt.MigrateAutoConverge | virt.MigrateAbortOnError
	persistent, err := client.DomainIsPersistent(g.domain)
	if persistent == 1 {
		flags |= virt.MigratePersistDest | virt.MigrateUndefineSource
		autostart, _ := client.DomainGetAutostart(g.domain)
		m.autostart = autostart == 1
	}
	if d.config.UnsafeMigration {
		flags |= virt.MigrateUnsafe
	}
	return func() error {
		_, err := client.DomainMigratePerform3Params(g.domain, virt.OptString{m.Address}, nil, nil, flags)
		return err
	}, err
}

func (g *guest) isLeaving() (bool, error) {
	_, job, err := g.client.DomainGetJobStats(g.domain, 0)
	return err == nil && virt.DomainJobOperation(numbers(job)["operation"]) == virt.DomainJobOperationStrMigrationOut, err
}

// hasArrived reports whether the guest is running on the target. libvirt
// does not carry over whether a guest starts with its host, so this does.
func (m *move) hasArrived(ctx context.Context) (bool, error) {
	arrived := false
	err := session(ctx, m.target, cluster.KindKVM, func(client *virt.Libvirt) error {
		g, err := findGuest(client, m.Move.VM)
		if err != nil {
			return err
		}
		arrived = g.state == virt.DomainRunning && (m.UUID == "" || strings.EqualFold(m.UUID, g.definition.UUID))
		if arrived && m.autostart {
			return client.DomainSetAutostart(g.domain, 1)
		}
		return nil
	})
	if virt.IsNotFound(err) {
		return false, nil
	}
	return err == nil && arrived, err
}

// hasStayed reports whether the guest is running on the source with no move under way. One that is, it calls off.
func (m *move) hasStayed(ctx context.Context) bool {
	stayed := false
	_ = session(ctx, m.source, cluster.KindKVM, func(client *virt.Libvirt) error {
		g, err := findGuest(client, m.Move.VM)
		if err != nil {
			return err
		}
		if leaving, err := g.isLeaving(); err != nil {
			return err
		} else if leaving {
			return client.DomainAbortJob(g.domain)
		}
		// The state is read after the job, since the move may have ended in between.
		stayed = g.refresh() == nil && g.state == virt.DomainRunning
		return nil
	})
	return stayed
}

// settle believes only what it sees, whatever libvirt answered.
func (m *move) settle(ctx context.Context, cause error) error {
	cause = cmp.Or(cause, errors.New("libvirt gave no reason"))
	stayed := false
	seen, _ := poll(ctx, settleTimeout, func() (bool, error) {
		if stayed = m.hasStayed(ctx); stayed {
			return true, nil
		}
		arrived, _ := m.hasArrived(ctx)
		return arrived, nil
	})
	switch {
	case !seen:
		return fmt.Errorf("%w: %s is not seen running on %s or %s: %w", driver.ErrUnknown, m.Move.VM, m.Move.From, m.Move.To, cause)
	case stayed:
		return fmt.Errorf("%s stays on %s: %w", m.Move.VM, m.Move.From, cause)
	}
	return nil
}
