package placer

import (
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
	"github.com/snugvm/snug/internal/driver/power"
)

var errNoSwitch = errors.New("no power switch is configured for it under placer.power")

// preparePower checks the switches, and tells the controller which host it must not switch off under itself.
func (p *Placer) preparePower() error {
	var err error
	if p.switches, err = power.NewAll(p.config.Power); err != nil {
		return err
	}
	name, err := os.Hostname()
	short, _, _ := strings.Cut(name, ".")
	settings := &p.config.Control.Consolidation
	settings.Home = slices.Concat(settings.Home, []string{name, short})
	return err
}

func (p *Placer) switchPower(order cluster.Power) cluster.Powered {
	err := errNoSwitch
	if host := p.switches[order.Host]; host != nil {
		err = power.Do(p.alive, host, order.Action)
	}
	answer := cluster.Powered{Host: order.Host, Action: order.Action, Result: driver.ResultOf(err)}
	if err != nil {
		answer.Detail = err.Error()
	}
	if p.alive.Err() != nil {
		// It was cut short, and may have been done all the same.
		answer.Result = cluster.ResultUnknown
	}
	return answer
}
