package proxmox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"maps"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
	"github.com/snugvm/snug/internal/format"
)

// mostClones bounds the tries at a clone that finds its ID taken or its template busy.
const mostClones = 8

// Start implements [driver.Driver]. It clones the image's template, sizes the clone and starts it.
func (d *Driver) Start(ctx context.Context, order cluster.Start) error {
	return d.act(ctx, order.Attempt.String(), func() error {
		s, err := d.survey(ctx, false)
		if err != nil {
			return err
		}
		g, err := d.find(ctx, s, order.Attempt)
		if errors.Is(err, driver.ErrNotFound) {
			if g, err = d.clone(ctx, s, order); err != nil {
				return certain(err)
			}
		}
		if err != nil || g.mark.Stage != stageCloned || !g.isStopped() {
			return err
		}
		if err := d.configure(ctx, g, s.template(d.config.Images[order.Request.Image], order.Host), order); err != nil {
			return certain(err)
		}
		return d.boot(ctx, g)
	})
}

// certain drops the doubt from the error of a step after which nothing runs either way.
func certain(err error) error {
	if isUnknown(err) {
		return errors.New(err.Error())
	}
	return err
}

// template returns the image's template on the node, or else its first on a node that is up.
func (s *survey) template(image Image, node string) (found *guest) {
	for _, id := range image.Templates {
		if g := s.guests[id]; g != nil && g.settings["template"] == "1" && s.nodes[g.Node].online && (found == nil || g.Node == node) {
			found = g
		}
	}
	return found
}

func (d *Driver) templateFor(s *survey, order cluster.Start) (*guest, error) {
	request := &order.Request
	image, known := d.config.Images[request.Image]
	template := s.template(image, order.Host)
	switch {
	case !order.Attempt.Valid():
		return nil, fmt.Errorf("%q is not an attempt", order.Attempt)
	case !known:
		return nil, format.Unknown("image", request.Image, slices.Collect(maps.Keys(d.config.Images)))
	case template == nil:
		return nil, fmt.Errorf("image %q: none of %v is a template on a node that is up", request.Image, image.Templates)
	case template.kind() != request.Kind:
		return nil, fmt.Errorf("image %q is of the kind %s, not %s", request.Image, template.kind(), request.KindOrDefault())
	case len(request.Command) > 0 || len(request.Env) > 0:
		return nil, errors.New("a guest on Proxmox runs what its template does, and takes no command or environment")
	case request.SSHKey != "" && template.Type == lxc:
		return nil, errors.New("a container on Proxmox has its template's SSH keys, and takes no other")
	case order.Resume != cluster.Attempt{}:
		return nil, errors.New("only Proxmox's HA manager can boot a guest of a lost node")
	}
	return template, nil
}

// clone makes the attempt's guest. Creating it is what reserves its ID, since Proxmox
// refuses one that exists. The first ID tried follows from the attempt, so IDs are seldom used twice.
func (d *Driver) clone(ctx context.Context, s *survey, order cluster.Start) (*guest, error) {
	template, err := d.templateFor(s, order)
	if err != nil {
		return nil, err
	}
	hash := fnv.New32a()
	hash.Write([]byte(order.Attempt.String()))
	err = fmt.Errorf("the %d IDs from %d are all in use", d.config.IDs, d.config.FirstID)
	for i, tries := 0, 0; i < d.config.IDs && tries < mostClones; i++ {
		id := d.config.FirstID + (int(hash.Sum32()>>1)+i)%d.config.IDs
		if s.guests[id] != nil || !d.tryClaim(id) {
			continue
		}
		tries++
		var g *guest
		g, err = d.cloneAs(ctx, template, id, order)
		d.claims.Delete(id)
		if !says(err, "already exists") && !says(err, "can't lock file") {
			return g, err
		}
	}
	return nil, err
}

func (d *Driver) cloneAs(ctx context.Context, template *guest, id int, order cluster.Start) (*guest, error) {
	parameters := url.Values{"newid": {strconv.Itoa(id)}, "description": {mark{ID: id, Start: order}.describe("")}}
	parameters.Set(map[string]string{qemu: "name", lxc: "hostname"}[template.Type], order.Attempt.String())
	if order.Host != template.Node {
		parameters.Set("target", order.Host)
	}
	if d.config.Pool != "" {
		parameters.Set("pool", d.config.Pool)
	}
	if storage := d.config.Images[order.Request.Image].Storage; storage != "" {
		parameters.Set("full", "1")
		parameters.Set("storage", storage)
	}
	defer d.changed.Store(id, true)
	cloneErr := d.change(ctx, template, http.MethodPost, "/clone", parameters)
	if cloneErr != nil && !isUnknown(cloneErr) {
		return nil, cloneErr
	}
	// If the answer was lost, the clone is there or it is not. One that appears later is reported as a failed start.
	g := &guest{resource: resource{Type: template.Type, Node: order.Host, ID: number{cluster.Known(float64(id))}}}
	ctx, cancel := context.WithTimeout(ctx, d.config.TaskTimeout.Duration())
	defer cancel()
	err := d.until(ctx, func() (done bool, err error) {
		g, err = d.reread(ctx, g)
		return err == nil && g.lock() == "", err
	})
	if err == nil && (g.mark == nil || g.mark.Start.Attempt != order.Attempt) {
		err = fmt.Errorf("guest %d is not the clone that was asked for", id)
	}
	if err != nil {
		return nil, cmp.Or(cloneErr, err)
	}
	return g, nil
}

func (d *Driver) configure(ctx context.Context, g, template *guest, order cluster.Start) error {
	settings, m := d.size(g, order.Spec)
	m.UUID = g.uuid()
	// A template's own flags would keep the clone from being deleted, or start it again after its end.
	settings.Set("protection", "0")
	settings.Set("onboot", "0")
	if g.Type == qemu {
		settings.Set("sockets", "1")
		if g.settings["vcpus"] != "" {
			settings.Set("vcpus", settings.Get("cores"))
		}
		if balloon := g.settings["balloon"]; balloon != "" && balloon != "0" {
			settings.Set("balloon", settings.Get("memory"))
		}
		if key := order.Request.SSHKey; key != "" {
			// Proxmox decodes this once more, and takes no + for a space.
			settings.Set("sshkeys", strings.ReplaceAll(url.QueryEscape(key), "+", "%20"))
		}
	}
	if err := d.set(ctx, g, settings, m); err != nil {
		return err
	}
	// The spec is what the task writes, which comes on top of the template's system. A disk without a size has no limit.
	disk := g.bootDisk()
	base := diskBytes(cmp.Or(template, g).settings[disk])
	if base == 0 || base+order.Spec.DiskBytes <= diskBytes(g.settings[disk]) {
		return nil
	}
	size := fmt.Sprintf("%.0fM", math.Ceil((base+order.Spec.DiskBytes)/mebibyte))
	return d.change(ctx, g, http.MethodPut, "/resize", url.Values{"disk": {disk}, "size": {size}})
}

func (g *guest) bootDisk() string {
	disks := g.numbered("rootfs", "scsi", "virtio", "sata", "ide")
	for _, key := range append(text(g.settings["boot"].property("order", false)).list(), disks...) {
		if slices.Contains(disks, key) && g.settings[key].property("media", false) != "cdrom" {
			return key
		}
	}
	return ""
}

// boot goes by what the guest does, whatever became of the request.
func (d *Driver) boot(ctx context.Context, g *guest) error {
	startErr := d.change(ctx, g, http.MethodPost, "/status/start", nil)
	g, err := d.reread(ctx, g)
	switch {
	case err != nil:
		return fmt.Errorf("%w: %w", driver.ErrUnknown, errors.Join(startErr, err))
	case g.isStopped() && startErr != nil:
		return startErr
	}
	// It has run, so a failure here is no failure to start. It costs only the name of its end.
	_ = d.reach(ctx, g, stageStarted)
	return nil
}
