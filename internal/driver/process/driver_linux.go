package process

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/gofrs/flock"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
	"github.com/snugvm/snug/internal/probe/cgroup"
)

// Driver runs tasks of kind process.
type Driver struct {
	config Config
	lock   *flock.Flock
	// group is the parent of the tasks' cgroups, and zero without the right to make them.
	group cgroup.Group
	// accounts is nil unless the monitor is root.
	accounts *accounts
	mounts   bool
	notes    []string
	changed  chan struct{}

	mutex sync.Mutex
	tasks map[cluster.Attempt]*task
}

var _ interface {
	driver.Driver
	driver.Notifier
	driver.Resizer
	driver.OutputKeeper
	driver.Carrier
	driver.Archiver
} = (*Driver)(nil)

// New opens the driver, and finds the tasks that an earlier one left.
func New(config Config) (_ *Driver, err error) {
	d := &Driver{config: config.withDefaults(), changed: make(chan struct{}, 1), tasks: make(map[cluster.Attempt]*task)}
	if err := d.claimDir(); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = d.Close()
		}
	}()
	if os.Geteuid() == 0 {
		if d.accounts, err = openAccounts(d.config); err != nil {
			return nil, err
		}
		d.mounts, d.config.SoleUser = onSpareThread(ownMounts) == nil, ""
	} else if config.SoleUser == "" {
		d.notes = append(d.notes, "users are not kept apart: tasks run as the monitor's own user, as it is not root")
	}
	why := errors.New("cgroups are turned off")
	if !config.NoCgroups {
		d.group, why = cgroup.Claim(fmt.Sprintf("snug-%08x", hash(d.config.Dir)))
	}
	if errors.Is(why, fs.ErrPermission) {
		why = errors.New("the monitor has no right to make cgroups")
	}
	if why != nil {
		d.notes = append(d.notes, "limits are not enforced: "+why.Error())
	}
	return d, d.findTasks()
}

func hash(text string) uint32 { return crc32.ChecksumIEEE([]byte(text)) }

func (d *Driver) claimDir() error {
	if d.config.Dir == "" {
		return errors.New("the process driver needs a directory")
	}
	dir, err := filepath.Abs(d.config.Dir)
	if err != nil {
		return err
	}
	for _, name := range []string{"running", "ended", "work"} {
		if err := os.MkdirAll(filepath.Join(dir, name), 0o700); err != nil {
			return err
		}
	}
	// A task's mounts are laid along the real path.
	if d.config.Dir, err = filepath.EvalSymlinks(dir); err != nil {
		return err
	}
	d.lock = flock.New(filepath.Join(dir, "lock"))
	locked, err := d.lock.TryLock()
	if err == nil && !locked {
		err = fmt.Errorf("%s is in use by another snug", dir)
	}
	return err
}

func (d *Driver) runningDir(attempt cluster.Attempt) string {
	return filepath.Join(d.config.Dir, "running", attempt.String())
}

func (d *Driver) endedDir(attempt cluster.Attempt) string {
	return filepath.Join(d.config.Dir, "ended", attempt.String())
}

func (d *Driver) scratchDir(attempt cluster.Attempt) string {
	return filepath.Join(d.config.Dir, "work", attempt.String())
}

func (d *Driver) findTasks() error {
	entries, err := os.ReadDir(filepath.Join(d.config.Dir, "running"))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		attempt, ours := cluster.ParseAttempt(entry.Name())
		if !ours {
			continue
		}
		dir := d.runningDir(attempt)
		found, err := readJSON[job](filepath.Join(dir, jobFile))
		if err != nil { // the monitor or the host died as it began
			found = job{Attempt: attempt, Group: d.group.Child(attempt.String())}
		} else if found.Format > jobFormat {
			return fmt.Errorf("%s is from a newer snug", dir)
		}
		events, err := openEvents(dir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		task := newTask(dir, found, readSupervisor(dir), events)
		d.add(task)
		if events == nil {
			task.settle()
		} else {
			go task.follow(d.notify, func() {})
		}
	}
	return nil
}

func (d *Driver) add(t *task) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.tasks[t.job.Attempt] = t
}

func (d *Driver) task(attempt cluster.Attempt) (*task, error) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if t := d.tasks[attempt]; t != nil {
		return t, nil
	}
	return nil, driver.ErrNotFound
}

func (d *Driver) allTasks() []*task {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return slices.Collect(maps.Values(d.tasks))
}

func (d *Driver) notify() {
	select {
	case d.changed <- struct{}{}:
	default:
	}
}

// Changed implements [driver.Notifier].
func (d *Driver) Changed() <-chan struct{} { return d.changed }

// Look implements [driver.Driver].
func (d *Driver) Look(context.Context) ([]driver.View, error) {
	tasks := d.allTasks()
	view := driver.View{
		Host: cluster.Host{Kinds: []cluster.Kind{cluster.KindProcess}, SoleUser: d.config.SoleUser, Notes: d.notes},
		VMs:  make([]driver.Sighting, len(tasks)),
	}
	for i, t := range tasks {
		view.VMs[i] = t.sight()
	}
	return []driver.View{view}, nil
}

// Stop implements [driver.Driver].
func (d *Driver) Stop(ctx context.Context, order cluster.Stop) error {
	t, err := d.task(order.Attempt)
	if err != nil {
		return err
	}
	t.askToStop()
	select {
	case <-t.ended:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("%w: %w", driver.ErrUnknown, ctx.Err())
	}
}

// Resize implements [driver.Resizer].
func (d *Driver) Resize(_ context.Context, order cluster.Resize) error {
	t, err := d.task(order.Attempt)
	if err != nil {
		return err
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if err := t.job.Group.Limit(order.Spec.MemoryBytes, order.Spec.CPU); err != nil {
		return err
	}
	t.job.Spec = order.Spec
	return nil
}

// Archive implements [driver.Archiver].
func (d *Driver) Archive(attempt cluster.Attempt) error {
	t, err := d.task(attempt)
	if err != nil {
		return err
	}
	select {
	case <-t.ended:
	default:
		return fmt.Errorf("%s is still running", attempt)
	}
	if t.job.Scratch != "" {
		err = errors.Join(removeTree(t.job.temp()), removeTree(t.job.checkpoints()))
	}
	// Shared scratch comes home. If it is on another file system, or the task left nothing, a link or nothing does.
	if kept := d.scratchDir(attempt); t.job.scratchIsShared() && os.Rename(t.job.Scratch, kept) != nil {
		if os.Remove(t.job.home()) != nil || os.Remove(t.job.Scratch) != nil {
			err = errors.Join(err, os.Symlink(t.job.Scratch, kept))
		}
	}
	// The job holds the task's environment, which may hold its user's secrets.
	for _, name := range []string{jobFile, pidFile, passwdFile, eventsPipe, stopPipe} {
		_ = os.Remove(filepath.Join(t.dir, name)) // what is left goes with Remove
	}
	if err := os.Rename(t.dir, d.endedDir(attempt)); err != nil {
		return err
	}
	d.mutex.Lock()
	defer d.mutex.Unlock()
	delete(d.tasks, attempt)
	return err
}

// Remove implements [driver.Driver].
func (d *Driver) Remove(_ context.Context, attempt cluster.Attempt) error {
	if !attempt.Valid() {
		return driver.ErrNotFound
	}
	if err := d.Archive(attempt); err != nil && !errors.Is(err, driver.ErrNotFound) {
		return err
	}
	if shared, err := os.Readlink(d.scratchDir(attempt)); err == nil {
		if err := removeTree(shared); err != nil {
			return err
		}
	}
	return errors.Join(removeTree(d.scratchDir(attempt)), os.RemoveAll(d.endedDir(attempt)))
}

// removeTree is [os.RemoveAll] for a tree in which a task may have made directories read-only.
func removeTree(dir string) error {
	if err := os.RemoveAll(dir); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	root, err := os.OpenRoot(filepath.Dir(dir))
	if err != nil {
		return err
	}
	defer root.Close()
	_ = fs.WalkDir(root.FS(), filepath.Base(dir), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = root.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(dir)
}

// Close implements [driver.Driver].
func (d *Driver) Close() error {
	for _, t := range d.allTasks() {
		t.mutex.Lock()
		t.release()
		t.mutex.Unlock()
	}
	_ = d.group.Remove() // it stays while tasks run in it
	return d.lock.Unlock()
}
