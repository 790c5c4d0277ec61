// Package router is the driver for labs: networks of FRR routers, each in a
// sandbox that reaches nothing but its links. It runs on Linux, as root.
package router

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"

	"github.com/google/renameio/v2"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
)

const (
	recordFile    = "lab.json"
	recordVersion = 1
)

// Config sets the driver up.
type Config struct {
	// Dir holds a directory for each lab.
	Dir string `json:"dir"`
	// UserID is the host's user and group that routers run as. It should own nothing; default 999,999,999.
	UserID uint32 `json:"user_id,omitempty"`
}

// Driver runs the labs of the local host.
type Driver struct {
	config Config
	// changing is held while a lab is built or taken down, which takes a second or so.
	changing sync.Mutex
}

var (
	_ driver.Driver  = (*Driver)(nil)
	_ driver.Console = (*Driver)(nil)
)

// record is what is kept on disk of a lab.
type record struct {
	Version int           `json:"version"`
	Start   cluster.Start `json:"start"`
	// Built is set once every router is wired and configured.
	Built bool `json:"built,omitempty"`
	// Stopped is set before its routers are ended.
	Stopped bool `json:"stopped,omitempty"`
}

// New checks that the host can run routers.
func New(config Config) (*Driver, error) {
	if config.Dir == "" {
		return nil, errors.New("the router driver needs a dir")
	}
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		return nil, errors.New("the router driver needs root on Linux")
	}
	for _, program := range []string{"bwrap", "nsenter", "prlimit", "ip", vtysh, ping, filepath.Join(frrDir, "zebra")} {
		if _, err := exec.LookPath(program); err != nil {
			return nil, fmt.Errorf("the router driver needs the packages frr, bubblewrap, iproute2 and iputils-ping: %w", err)
		}
	}
	dir, err := filepath.Abs(config.Dir)
	if err != nil {
		return nil, err
	}
	return &Driver{config: Config{Dir: dir, UserID: cmp.Or(config.UserID, 999_999_999)}}, os.MkdirAll(dir, 0o700)
}

// Close implements [driver.Driver].
func (d *Driver) Close() error { return nil }

// lab is one attempt's routers.
type lab struct {
	record
	dir string
}

func (d *Driver) open(attempt cluster.Attempt) (*lab, error) {
	l := &lab{dir: filepath.Join(d.config.Dir, attempt.String())}
	if !attempt.Valid() {
		return nil, fmt.Errorf("%q: %w", attempt, driver.ErrNotFound)
	}
	content, err := os.ReadFile(filepath.Join(l.dir, recordFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w", attempt, driver.ErrNotFound)
	} else if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(content, &l.record); err != nil || l.Version != recordVersion || l.Start.Request.Lab == nil {
		return nil, fmt.Errorf("%s is damaged, or from a later snug", filepath.Join(l.dir, recordFile))
	}
	return l, nil
}

func (l *lab) save() error {
	content, err := json.Marshal(l.record)
	if err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(l.dir, recordFile), content, 0o600)
}

func (l *lab) routers() []cluster.Router { return l.Start.Request.Lab.Routers }

func (l *lab) sandbox(router string) sandbox { return sandbox{name: router, dir: l.dir} }

// Start implements [driver.Driver].
func (d *Driver) Start(ctx context.Context, order cluster.Start) error {
	if !order.Attempt.Valid() || order.Request.Lab == nil {
		return fmt.Errorf("%q is not a lab", order.Attempt)
	}
	if err := order.Request.Lab.Validate(); err != nil {
		return err
	}
	d.changing.Lock()
	defer d.changing.Unlock()
	if _, err := d.open(order.Attempt); !errors.Is(err, driver.ErrNotFound) {
		return err
	}
	l := &lab{record{Version: recordVersion, Start: order}, filepath.Join(d.config.Dir, order.Attempt.String())}
	if err := errors.Join(os.MkdirAll(l.dir, 0o700), l.save()); err != nil {
		return err
	}
	err := l.build(ctx, d.config.UserID)
	if err == nil {
		l.Built = true
		err = l.save()
	}
	if err == nil {
		return nil
	}
	if left := l.kill(context.WithoutCancel(ctx)); left != nil {
		return errors.Join(err, left)
	}
	return errors.Join(err, os.RemoveAll(l.dir))
}

// Stop implements [driver.Driver].
func (d *Driver) Stop(ctx context.Context, order cluster.Stop) error {
	d.changing.Lock()
	defer d.changing.Unlock()
	l, err := d.open(order.Attempt)
	if err != nil {
		return err
	}
	l.Stopped = true
	return errors.Join(l.save(), l.kill(ctx))
}

// Remove implements [driver.Driver].
func (d *Driver) Remove(_ context.Context, attempt cluster.Attempt) error {
	d.changing.Lock()
	defer d.changing.Unlock()
	l, err := d.open(attempt)
	if err != nil {
		return err
	}
	if len(l.living()) > 0 {
		return fmt.Errorf("%s is still running", attempt)
	}
	return os.RemoveAll(l.dir)
}
