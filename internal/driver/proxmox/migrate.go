package proxmox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
)

// patience is how many polls a request that was filed or lost is given to show an effect.
const patience = 120

// Migrate implements [driver.Migrator].
func (d *Driver) Migrate(ctx context.Context, order cluster.Migrate) error {
	return d.act(ctx, order.Move.VM, func() error {
		g, parameters, err := d.prepareMove(ctx, order)
		if g == nil {
			return err
		}
		defer d.changed.Store(g.id(), true)
		timed, cancel := context.WithTimeout(ctx, d.config.TaskTimeout.Duration())
		defer cancel()
		var task upid
		err = d.api.call(timed, http.MethodPost, g.path()+"/migrate", parameters, &task)
		if err != nil && !isUnknown(err) {
			return err
		} else if err == nil {
			err = d.await(timed, task)
		}
		if task != "" && isUnknown(err) && timed.Err() != nil && ctx.Err() == nil {
			return errors.Join(err, d.api.call(ctx, http.MethodDelete, task.path(), nil, nil))
		}
		return d.watchMove(timed, g, order.Move.To, err)
	})
}

// prepareMove checks the move against the cluster as it is this moment. It returns no guest if there is nothing to do.
func (d *Driver) prepareMove(ctx context.Context, order cluster.Migrate) (*guest, url.Values, error) {
	move := order.Move
	s, err := d.survey(ctx, true)
	if err != nil {
		return nil, nil, err
	}
	guests := s.sortedGuests()
	i := slices.IndexFunc(guests, func(g *guest) bool { return g.name() == move.VM })
	if i < 0 {
		return nil, nil, fmt.Errorf("%s: %w", move.VM, driver.ErrNotFound)
	}
	g, err := d.reread(ctx, guests[i])
	switch {
	case err != nil:
		return nil, nil, err
	case g.name() != move.VM || order.UUID != "" && order.UUID != g.uuid():
		return nil, nil, fmt.Errorf("the name %s has passed to another guest", move.VM)
	case g.Node == move.To && g.Status == "running" && g.lock() == "":
		return nil, nil, nil
	case g.Node != move.From:
		return nil, nil, fmt.Errorf("%s is on %s, not %s", move.VM, g.Node, move.From)
	}
	if obstacle := d.obstacle(s, g, s.nodes[move.To]); obstacle != "" {
		return nil, nil, fmt.Errorf("%s cannot move to %s: %s", move.VM, move.To, obstacle)
	}
	parameters := url.Values{"target": {move.To}}
	if g.Type == lxc {
		parameters.Set("restart", "1")
		return g, parameters, nil
	}
	parameters.Set("online", "1")
	if d.config.MoveLocalDisks {
		parameters.Set("with-local-disks", "1")
	}
	if err := d.askProxmox(ctx, g, move.To); err != nil {
		return nil, nil, fmt.Errorf("%s cannot move to %s: %w", move.VM, move.To, err)
	}
	return g, parameters, nil
}

func (d *Driver) obstacle(s *survey, g *guest, target *node) string {
	if target == nil || d.view(s, target).Host.State != cluster.HostUp {
		return "that node is not up"
	}
	vm, features := d.describe(s, g), target.features()
	for _, other := range s.guests {
		if other.Node == target.Node && other.Status == "running" {
			features = append(features, d.describe(s, other).Needs...)
		}
	}
	lacking := slices.DeleteFunc(vm.Needs, func(need string) bool { return slices.Contains(features, need) })
	_, held := g.memory(g.Type)
	switch {
	case !s.quorate:
		return "the cluster has no quorum"
	case vm.Pinned:
		return vm.PinnedBecause
	case vm.Barred[target.Node] != "":
		return "that node is " + vm.Barred[target.Node]
	case len(lacking) > 0:
		return "that node lacks " + strings.Join(lacking, ", ")
	case target.MaxMemory.Or(0)-target.Memory.Or(0) < held.Or(g.MaxMemory.Or(0)):
		return "that node is short of free memory"
	}
	return ""
}

// askProxmox asks for Proxmox's own objections, which take in snapshots and mappings that the settings do not show.
func (d *Driver) askProxmox(ctx context.Context, g *guest, target string) error {
	var found struct {
		Devices    []string                   `json:"local_resources"`
		Companions []string                   `json:"dependent-ha-resources"`
		NotAllowed map[string]map[string]text `json:"not_allowed_nodes"`
	}
	if err := d.api.get(ctx, g.path()+"/migrate", url.Values{"target": {target}}, &found); err != nil {
		return err
	}
	for cause, what := range found.NotAllowed[target] {
		if what != "[]" {
			return fmt.Errorf("%s: %s", printable(cause), printable(string(what)))
		}
	}
	switch {
	case len(found.Devices) > 0:
		return errors.New("it uses a device of its host: " + strings.Join(found.Devices, ", "))
	case len(found.Companions) > 0:
		return errors.New("HA would move other guests with it: " + strings.Join(found.Companions, ", "))
	}
	return nil
}

// watchMove settles a move by where the guest runs, since the task of an HA guest
// only files a request, and a task may fail after the guest has arrived.
func (d *Driver) watchMove(ctx context.Context, g *guest, target string, taskErr error) error {
	source, arrived := *g, *g
	arrived.Node = target
	failed := taskErr != nil && !isUnknown(taskErr)
	var verdict error
	idle := 0
	err := d.until(ctx, func() (bool, error) {
		isThere, isHere := d.readState(ctx, &arrived) == nil, d.readState(ctx, &source) == nil
		switch {
		case isThere && arrived.Status == "running" && arrived.Lock == "":
			return true, nil
		case failed && isHere && source.Status == "running" && source.Lock == "":
			verdict = taskErr
			return true, nil
		case !failed && (isHere && source.Lock == "migrate" || isThere && arrived.Lock == "migrate"):
			return false, nil
		}
		if idle++; idle > patience {
			return false, errors.New("nothing is moving it")
		}
		return false, nil
	})
	if err != nil {
		return fmt.Errorf("%w: %s was not seen running on %s: %w", driver.ErrUnknown, g.name(), target, cmp.Or(taskErr, err))
	}
	return verdict
}
