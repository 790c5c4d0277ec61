// Package parcels keeps tasks' inputs, outputs and checkpoints on their way
// between hosts, each as a tar file. One replaces another only once it is whole.
package parcels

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
	"time"

	"github.com/snugvm/snug/internal/cluster"
)

const (
	// maxBytes leaves room for the archive's headers.
	maxBytes = cluster.MaxParcelBytes + cluster.MaxParcelFiles*4096
	// spareBytes of the disk are left to the stores that share it.
	spareBytes = 256 << 20
	// partLife is how long a parcel that is not whole waits for its next piece.
	partLife = time.Hour

	wholeSuffix, partSuffix = ".tar", ".part"
)

// Why a piece is not taken.
var (
	ErrNoRoom   = errors.New("the placer has no room for the files")
	ErrTooLarge = errors.New("the files are too large")
	ErrBroken   = errors.New("the files did not arrive whole: send them again")
)

// Store is a directory of parcels. The names given to it must be safe as file names.
type Store struct {
	dir string
	// replacing keeps a parcel from changing between a writer's last check and a reader's first read.
	replacing sync.RWMutex
}

// Open opens the store in dir, creating that if need be.
func Open(dir string) (*Store, error) { return &Store{dir: dir}, os.MkdirAll(dir, 0o700) }

func (s *Store) path(name, suffix string) string { return filepath.Join(s.dir, name+suffix) }

// Put adds a piece to what the sender is sending. With the last, that becomes
// the named parcel if it is whole and if allowed, which is asked at the last moment, returns nil.
func (s *Store) Put(name, sender string, piece cluster.Piece, allowed func() error) (err error) {
	part := s.path(name+"."+sender, partSuffix)
	defer func() {
		if err != nil {
			_ = os.Remove(part)
		}
	}()
	flags := os.O_RDWR | os.O_APPEND
	if piece.Offset == 0 {
		flags |= os.O_CREATE | os.O_TRUNC
	}
	file, err := os.OpenFile(part, flags, 0o600)
	if errors.Is(err, fs.ErrNotExist) {
		return ErrBroken
	} else if err != nil {
		return err
	}
	defer file.Close()
	if err := s.append(file, piece); err != nil || !piece.Last {
		return err
	}
	sum := crc32.NewIEEE()
	if _, err := io.Copy(sum, io.NewSectionReader(file, 0, maxBytes)); err != nil {
		return err
	}
	if sum.Sum32() != piece.Checksum {
		return ErrBroken
	}
	if err := file.Sync(); err != nil {
		return err
	}
	return s.replace(part, name, allowed)
}

func (s *Store) append(file *os.File, piece cluster.Piece) error {
	size, err := file.Seek(0, io.SeekEnd)
	var disk syscall.Statfs_t
	switch err = errors.Join(err, syscall.Statfs(s.dir, &disk)); {
	case err != nil:
		return err
	case size != piece.Offset:
		return ErrBroken
	case size+int64(len(piece.Data)) > maxBytes:
		return fmt.Errorf("%w: they are over %s", ErrTooLarge, cluster.FormatAmount(cluster.Disk, cluster.MaxParcelBytes))
	case float64(disk.Bavail)*float64(disk.Bsize) < spareBytes:
		return fmt.Errorf("%w: its disk is nearly full", ErrNoRoom)
	}
	_, err = file.Write(piece.Data)
	return err
}

func (s *Store) replace(part, name string, allowed func() error) error {
	s.replacing.Lock()
	err := allowed()
	if err == nil {
		err = os.Rename(part, s.path(name, wholeSuffix))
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

// Read returns up to limit bytes of a parcel, none past its end, and [fs.ErrNotExist] if there is no such parcel.
func (s *Store) Read(name string, offset int64, limit int) ([]byte, error) {
	s.replacing.RLock()
	file, err := os.Open(s.path(name, wholeSuffix))
	s.replacing.RUnlock()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.NewSectionReader(file, offset, int64(limit)))
}

// Bytes returns the size of the parcels, whole or not, whose names start with prefix.
func (s *Store) Bytes(prefix string) (total int64) {
	_ = s.each(prefix, func(info fs.FileInfo) error {
		total += info.Size()
		return nil
	})
	return total
}

// Prune deletes the parcels that keep does not want, and those abandoned on their way.
func (s *Store) Prune(now time.Time, keep func(name string, age time.Duration) bool) error {
	return s.each("", func(info fs.FileInfo) error {
		age := now.Sub(info.ModTime())
		name, whole := strings.CutSuffix(info.Name(), wholeSuffix)
		if whole && !keep(name, age) || strings.HasSuffix(name, partSuffix) && age > partLife {
			return os.Remove(filepath.Join(s.dir, info.Name()))
		}
		return nil
	})
}

func (s *Store) each(prefix string, visit func(fs.FileInfo) error) error {
	entries, err := os.ReadDir(s.dir)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), prefix) {
			continue
		}
		if info, gone := entry.Info(); gone == nil {
			err = errors.Join(err, visit(info))
		}
	}
	return err
}
