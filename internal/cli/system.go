package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"github.com/snugvm/snug/internal/agent"
	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/monitor"
	"github.com/snugvm/snug/internal/placer"
)

// shutdownTimeout is how long tasks have to stop, and their runs to be stored.
const shutdownTimeout = 30 * time.Second

// system is all three daemons and a NATS server, in this process.
type system struct {
	placer  *placer.Placer
	monitor *monitor.Monitor
	mode    placer.Mode
	closers []func() error
}

// startSystem starts a system on the data directory, with the process driver on unless others are named.
func startSystem(ctx context.Context, c *config, mode placer.Mode) (_ *system, err error) {
	s := &system{mode: mode}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.release())
		}
	}()
	if err := cmp.Or(requireNoDaemons(c.dir), s.lock(c.dir)); err != nil {
		return nil, err
	}
	server, err := bus.StartServer(filepath.Join(c.dir, "nats"))
	if err != nil {
		return nil, err
	}
	s.onClose(func() error { server.Close(); return nil })
	conns := make([]*bus.Conn, 3)
	for i, name := range []string{bus.AgentName, bus.PlacerName, c.Monitor.Name} {
		if conns[i], err = server.Connect(name, c.log); err != nil {
			return nil, err
		}
		s.onClose(func() error { conns[i].Close(); return nil })
	}

	c.SpeaksFor = bus.Speakers{c.Monitor.Name: {"*"}}
	// The agent outlives an interrupt, to store the runs of the tasks that it ends.
	theAgent, err := agent.Start(context.WithoutCancel(ctx), c.agent(), conns[0])
	if err != nil {
		return nil, err
	}
	s.onClose(theAgent.Close)

	placerConfig := c.placer()
	placerConfig.Mode = mode
	if s.placer, err = placer.Start(placerConfig, conns[1]); err != nil {
		return nil, err
	}
	s.onClose(s.placer.Close)
	s.placer.Simulate(simulatedHosts(c.extraDrivers))

	if c.Monitor.Drivers == (driversSection{}) && c.extraDrivers == nil {
		c.Monitor.Drivers.Process = &processSection{}
	}
	if s.monitor, err = c.startMonitor(ctx, conns[2]); err != nil {
		return nil, err
	}
	s.onClose(s.monitor.Close)
	return s, s.placer.AwaitReport(ctx)
}

// daemonMark is a file that each separate daemon leaves in its folder of the data directory.
const daemonMark = "separate"

// requireNoDaemons keeps a system off a daemon's data. It would take the exits
// that a stopped monitor still owes to its cluster, or act as that cluster's placer.
func requireNoDaemons(dir string) error {
	marks, _ := fs.Glob(os.DirFS(dir), "*/"+daemonMark)
	if len(marks) == 0 {
		return nil
	}
	return fmt.Errorf("%s belongs to snug-%s, and no placer is running on it: start that, name the placer with --server, or choose another --data", dir, path.Dir(marks[0]))
}

func (s *system) lock(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		err = fmt.Errorf("%s is in use by another snug process: wait for it, choose another with --data, or share one through snug up", dir)
	}
	s.onClose(lock.Close)
	return err
}

func (s *system) onClose(closer func() error) { s.closers = append(s.closers, closer) }

func (s *system) client() *api.Client { return s.placer.Local().Client() }

// close winds the placer down, waits until every run is stored, and shuts down.
func (s *system) close() error {
	ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
	defer cancel()
	var err error
	if s.mode != placer.NoTasks {
		err = s.placer.WindDown(ctx)
	}
	if err = errors.Join(err, s.monitor.Flush(ctx)); err != nil {
		err = fmt.Errorf("shut down: %w", err)
	}
	return errors.Join(err, s.release())
}

func (s *system) release() (err error) {
	for _, closer := range slices.Backward(s.closers) {
		err = errors.Join(err, closer())
	}
	return err
}

func (c *config) startMonitor(ctx context.Context, conn *bus.Conn) (*monitor.Monitor, error) {
	drivers, err := c.drivers()
	if err != nil {
		return nil, err
	}
	return monitor.Start(ctx, c.monitor(), conn, append(drivers, c.extraDrivers...)...)
}
