// Package archive packs a task's files as a tar stream, unpacks them, and cuts
// the stream into pieces. Only files and directories travel, never links or owners.
package archive

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"

	"github.com/snugvm/snug/internal/cluster"
)

// maxDepth also ends a loop of links.
const maxDepth = 32

// ErrTooLarge means that the files are over the limits of a parcel.
var ErrTooLarge = fmt.Errorf("at most %s in %d files are carried",
	cluster.FormatAmount(cluster.Disk, cluster.MaxParcelBytes), cluster.MaxParcelFiles)

// budget counts files against the limits of a parcel.
type budget struct{ files, bytes int64 }

func (b *budget) spend(size int64) error {
	b.files++
	if b.bytes += min(size, cluster.MaxParcelBytes+1); b.files > cluster.MaxParcelFiles || b.bytes > cluster.MaxParcelBytes {
		return ErrTooLarge
	}
	return nil
}

// Packer writes files to an archive.
type Packer struct {
	// Open is [os.OpenFile], or that of an [os.Root] for files whose links must not lead outside.
	Open func(name string, flag int, mode fs.FileMode) (*os.File, error)
	// Allow, if set, may refuse a file once it is open.
	Allow func(fs.FileInfo) error

	tar    *tar.Writer
	packed map[string]bool
	budget budget
}

// Entry is a file or directory to pack, and the name that it gets.
type Entry struct{ Source, Name string }

// Pack writes the entries, following links. It fails if one changes while it is read.
func (p Packer) Pack(w io.Writer, entries []Entry) error {
	p.tar, p.packed = tar.NewWriter(w), make(map[string]bool)
	for _, entry := range entries {
		if err := p.add(entry, 0); err != nil {
			return err
		}
	}
	return p.tar.Close()
}

func (p *Packer) add(entry Entry, depth int) error {
	if p.packed[entry.Name] {
		return nil
	}
	p.packed[entry.Name] = true
	// Opening a named pipe would otherwise wait for a writer.
	file, err := p.Open(entry.Source, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	before, err := file.Stat()
	if err != nil {
		return err
	}
	header, err := p.header(entry.Name, before, depth)
	if err != nil {
		return fmt.Errorf("%s: %w", entry.Source, err)
	}
	if err := p.tar.WriteHeader(header); err != nil {
		return err
	}
	if before.IsDir() {
		err = p.addChildren(file, entry, depth+1)
	} else if _, err = io.CopyN(p.tar, file, header.Size); errors.Is(err, io.EOF) {
		err = nil // it has shrunk
	}
	if err != nil {
		return err
	}
	after, err := file.Stat()
	if err == nil && (after.Size() != before.Size() || !after.ModTime().Equal(before.ModTime())) {
		err = fmt.Errorf("%s changed while it was read", entry.Source)
	}
	return err
}

func (p *Packer) header(name string, info fs.FileInfo, depth int) (*tar.Header, error) {
	header := &tar.Header{Name: name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime(), Typeflag: tar.TypeDir}
	switch {
	case depth > maxDepth:
		return nil, fmt.Errorf("it is more than %d directories deep, or in a loop of links", maxDepth)
	case info.Mode().IsRegular():
		header.Typeflag, header.Size = tar.TypeReg, info.Size()
	case !info.IsDir():
		return nil, errors.New("it is neither a file nor a directory")
	}
	if p.Allow != nil {
		if err := p.Allow(info); err != nil {
			return nil, err
		}
	}
	return header, p.budget.spend(header.Size)
}

func (p *Packer) addChildren(dir *os.File, entry Entry, depth int) error {
	names, err := dir.Readdirnames(cluster.MaxParcelFiles + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	slices.Sort(names)
	for _, name := range names {
		if err := p.add(Entry{path.Join(entry.Source, name), path.Join(entry.Name, name)}, depth); err != nil {
			return err
		}
	}
	return nil
}
