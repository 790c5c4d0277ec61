// Package checkpoint keeps the newest checkpoint of each task, as a file, away
// from the host that runs it. A checkpoint replaces the last only once it is whole.
package checkpoint

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/snugvm/snug/internal/cluster"
)

const (
	// MaxBytes is the size of the largest checkpoint.
	MaxBytes = 4 << 30
	// spareBytes of the disk are left to the stores that share it.
	spareBytes = 1 << 30

	wholeSuffix, partSuffix = ".tar", ".part"
)

// ErrTooLarge means that a checkpoint is over [MaxBytes].
var ErrTooLarge = fmt.Errorf("a checkpoint is at most %s", cluster.FormatAmount(cluster.Disk, MaxBytes))

// Store is a directory of checkpoints. The attempts given to it must be valid.
type Store struct {
	dir string
	// replacing keeps a checkpoint from changing between a writer's last check and a reader's first read.
	replacing sync.RWMutex
}

// Open opens the store in dir, creating that if need be.
func Open(dir string) (*Store, error) { return &Store{dir: dir}, os.MkdirAll(dir, 0o700) }

func (s *Store) whole(task string) string { return filepath.Join(s.dir, task+wholeSuffix) }

func (s *Store) part(attempt cluster.Attempt) string {
	return filepath.Join(s.dir, attempt.String()+partSuffix)
}

// Append adds to the checkpoint that an attempt is sending. Offset 0 begins a new one.
func (s *Store) Append(attempt cluster.Attempt, offset int64, data []byte) (err error) {
	defer func() {
		if err != nil {
			_ = os.Remove(s.part(attempt))
		}
	}()
	if offset > MaxBytes-int64(len(data)) {
		return ErrTooLarge
	}
	var disk syscall.Statfs_t
	if err := syscall.Statfs(s.dir, &disk); err == nil && float64(disk.Bavail)*float64(disk.Bsize) < spareBytes {
		return errors.New("the placer's disk has too little room for checkpoints")
	}
	flags := os.O_WRONLY | os.O_APPEND
	if offset == 0 {
		flags |= os.O_CREATE | os.O_TRUNC
	}
	file, err := os.OpenFile(s.part(attempt), flags, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}

// Commit makes what the attempt has sent its task's checkpoint, if it has the
// checksum, and if allowed, which is asked at the last moment, returns nil.
func (s *Store) Commit(attempt cluster.Attempt, checksum uint32, allowed func() error) error {
	file, err := os.Open(s.part(attempt))
	if err != nil {
		return err
	}
	defer file.Close()
	sum := crc32.NewIEEE()
	if _, err := io.Copy(sum, file); err != nil {
		return err
	}
	if sum.Sum32() != checksum {
		return errors.New("the checkpoint did not arrive whole")
	}
	if err := file.Sync(); err != nil {
		return err
	}
	s.replacing.Lock()
	if err = allowed(); err == nil {
		err = os.Rename(file.Name(), s.whole(attempt.Task))
	}
	s.replacing.Unlock()
	if err != nil {
		return err
	}
	dir, err := os.Open(s.dir)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// Read returns up to limit bytes of a task's checkpoint, and none past its end or if it has none.
func (s *Store) Read(task string, offset int64, limit int) ([]byte, error) {
	s.replacing.RLock()
	file, err := os.Open(s.whole(task))
	s.replacing.RUnlock()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.NewSectionReader(file, offset, int64(limit)))
}

// Prune deletes the checkpoints of tasks that have ended, and what earlier
// attempts were sending. For a task that has not ended, latest returns its latest attempt.
func (s *Store) Prune(latest func(task string) (attempt cluster.Attempt, live bool)) error {
	entries, err := os.ReadDir(s.dir)
	for _, entry := range entries {
		keep := true
		if task, whole := strings.CutSuffix(entry.Name(), wholeSuffix); whole {
			_, keep = latest(task)
		} else if sender, part := cluster.ParseAttempt(strings.TrimSuffix(entry.Name(), partSuffix)); part {
			attempt, live := latest(sender.Task)
			keep = live && attempt == sender
		}
		if !keep {
			err = errors.Join(err, os.Remove(filepath.Join(s.dir, entry.Name())))
		}
	}
	return err
}
