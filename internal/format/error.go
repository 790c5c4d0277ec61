package format

import (
	"fmt"
	"slices"
	"strings"

	"github.com/snugvm/snug/internal/cluster"
)

// Position is a place in a file. Line 0 stands for the file as a whole.
type Position struct {
	File string
	Line int
}

func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Errorf returns an [Error] at the position.
func (p Position) Errorf(message string, arguments ...any) error {
	return &Error{p, fmt.Errorf(message, arguments...)}
}

// Error is something wrong in a file.
type Error struct {
	Position Position
	Err      error
}

func (e *Error) Error() string { return e.Position.String() + ": " + e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Unknown describes a name that is not among the known ones, with the likeliest fix.
func Unknown(what, name string, known []string) error {
	const mostListed = 30
	known = slices.Sorted(slices.Values(known))
	if len(name) <= cluster.MaxNameBytes {
		if meant, ok := cluster.NearMiss(name, known); ok {
			return fmt.Errorf("unknown %s %q: did you mean %q?", what, name, meant)
		}
	}
	if len(known) == 0 || len(known) > mostListed {
		return fmt.Errorf("unknown %s %.60q", what, name)
	}
	return fmt.Errorf("unknown %s %.60q: use one of %s", what, name, strings.Join(known, ", "))
}
