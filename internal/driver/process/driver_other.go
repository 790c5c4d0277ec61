//go:build !linux

package process

import (
	"errors"

	"github.com/snugvm/snug/internal/driver"
)

// Driver runs tasks as processes, on Linux.
type Driver struct{ driver.Driver }

// New fails, as this is not Linux.
func New(config Config) (*Driver, error) {
	return nil, errors.New("only a Linux host can run tasks: point snug at a server that has some")
}

// Supervise does nothing, as this is not Linux.
func Supervise() {}
