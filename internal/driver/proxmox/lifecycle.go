package proxmox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
)

// find returns the attempt's guest as it is this moment. It is the only way to a guest that is to be stopped or deleted.
func (d *Driver) find(ctx context.Context, s *survey, attempt cluster.Attempt) (*guest, error) {
	isIt := func(g *guest) bool { return g.mark != nil && g.mark.Start.Attempt == attempt }
	for _, g := range s.guests {
		if !isIt(g) && (g.settings != nil || string(g.Name) != attempt.String()) {
			continue
		}
		g, err := d.reread(ctx, g)
		if err != nil || isIt(g) {
			return g, err
		}
	}
	return nil, fmt.Errorf("%s: %w", attempt, driver.ErrNotFound)
}

func (d *Driver) actOn(ctx context.Context, attempt cluster.Attempt, action func(*guest) error) error {
	return d.act(ctx, attempt.String(), func() error {
		s, err := d.survey(ctx, false)
		if err != nil {
			return err
		}
		g, err := d.find(ctx, s, attempt)
		if errors.Is(err, driver.ErrNotFound) && slices.ContainsFunc(s.sortedGuests(), d.mayBeOurs) {
			return fmt.Errorf("%s is not among the guests that can be seen", attempt)
		} else if err != nil {
			return err
		} else if g.lock() != "" {
			return fmt.Errorf("%s is locked: %s", attempt, printable(g.lock()))
		}
		return action(g)
	})
}

// mayBeOurs reports whether the guest has one of snug's IDs and has not been read, as on a node that is down.
func (d *Driver) mayBeOurs(g *guest) bool {
	return g.settings == nil && g.id() >= d.config.FirstID && g.id()-d.config.FirstID < d.config.IDs
}

// size returns the settings that give the guest the spec, raised to what its image needs, and the mark that says so.
func (d *Driver) size(g *guest, spec cluster.Spec) (url.Values, mark) {
	m := *g.mark
	spec.MemoryBytes = max(spec.MemoryBytes, d.config.Images[m.Start.Request.Image].leastMemory(g.kind()))
	m.Start.Spec = spec
	return url.Values{
		"cores":  {strconv.Itoa(max(int(math.Ceil(spec.CPU)), 1))},
		"memory": {strconv.Itoa(int(math.Ceil(spec.MemoryBytes / mebibyte)))},
	}, m
}

// set changes settings and the mark, unless someone else has changed the guest since it was read.
func (d *Driver) set(ctx context.Context, g *guest, settings url.Values, m mark) error {
	settings.Set("description", m.describe(g.settings["description"]))
	settings.Set("digest", string(g.settings["digest"]))
	if err := d.change(ctx, g, http.MethodPut, "/config", settings); err != nil {
		return err
	}
	if err := d.readSettings(ctx, g); err != nil || g.mark != nil {
		return err
	}
	return fmt.Errorf("guest %d is no longer snug's", g.id())
}

func (d *Driver) reach(ctx context.Context, g *guest, stage stage) error {
	if g.mark == nil || g.mark.Stage == stage {
		return nil
	}
	m := *g.mark
	if m.Stage = stage; stage == stageStarted {
		m.StartedAt = time.Now()
	}
	return d.set(ctx, g, url.Values{}, m)
}

// Stop implements [driver.Driver].
func (d *Driver) Stop(ctx context.Context, order cluster.Stop) error {
	return d.actOn(ctx, order.Attempt, func(g *guest) error {
		if g.isStopped() {
			return nil
		}
		if err := d.reach(ctx, g, stageStopped); err != nil {
			return err
		}
		timeout := strconv.Itoa(int(math.Ceil(float64(d.config.ShutdownTimeout))))
		if err := d.change(ctx, g, http.MethodPost, "/status/shutdown", url.Values{"timeout": {timeout}, "forceStop": {"1"}}); err != nil {
			return err
		}
		// For an HA guest the task only files a request.
		ctx, cancel := context.WithTimeout(ctx, d.config.ShutdownTimeout.Duration()+patience*d.poll)
		defer cancel()
		if err := d.until(ctx, func() (bool, error) { return d.readState(ctx, g) == nil && g.isStopped(), nil }); err != nil {
			return fmt.Errorf("%w: %s has not stopped: %w", driver.ErrUnknown, order.Attempt, err)
		}
		return nil
	})
}

// Remove implements [driver.Driver].
func (d *Driver) Remove(ctx context.Context, attempt cluster.Attempt) error {
	return d.actOn(ctx, attempt, func(g *guest) error {
		if !g.isStopped() {
			return fmt.Errorf("%s is still %s", attempt, printable(g.Status))
		}
		defer d.ended.Delete(g.id())
		return d.change(ctx, g, http.MethodDelete, "", url.Values{"purge": {"1"}})
	})
}

// Resize implements [driver.Resizer]. A change that would wait for a restart is taken back.
func (d *Driver) Resize(ctx context.Context, order cluster.Resize) error {
	return d.actOn(ctx, order.Attempt, func(g *guest) error {
		before := *g.mark
		wanted, after := d.size(g, order.Spec)
		if err := d.set(ctx, g, maps.Clone(wanted), after); err != nil {
			return err
		}
		var pending []string
		for _, key := range slices.Sorted(maps.Keys(wanted)) {
			if g.settings[key].property("current", true) != wanted.Get(key) {
				pending = append(pending, key)
			}
		}
		if pending == nil {
			return nil
		}
		err := fmt.Errorf("%s cannot change its %s while it runs", order.Attempt, strings.Join(pending, " and "))
		return errors.Join(err, d.set(ctx, g, url.Values{"revert": {strings.Join(pending, ",")}}, before))
	})
}
