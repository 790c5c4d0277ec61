package cluster

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
)

// Parcel is a set of a task's files that travels between hosts, by way of the placer.
type Parcel string

// The parcels of a task.
const (
	ParcelInputs     Parcel = "inputs"
	ParcelOutputs    Parcel = "outputs"
	ParcelCheckpoint Parcel = "checkpoint"
)

// Limits on parcels.
const (
	MaxParcelBytes = 4 << 30
	MaxParcelFiles = 100_000
	// MaxPaths is the most inputs, and the most outputs, that a task names. Each may be a directory.
	MaxPaths     = 256
	maxPathBytes = 1024
)

// Piece is the next part of a parcel on its way. Offset 0 begins the parcel anew.
type Piece struct {
	Offset int64  `json:"offset"`
	Data   []byte `json:"data,omitempty"`
	// The last piece has the CRC-32 of the whole, and is answered once that is durable.
	Last     bool   `json:"last,omitempty"`
	Checksum uint32 `json:"checksum,omitempty"`
}

// InputName returns where an input is put in the task's directory: at its own
// path if that is relative and stays inside, and otherwise at its last part.
func InputName(input string) string {
	if filepath.IsLocal(input) {
		return path.Clean(input)
	}
	return path.Base(path.Clean(input))
}

var uploadName = regexp.MustCompile(`^[A-Za-z0-9]{1,64}$`)

// ValidateUpload refuses a name that an upload of inputs cannot have.
func ValidateUpload(name string) error {
	if !uploadName.MatchString(name) {
		return errors.New("an upload's name is 1 to 64 letters and digits")
	}
	return nil
}

func (r *Request) validateUpload() error {
	if r.Upload == "" {
		return nil
	}
	return ValidateUpload(r.Upload)
}

func (r *Request) validateInputs() error {
	sources := make(map[string]string)
	return r.validatePaths(r.Inputs, func(input string) error {
		name := InputName(input)
		if !filepath.IsLocal(name) {
			return fmt.Errorf("%q has no name of its own", input)
		}
		if other, taken := sources[name]; taken {
			return fmt.Errorf("%q and %q would both arrive as %q", other, input, name)
		}
		sources[name] = input
		return nil
	})
}

func (r *Request) validateOutputs() error {
	return r.validatePaths(r.Outputs, func(output string) error {
		if !filepath.IsLocal(output) {
			return fmt.Errorf("%q is outside the task's directory", output)
		}
		if _, err := path.Match(output, ""); err != nil {
			return fmt.Errorf("%q is no valid pattern", output)
		}
		return nil
	})
}

func (r *Request) validatePaths(paths []string, validate func(string) error) error {
	switch {
	case len(paths) == 0:
		return nil
	case len(paths) > MaxPaths:
		return fmt.Errorf("there are more than %d: name their directory", MaxPaths)
	case r.KindOrDefault() != KindProcess:
		return errors.New("only a process has files carried for it")
	case r.Workdir != "":
		return errors.New("files are carried to and from a fresh directory, so leave out the workdir")
	}
	for _, name := range paths {
		if name == "" || len(name) > maxPathBytes {
			return fmt.Errorf("a path is 1 to %d bytes long", maxPathBytes)
		}
		if err := validate(name); err != nil {
			return err
		}
	}
	return nil
}
