package process

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
	"github.com/snugvm/snug/internal/format/archive"
)

// maxCheckpoints is how many entries of the checkpoint directory are looked at.
const maxCheckpoints = 4096

// untouched is the time of a checkpoint directory until the task changes it, which spares most tasks a listing.
var untouched = time.Unix(0, 0)

// furnish unpacks the parcels, and gives the job's directories to its account.
func (j *job) furnish(parcels map[cluster.Parcel]io.Reader) error {
	for parcel, dir := range map[cluster.Parcel]string{cluster.ParcelInputs: j.home(), cluster.ParcelCheckpoint: j.checkpoints()} {
		if parcels[parcel] != nil {
			if _, err := archive.Unpack(parcels[parcel], dir); err != nil {
				return fmt.Errorf("fetch its %s: %w", parcel, err)
			}
		}
	}
	if err := os.Chtimes(j.checkpoints(), untouched, untouched); err != nil || j.Account == nil {
		return err
	}
	return filepath.WalkDir(j.Scratch, func(name string, _ fs.DirEntry, err error) error {
		if err != nil || name == j.Scratch {
			return err
		}
		return os.Lchown(name, int(j.Account.UID), int(j.Account.GID))
	})
}

// newestCheckpoint returns the entry that was last renamed into place, and a text that tells it from any other.
func (j *job) newestCheckpoint() (name, version string) {
	if info, err := os.Stat(j.checkpoints()); j.Scratch == "" || err != nil || info.ModTime().Equal(untouched) {
		return "", ""
	}
	dir, err := os.OpenFile(j.checkpoints(), os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return "", ""
	}
	defer dir.Close()
	entries, _ := dir.Readdir(maxCheckpoints)
	var newest int64
	for _, entry := range entries {
		stat := entry.Sys().(*syscall.Stat_t)
		unfinished := strings.HasPrefix(entry.Name(), ".") || strings.HasSuffix(entry.Name(), ".tmp")
		// Of two placed within one tick of the clock, "step-10" comes after "step-9".
		order := cmp.Or(cmp.Compare(stat.Ctim.Nano(), newest), len(entry.Name())-len(name), strings.Compare(entry.Name(), name))
		if !unfinished && order > 0 {
			name, newest = entry.Name(), stat.Ctim.Nano()
			version = fmt.Sprint(stat.Ino, newest)
		}
	}
	return name, version
}

// Pack implements [driver.Carrier]. It gives nothing that is outside the
// attempt's directory or is another user's, whatever links the task has made.
func (d *Driver) Pack(attempt cluster.Attempt, parcel cluster.Parcel, w io.Writer) error {
	t, err := d.task(attempt)
	if err != nil {
		return err
	}
	t.mutex.Lock()
	j, succeeded := t.job, t.end != nil && t.end.Outcome == cluster.OutcomeSucceeded
	t.mutex.Unlock()
	if j.Scratch == "" {
		return driver.ErrNotFound
	}
	dir := j.home()
	if parcel == cluster.ParcelCheckpoint {
		dir = j.checkpoints()
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	var entries []archive.Entry
	if parcel != cluster.ParcelCheckpoint {
		entries, err = j.findOutputs(root, succeeded)
	} else if name, _ := j.newestCheckpoint(); name != "" {
		entries = []archive.Entry{{Source: name, Name: name}}
	} else {
		err = driver.ErrNotFound
	}
	if err != nil {
		return err
	}
	return archive.Packer{Open: root.OpenFile, Allow: j.checkOwner}.Pack(w, entries)
}

func (j *job) checkOwner(info fs.FileInfo) error {
	if j.Account != nil && info.Sys().(*syscall.Stat_t).Uid != j.Account.UID {
		return errors.New("it belongs to another user")
	}
	return nil
}

// findOutputs returns what the outputs match. Only a task that succeeded must have made them all.
func (j *job) findOutputs(root *os.Root, all bool) (entries []archive.Entry, err error) {
	for _, output := range j.Outputs {
		// A name that exists is no pattern, even if it looks like one.
		names := []string{path.Clean(output)}
		if _, err := root.Lstat(names[0]); err != nil {
			names, _ = fs.Glob(root.FS(), names[0])
		}
		if len(names) == 0 && all {
			return nil, fmt.Errorf("the task made no %q", output)
		}
		for _, name := range names {
			entries = append(entries, archive.Entry{Source: name, Name: name})
		}
	}
	return entries, nil
}
