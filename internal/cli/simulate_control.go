package cli

import (
	"math"
	"slices"
	"time"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/control"
	"github.com/snugvm/snug/internal/format"
	"github.com/snugvm/snug/internal/sim"
)

func policyNames() []string { return []string{"default"} }

// newController returns the placer's controller, set up as the scenario asks.
func newController(scenario *sim.Scenario) (sim.Controller, error) {
	if name := scenario.Policy.Name; name != "" && !slices.Contains(policyNames(), name) {
		return nil, format.Unknown("policy", name, policyNames())
	}
	return forgetful{control.New(control.Settings{
		Seed:   scenario.Seed,
		Limits: scenario.Cluster.Limits,
		Rules:  scenario.Cluster.Rules,
		// The simulator says when a failure is detected, however far apart its rounds are.
		LostAfter: math.MaxFloat32,
	})}, nil
}

// forgetful drops the changes that a placer would save.
type forgetful struct{ *control.Control }

func (f forgetful) Step(now time.Time, events ...cluster.Event) []cluster.Order {
	orders := f.Control.Step(now, events...)
	f.Changes()
	return orders
}
