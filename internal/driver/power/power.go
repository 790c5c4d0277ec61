// Package power switches hosts on and off, by IPMI or wake-on-LAN.
package power

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/snugvm/snug/internal/cluster"
)

// Switch controls one host's power. It is safe for concurrent use, and an
// action may be repeated. [driver.ResultOf] classifies its errors.
type Switch interface {
	// On powers the host on. It has booted only when its monitor reports.
	On(ctx context.Context) error
	// Off asks the host to shut down in order, and never cuts its power.
	Off(ctx context.Context) error
	// Fence cuts the power, and returns nil only once that has been confirmed.
	Fence(ctx context.Context) error
	// IsOn reports whether the host has power.
	IsOn(ctx context.Context) (bool, error)
}

// Config says how to reach one host's power: by IPMI or by WakeOnLAN.
type Config struct {
	IPMI      *IPMI      `json:"ipmi,omitempty"`
	WakeOnLAN *WakeOnLAN `json:"wake_on_lan,omitempty"`
	// Timeout is how long an action may take, such as a shutdown; default 5 minutes.
	Timeout cluster.Seconds `json:"timeout_s,omitempty"`
}

// New checks the configuration, and sends nothing.
func New(config Config) (Switch, error) { return newSwitch(config) }

// addressed is a switch that can say which it is.
type addressed interface {
	Switch
	address() string
}

func newSwitch(config Config) (addressed, error) {
	timeout := cmp.Or(config.Timeout.Duration(), 5*time.Minute)
	switch {
	case timeout < 0:
		return nil, errors.New("the timeout cannot be negative")
	case (config.IPMI == nil) == (config.WakeOnLAN == nil):
		return nil, errors.New("give either ipmi or wake_on_lan")
	case config.IPMI != nil:
		return newBMC(*config.IPMI, timeout)
	}
	return newWaker(*config.WakeOnLAN, timeout)
}

// NewAll returns the switch of each host. It refuses two hosts with one switch, as after
// a copied line: fencing one would cut the other's power, and confirm a host off that runs.
func NewAll(configs map[string]Config) (map[string]Switch, error) {
	switches, hostAt := make(map[string]Switch, len(configs)), map[string]string{}
	for _, host := range slices.Sorted(maps.Keys(configs)) {
		made, err := newSwitch(configs[host])
		if err != nil {
			return nil, fmt.Errorf("the power switch of %s: %w", host, err)
		}
		address := made.address()
		if other, taken := hostAt[address]; taken {
			return nil, fmt.Errorf("%s and %s have the same power switch, %s", other, host, address)
		}
		switches[host], hostAt[address] = made, host
	}
	return switches, nil
}

// Do carries out a power action.
func Do(ctx context.Context, host Switch, action cluster.PowerAction) error {
	switch action {
	case cluster.PowerOn:
		return host.On(ctx)
	case cluster.PowerOff:
		return host.Off(ctx)
	case cluster.PowerFence:
		return host.Fence(ctx)
	}
	return fmt.Errorf("%q is not a power action", action)
}
