package monitor

import (
	"errors"
	"fmt"

	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
)

// migrate makes a move, unless that VM is moving already.
func (m *Monitor) migrate(order cluster.Migrate) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.moving[order.Move.VM] {
		return nil
	}
	m.moving[order.Move.VM] = true
	m.spawn(func() {
		err := m.move(order)
		m.update(func() { delete(m.moving, order.Move.VM) })
		moved := cluster.Moved{Move: order.Move, Result: driver.ResultOf(err)}
		if err != nil {
			moved.Detail = err.Error()
		}
		if m.life.Err() == nil {
			_ = bus.Moved.Tell(m.conn, moved) // the placer settles a lost answer by the reports
			m.reportNow.raise()
		}
	})
	return nil
}

func (m *Monitor) move(order cluster.Migrate) error {
	// The VM may have moved, or its name have passed to another, since the placer planned.
	if err := m.look(m.life, m.sources...); err != nil {
		return err
	}
	m.mutex.Lock()
	s, a, err := m.claimMove(order)
	m.mutex.Unlock()
	if s == nil {
		return err
	}
	if a != nil {
		err = m.save(a)
		m.packPast(s, a)
	}
	if err == nil {
		err = s.Driver.(driver.Migrator).Migrate(m.life, order)
	}
	if a != nil {
		m.update(func() {
			a.Moving = driver.ResultOf(err) != cluster.ResultFailed || m.life.Err() != nil
			m.release(a)
		})
		m.warn("cannot record a move", m.save(a), "vm", order.Move.VM)
	}
	// No report after the answer may show the VM where it was.
	_ = m.look(m.life, s)
	return err
}

// packPast leaves the tally with the guest. Without it the guest still moves, but teaches nothing.
func (m *Monitor) packPast(s *source, a *attempt) {
	m.mutex.Lock()
	id, past := a.Order.Attempt, driver.Past{StartedAt: a.AcceptedAt, Used: cluster.Usage(a.Tally)}
	m.mutex.Unlock()
	if keeper, keeps := s.Driver.(driver.PastKeeper); keeps {
		m.warn("cannot keep what a guest has used", keeper.KeepPast(m.life, id, past), "attempt", id)
	}
}

// claimMove returns the driver that is to make the move, and the VM's attempt if it has one. With
// no driver, the error is the move's answer. The caller holds the mutex.
func (m *Monitor) claimMove(order cluster.Migrate) (*source, *attempt, error) {
	move := order.Move
	s, vm := m.sighted(move.From, move.VM)
	if s == nil {
		if there, vm := m.sighted(move.To, move.VM); there != nil && (order.UUID == "" || order.UUID == vm.UUID) {
			return nil, nil, nil
		}
		return nil, nil, fmt.Errorf("%w: %s is not running on %s", driver.ErrUnknown, move.VM, move.From)
	}
	_, canMove := s.Driver.(driver.Migrator)
	a := m.attempts[vm.Attempt]
	switch {
	case !canMove:
		return nil, nil, fmt.Errorf("a VM of kind %s cannot move while it runs", vm.Kind)
	case order.UUID != "" && order.UUID != vm.UUID:
		return nil, nil, fmt.Errorf("the name %s has passed to another guest", move.VM)
	case a != nil && (a.busy || a.Stop != ""):
		return nil, nil, errors.New("it is being started or stopped")
	case a != nil:
		a.busy, a.Moving = true, true
	}
	return s, a, nil
}

// sighted finds a running VM in the drivers' last views. The caller holds the mutex.
func (m *Monitor) sighted(host, name string) (*source, cluster.VM) {
	for _, s := range m.sources {
		for view := range s.viewsOf(m, host) {
			for i := range view.VMs {
				if sighting := &view.VMs[i]; sighting.VM.Name == name && sighting.End == nil {
					return s, sighting.VM
				}
			}
		}
	}
	return nil, cluster.VM{}
}
