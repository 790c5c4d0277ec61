package archive

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// Unpack writes an archive's files into dir and returns how many there were.
// It replaces nothing and writes nothing outside dir. An empty stream holds no files.
func Unpack(r io.Reader, dir string) (files int, err error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return 0, err
	}
	defer root.Close()
	var spent budget
	for entries := tar.NewReader(r); ; files++ {
		header, err := entries.Next()
		if err == io.EOF {
			return files, nil
		} else if err != nil {
			return files, err
		}
		if err := spent.spend(header.Size); err != nil {
			return files, err
		}
		if err := unpackEntry(root, header, entries); err != nil {
			return files, err
		}
	}
}

func unpackEntry(root *os.Root, header *tar.Header, content io.Reader) error {
	name := path.Clean(header.Name)
	switch {
	case !filepath.IsLocal(name) || strings.Count(name, "/") > 2*maxDepth:
		return fmt.Errorf("the archive's %q is outside its directory, or too deep", header.Name)
	case header.Typeflag == tar.TypeDir:
		return root.MkdirAll(name, 0o777)
	case header.Typeflag != tar.TypeReg:
		return fmt.Errorf("the archive's %q is neither a file nor a directory", header.Name)
	}
	if err := root.MkdirAll(path.Dir(name), 0o777); err != nil {
		return err
	}
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666|fs.FileMode(header.Mode)&0o111)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close(), root.Chtimes(name, header.ModTime, header.ModTime))
}
