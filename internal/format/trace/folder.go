package trace

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/snugvm/snug/internal/format"
)

// inArchive splits a path such as days.tar.gz/20110303 into the archive and the path within it.
var inArchive = regexp.MustCompile(`^(.*?\.(?:tar|tar\.gz|tgz))(?:/(.*))?$`)

// visitor is given a file's name, as errors should show it, and its content.
type visitor func(name string, content io.Reader) error

// eachFile visits the file at location, or the files under it. Those must be in one
// folder, since the folders of these traces are days or months that reuse their names.
func eachFile(location string, visit visitor) error {
	folder := ""
	inOneFolder := func(name string, content io.Reader) error {
		if folder != "" && folder != path.Dir(name) {
			return format.Position{File: location}.Errorf("there are traces in several folders: name one, such as %s", folder)
		}
		folder = path.Dir(name)
		return visit(name, content)
	}
	var err error
	if match := inArchive.FindStringSubmatch(filepath.ToSlash(location)); match != nil {
		err = eachInArchive(match[1], path.Clean("/"+match[2]), inOneFolder)
	} else {
		err = eachOnDisk(location, inOneFolder)
	}
	if err == nil && folder == "" {
		return format.Position{File: location}.Errorf("there is no trace here")
	}
	return err
}

// isClutter knows the files that come along with a download.
func isClutter(name string) bool {
	name = strings.ToLower(name)
	stem := strings.TrimSuffix(name, path.Ext(name))
	return strings.HasPrefix(name, ".") || name == "__macosx" || name == "thumbs.db" || stem == "readme" || stem == "license" || stem == "licence"
}

func eachOnDisk(root string, visit visitor) error {
	if info, err := os.Stat(root); err == nil && info.IsDir() {
		root += string(filepath.Separator) // so that a link to a directory is followed
	}
	return filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		clutter := err == nil && name != root && isClutter(entry.Name())
		switch {
		case clutter && entry.IsDir():
			return filepath.SkipDir
		case err != nil || clutter || entry.IsDir():
			return err
		}
		file, err := format.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		return visit(filepath.ToSlash(name), file)
	})
}

func eachInArchive(archive, within string, visit visitor) error {
	file, err := format.Open(archive)
	if err != nil {
		return err
	}
	defer file.Close()
	reader := tar.NewReader(file)
	for {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return format.Position{File: archive}.Errorf("%w", err)
		}
		name := path.Clean("/" + header.Name)
		wanted := within == "/" || strings.HasPrefix(name+"/", within+"/")
		if wanted && header.Typeflag == tar.TypeReg && !slices.ContainsFunc(strings.Split(name, "/"), isClutter) {
			if err := visit(archive+name, reader); err != nil {
				return err
			}
		}
	}
}
