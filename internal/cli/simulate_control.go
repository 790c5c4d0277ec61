package cli

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/control"
	"github.com/snugvm/snug/internal/format"
	"github.com/snugvm/snug/internal/plan"
	"github.com/snugvm/snug/internal/sim"
)

func policyNames() []string { return textOf(control.Policies()) }

func textOf[T ~string](names []T) []string {
	text := make([]string, len(names))
	for i, name := range names {
		text[i] = string(name)
	}
	return text
}

func checkPolicy(policy *sim.Policy) error {
	if policy.Name != "" && !slices.Contains(policyNames(), policy.Name) {
		return format.Unknown("policy", policy.Name, policyNames())
	}
	if algorithms := textOf(plan.Algorithms()); policy.Algorithm != "" && !slices.Contains(algorithms, policy.Algorithm) {
		return format.Unknown("algorithm", policy.Algorithm, algorithms)
	}
	return nil
}

// newController returns the placer's controller, set up as the scenario asks.
func newController(scenario *sim.Scenario) (sim.Controller, error) {
	laws, policy := scenario.WithDefaults(), scenario.Policy
	settings := control.Settings{
		Seed:   scenario.Seed,
		Limits: scenario.Cluster.Limits,
		Rules:  scenario.Cluster.Rules,
		// The simulator says when a failure is detected, however far apart its rounds are.
		LostAfter: math.MaxFloat32,
		Consolidation: control.Consolidation{
			Interval: laws.Interval, Payback: policy.Payback, MovesPerHour: policy.MovesPerHour,
			Boot: laws.Power.Boot, MinOn: &laws.Power.MinOn, MinOff: &laws.Power.MinOff,
			Simulation: &control.Simulation{
				Policy: control.Policy(policy.Name), Arrivals: plan.Mode(policy.Arrivals), Algorithm: plan.Algorithm(policy.Algorithm),
				Objective: scenario.Cluster.Objective, Instant: laws.Power.Instant(),
			},
		},
	}
	if overload, given := policy.Overload.Get(); given {
		settings.Consolidation.Overload = &overload
	}
	settings.Limits.MovesPerHost = min(cmp.Or(settings.Limits.MovesPerHost, math.MaxInt), laws.Migration.PerHost)
	if err := settings.Validate(); err != nil {
		return nil, err
	}
	return forgetful{control.New(settings)}, nil
}

// forgetful drops the changes that a placer would save.
type forgetful struct{ *control.Control }

func (f forgetful) Step(now time.Time, events ...cluster.Event) []cluster.Order {
	orders := f.Control.Step(now, events...)
	f.Changes()
	return orders
}
