// Package demo is a driver that stands for many hosts, so that the real daemons have a busy cluster to show.
// Its guests and tasks are a few numbers each. Nothing is run.
package demo

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
)

// moveTime is how long a VM takes to move.
const moveTime = 3 * time.Second

// Driver is a [driver.Driver] for simulated hosts.
type Driver struct {
	Hosts []*Host
	named map[string]*Host
	began time.Time

	mutex  sync.Mutex
	random *rand.Rand
	tasks  map[cluster.Attempt]*vm
}

// New returns a driver for so many hosts, which have guests on them.
func New(hosts int) *Driver {
	d := &Driver{named: map[string]*Host{}, began: time.Now(), random: rand.New(rand.NewPCG(1, 1)), tasks: map[cluster.Attempt]*vm{}}
	for number := range hosts {
		h := newHost(number, hosts, d.random)
		d.Hosts, d.named[h.Name] = append(d.Hosts, h), h
	}
	return d
}

func (d *Driver) now() float64 { return time.Since(d.began).Seconds() }

// Look shows the hosts that are on.
func (d *Driver) Look(context.Context) ([]driver.View, error) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	views := make([]driver.View, 0, len(d.Hosts))
	for _, h := range d.Hosts {
		if !h.off.Load() {
			views = append(views, h.view(d.now()))
		}
	}
	return views, nil
}

// Start adds a task to its host. A process ends by itself, and any other kind when it is stopped.
func (d *Driver) Start(_ context.Context, order cluster.Start) error {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	h := d.named[order.Host]
	if h == nil {
		return fmt.Errorf("there is no host %q", order.Host)
	}
	if d.tasks[order.Attempt] != nil {
		return nil
	}
	task := newTask(order.Request.Workload, h.Speed, d.random)
	task.VM = cluster.VM{Name: order.Attempt.String(), Attempt: order.Attempt, Host: h.Name, Kind: order.Request.KindOrDefault(), Demand: order.Spec.Demand()}
	if task.started = d.now(); task.Kind != cluster.KindProcess {
		task.seconds = 0
	}
	h.vms, d.tasks[order.Attempt] = append(h.vms, task), task
	return nil
}

func (d *Driver) withTask(attempt cluster.Attempt, do func(*vm)) error {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	task := d.tasks[attempt]
	if task == nil {
		return driver.ErrNotFound
	}
	do(task)
	return nil
}

// Stop ends a task.
func (d *Driver) Stop(_ context.Context, order cluster.Stop) error {
	return d.withTask(order.Attempt, func(task *vm) {
		if task.end == nil {
			task.end = &driver.End{Used: task.usage(d.now() - task.started)}
		}
	})
}

// Archive takes a task that has ended off its host.
func (d *Driver) Archive(attempt cluster.Attempt) error { return d.withTask(attempt, d.lift) }

// Remove forgets a task.
func (d *Driver) Remove(_ context.Context, attempt cluster.Attempt) error {
	return d.withTask(attempt, func(task *vm) {
		d.lift(task)
		delete(d.tasks, attempt)
	})
}

func (d *Driver) lift(v *vm) {
	h := d.named[v.Host]
	h.vms = slices.DeleteFunc(h.vms, func(other *vm) bool { return other == v })
}

// Output tells of a task's progress.
func (d *Driver) Output(_ context.Context, attempt cluster.Attempt, offset int64, limit int) (piece []byte, err error) {
	err = d.withTask(attempt, func(task *vm) { piece = task.output(d.now()) })
	piece = piece[min(offset, int64(len(piece))):]
	return piece[:min(limit, len(piece))], err
}

// Command answers for a router that is not there.
func (d *Driver) Command(_ context.Context, attempt cluster.Attempt, console, _ string) (string, error) {
	return console + " is simulated, and has no console.\n", d.withTask(attempt, func(*vm) {})
}

// Migrate moves a VM.
func (d *Driver) Migrate(ctx context.Context, order cluster.Migrate) error {
	select {
	case <-time.After(moveTime):
	case <-ctx.Done():
		return ctx.Err()
	}
	d.mutex.Lock()
	defer d.mutex.Unlock()
	from, to := d.named[order.Move.From], d.named[order.Move.To]
	if from == nil || to == nil || to.off.Load() {
		return fmt.Errorf("%s cannot be reached", order.Move.To)
	}
	i := slices.IndexFunc(from.vms, func(v *vm) bool { return v.Name == order.Move.VM })
	if i < 0 {
		return driver.ErrNotFound
	}
	moved := from.vms[i]
	from.vms, to.vms, moved.Host = slices.Delete(from.vms, i, i+1), append(to.vms, moved), to.Name
	return nil
}

// Close has nothing to let go of.
func (d *Driver) Close() error { return nil }
