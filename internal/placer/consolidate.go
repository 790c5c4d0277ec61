package placer

import (
	"context"
	"time"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/control"
)

func (p *Placer) serveConsolidation(server *api.Server) {
	api.GetConsolidation.Serve(server, func(context.Context, api.Caller, *api.None) (control.ConsolidationStatus, error) {
		return p.consolidation(), nil
	})
	api.GetSavings.Serve(server, func(context.Context, api.Caller, *api.None) (control.Savings, error) {
		return p.consolidation().Saved, nil
	})
	serveCommand(p, server, api.ApplyPlan, func(c *control.Control, now time.Time, by string, in *api.PlanPath) error {
		return c.Apply(now, in.ID, by)
	})
	serveCommand(p, server, api.Pause, func(c *control.Control, now time.Time, by string, in *api.PauseSwitch) error {
		c.Pause(now, in.Body.On, by)
		return nil
	})
	serveCommand(p, server, api.AllowPower, func(c *control.Control, now time.Time, by string, in *api.HostSwitch) error {
		if in.Body.On && p.switches[in.Name] == nil {
			return api.Refuse("%s: %v", in.Name, errNoSwitch)
		}
		return c.AllowPower(now, in.Name, in.Body.On, by)
	})
	serveCommand(p, server, api.TestWake, func(c *control.Control, now time.Time, by string, in *api.HostPath) error {
		if p.switches[in.Name] == nil {
			return api.Refuse("%s: %v", in.Name, errNoSwitch)
		}
		return c.TestWake(now, in.Name, by)
	})
	serveCommand(p, server, api.WakeHost, func(c *control.Control, now time.Time, by string, in *api.HostPath) error {
		return c.Wake(now, in.Name, by)
	})
}

func (p *Placer) consolidation() (status control.ConsolidationStatus) {
	p.read(func(c *control.Control) { status = c.Consolidation() })
	return status
}
