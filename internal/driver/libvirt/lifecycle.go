package libvirt

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	virt "github.com/digitalocean/go-libvirt"
	"github.com/google/uuid"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
)

// Start implements [driver.Driver].
func (d *Driver) Start(ctx context.Context, order cluster.Start) error {
	if !order.Attempt.Valid() {
		return fmt.Errorf("%q cannot name a guest", order.Attempt)
	}
	if order.Resume != (cluster.Attempt{}) && (!order.Resume.Valid() || order.Resume.Task != order.Attempt.Task) {
		return fmt.Errorf("%q is not an attempt at the same task", order.Resume)
	}
	return d.change(ctx, order.Attempt.String(), func() error {
		if err := d.withGuest(ctx, order.Attempt, func(*guest) error { return nil }); !errors.Is(err, driver.ErrNotFound) {
			return err
		}
		image, err := d.config.imageFor(&order.Request)
		if err != nil {
			return err
		}
		order.Spec.MemoryBytes = max(order.Spec.MemoryBytes, image.leastMemory())
		return session(ctx, d.uri, image.kind(), func(client *virt.Libvirt) error { return d.create(ctx, client, order, image) })
	})
}

func (c *Config) imageFor(request *cluster.Request) (Image, error) {
	if image, ok := c.Images[request.Image]; ok && image.kind() == request.Kind {
		return image, nil
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(c.Images)), func(name string) bool { return c.Images[name].kind() != request.Kind })
	return Image{}, fmt.Errorf("this host has no %s image %q; it has: %s", request.Kind, request.Image, strings.Join(names, ", "))
}

// create defines the guest before it makes any file, and Remove goes the other
// way, so that a crash leaves no file that libvirt does not lead to.
func (d *Driver) create(ctx context.Context, client *virt.Libvirt, order cluster.Start, image Image) error {
	owner := &mark{Version: markVersion, UUID: uuid.NewString(), Dir: filepath.Join(d.config.Dir, order.Attempt.String()), Start: order}
	if _, err := os.Lstat(owner.Dir); err == nil {
		return fmt.Errorf("%s exists already: the guest may be on another host", owner.Dir)
	}
	// Anyone who may list guests can read the mark, so it keeps nothing that could be secret.
	request := &owner.Start.Request
	request.Command, request.Env, request.SSHKey = request.Command[:min(1, len(request.Command))], nil, ""

	definition, err := d.config.define(order, image, owner)
	if err != nil {
		return err
	}
	domain, err := client.DomainDefineXML(definition)
	if err != nil {
		return settled(err)
	}
	if err := errors.Join(os.MkdirAll(d.config.Dir, 0o711), os.Mkdir(owner.Dir, 0o700)); err != nil {
		return errors.Join(err, client.DomainUndefine(domain))
	}
	if image.kind() == cluster.KindLXC {
		err = makeContainerFiles(ctx, owner.Dir, &order.Request, image, int(d.config.FirstContainerID))
	} else {
		err = makeVMFiles(ctx, owner.Dir, order, image)
	}
	giveBack := func() error { return nil }
	if err == nil && order.Resume != (cluster.Attempt{}) {
		giveBack, err = takeOverDisk(ctx, owner.Dir, order.Resume)
	}
	if err == nil {
		err = settled(client.DomainCreate(domain))
	}
	if err == nil || errors.Is(err, driver.ErrUnknown) {
		return err
	}
	if stuck := giveBack(); stuck != nil {
		return errors.Join(err, stuck)
	}
	return errors.Join(err, os.RemoveAll(owner.Dir), client.DomainUndefine(domain))
}

// takeOverDisk moves an earlier attempt's disk into dir, where removing that attempt cannot reach it.
// If that attempt was itself lost while it resumed, the disk is still with one before it.
func takeOverDisk(ctx context.Context, dir string, earlier cluster.Attempt) (giveBack func() error, err error) {
	nothing := func() error { return nil }
	for holder := earlier; holder.Number > 0; holder.Number-- {
		holderDir := filepath.Join(filepath.Dir(dir), holder.String())
		if diskIsLocked(ctx, holderDir) {
			return nothing, fmt.Errorf("the disk of %s is still in use", holder)
		}
		from, to := filepath.Join(holderDir, diskFile), filepath.Join(dir, diskFile)
		if err := os.Rename(from, to); err == nil {
			return func() error { return os.Rename(to, from) }, nil
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nothing, fmt.Errorf("taking over the disk of %s: %w", holder, err)
		}
	}
	return nothing, fmt.Errorf("the disk of %s is not in %s", earlier, filepath.Dir(dir))
}

// Stop implements [driver.Driver]. It asks the guest to shut down, and forces it off after the timeout.
func (d *Driver) Stop(ctx context.Context, order cluster.Stop) error {
	return d.changeGuest(ctx, order.Attempt, func(g *guest) error {
		if g.isOff() {
			return nil
		}
		g.mark.Stopping = true
		// A guest that cannot be marked or asked, such as a paused one, must stop all the same.
		_ = g.saveMark()
		if g.client.DomainShutdown(g.domain) == nil {
			off, err := poll(ctx, d.config.ShutdownTimeout.Duration(), func() (bool, error) {
				err := g.refresh()
				return err == nil && g.isOff(), err
			})
			if off || err != nil {
				return settled(err)
			}
		}
		err := g.client.DomainDestroy(g.domain)
		if g.refresh() == nil && g.isOff() {
			return nil
		}
		return settled(err)
	})
}

// Remove implements [driver.Driver].
func (d *Driver) Remove(ctx context.Context, attempt cluster.Attempt) error {
	return d.changeGuest(ctx, attempt, func(g *guest) error {
		if !g.isOff() {
			return fmt.Errorf("%s is still running", attempt)
		}
		elsewhere := g.hasLeft() || g.runsElsewhere(ctx)
		if err := ctx.Err(); err != nil {
			return err
		}
		if !elsewhere {
			if err := os.RemoveAll(g.mark.Dir); err != nil {
				return err
			}
		}
		if g.kind() == cluster.KindLXC {
			return settled(g.client.DomainUndefine(g.domain))
		}
		return settled(g.client.DomainUndefineFlags(g.domain, virt.DomainUndefineManagedSave|virt.DomainUndefineSnapshotsMetadata))
	})
}

// end says how a guest of snug's that is off has ended. It is nil for one that has been saved to disk.
func (g *guest) end() *driver.End {
	reason := virt.DomainShutoffReason(g.reason)
	if g.mark.Stopping {
		return &driver.End{}
	}
	if saved, _ := g.client.DomainHasManagedSaveImage(g.domain, 0); saved == 1 {
		return nil
	}
	report, _ := g.readFile(statusFile, 0, kibibyte)
	_, memory := g.size()
	if end := parseStatus(report, memory); end != nil {
		return end
	}
	switch {
	case reason == virt.DomainShutoffShutdown && len(g.mark.Start.Request.Command) == 0:
		return &driver.End{Outcome: cluster.OutcomeSucceeded, Detail: "it shut itself down"}
	case reason == virt.DomainShutoffShutdown:
		return &driver.End{Outcome: cluster.OutcomeFailed, Detail: "it shut down before its command ended"}
	case reason == virt.DomainShutoffDestroyed:
		return &driver.End{Outcome: cluster.OutcomeCancelled, Detail: "it was forced off outside snug"}
	case reason == virt.DomainShutoffCrashed || reason == virt.DomainShutoffFailed:
		return &driver.End{Outcome: cluster.OutcomeFailed, Detail: "it crashed"}
	}
	return &driver.End{Outcome: cluster.OutcomeLost, Detail: "it is off, and libvirt does not know why: its host may have restarted"}
}
