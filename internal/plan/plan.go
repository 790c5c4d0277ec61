// Package plan decides which host each VM should be on, and how to get there.
//
// [Solve] is the planner. [Packing] is the state that it works on, for callers
// that make their own decisions under the same rules.
package plan

import (
	"context"
	"fmt"
	"slices"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/search"
)

// Algorithm names a way to plan.
type Algorithm string

// The algorithms. The five from TASC on pack all VMs afresh and do not search.
const (
	Default           Algorithm = "snug"
	TASC              Algorithm = "tasc"
	FFD               Algorithm = "ffd"
	FirstFit          Algorithm = "first-fit"
	WeakestFit        Algorithm = "weakest-fit"
	CheapestInsertion Algorithm = "cheapest-insertion"
	HillClimbing                = Algorithm(search.HillClimbing)
	Tabu                        = Algorithm(search.Tabu)
	LateAcceptance              = Algorithm(search.LateAcceptance)
	Exact             Algorithm = "exact"
)

// Algorithms lists every algorithm.
func Algorithms() []Algorithm {
	return []Algorithm{Default, TASC, FFD, FirstFit, WeakestFit, CheapestInsertion, HillClimbing, Tabu, LateAcceptance, Exact}
}

// Check returns an error unless a is one of [Algorithms].
func (a Algorithm) Check() error {
	if !slices.Contains(Algorithms(), a) {
		return fmt.Errorf("unknown algorithm %q: choose from %v", a, Algorithms())
	}
	return nil
}

// Mode says what a plan may change.
type Mode string

// The modes, each of which may do more than the one before.
const (
	New    Mode = "new"    // place the VMs that have no host, except [Options.Waiting]
	Retry  Mode = "retry"  // also those
	Repair Mode = "repair" // also end overloads, drains and broken rules, with the fewest moves
	Replan Mode = "replan" // also make the moves that pay
)

// Modes lists every mode.
func Modes() []Mode { return []Mode{New, Retry, Repair, Replan} }

// DefaultSteps bounds a search that has neither steps nor a deadline.
const DefaultSteps = 10_000

// Options say how to plan. The zero value replans with the default algorithm.
type Options struct {
	Algorithm Algorithm
	Mode      Mode
	// Waiting names the VMs that an earlier plan left out.
	Waiting []string
	// Z is how many deviations of its load a host must have room for.
	Z    float64
	Seed uint64
	// Steps bounds the search by its work, so that it repeats exactly. A step
	// looks at about a thousand placements. With 0 the search runs until the
	// context's deadline.
	Steps int
	// Explain asks for [Plan.Hosts].
	Explain bool
}

// Plan is a placement and the way to it. It is safe to carry out even if it is not complete.
type Plan struct {
	Algorithm Algorithm `json:"algorithm"`
	Mode      Mode      `json:"mode"`
	// Placement gives the host of every VM that has one in the end.
	Placement map[string]string `json:"placement"`
	// Steps move the running VMs. New VMs start after the last wave.
	Steps cluster.Steps `json:"steps"`

	// Weights are the objective's, as given or chosen.
	Weights cluster.Objective `json:"weights"`
	Before  Figures           `json:"before"`
	After   Figures           `json:"after"`
	// LowerBound is an objective that no plan of this mode undercuts which places the same VMs within every rule.
	LowerBound float64 `json:"lower_bound"`
	// Gap is the share of the objective that lies above the bound.
	Gap float64 `json:"gap"`

	// Standby are the empty hosts that stay on as spares.
	Standby []string `json:"standby,omitempty"`
	// Unplaced are the VMs that are left without a host.
	Unplaced []Unplaced `json:"unplaced,omitempty"`
	// Unmet are the overloads, drains and broken rules that the plan does not end.
	Unmet []string `json:"unmet,omitempty"`
	// Undrained are the draining hosts that pinned VMs keep from being emptied. No plan could mend that.
	Undrained []string `json:"undrained,omitempty"`
	// Hosts are those that are on before or after.
	Hosts []HostChange `json:"hosts,omitempty"`
}

// Complete reports whether the plan does all that was asked, as far as pins allow.
func (p *Plan) Complete() bool { return len(p.Unplaced) == 0 && len(p.Unmet) == 0 }

// Gap returns the share of an objective that lies above a lower bound.
func Gap(objective, bound float64) float64 {
	if objective <= bound {
		return 0
	}
	return 1 - bound/objective
}

// Solve plans the cluster. When ctx ends it returns the best plan so far, so
// an error means only that the cluster or the options name something unknown.
func Solve(ctx context.Context, c cluster.Cluster, options Options) (Plan, error) {
	if err := options.complete(ctx); err != nil {
		return Plan{}, err
	}
	start, err := NewPacking(&c, options.Z)
	if err != nil {
		return Plan{}, err
	}
	if err := start.restrict(options); err != nil {
		return Plan{}, err
	}
	bound, prices := start.lowerBound(func(vm int) bool { return start.origin[vm] != Nowhere || !start.fixed[vm] })
	first := start.Clone()
	switch first.evict(); options.Algorithm {
	case Default, Exact:
		first.build(prices)
	case HillClimbing, Tabu, LateAcceptance:
		first.Place(ctx, FFD)
	default:
		if options.Mode == Replan {
			for _, vm := range where(len(c.VMs), first.Movable) {
				first.Take(vm)
			}
		}
		first.Place(ctx, options.Algorithm)
	}
	best := &record{held: first.settle(), bound: bound}
	if slices.Contains(start.fixed, false) {
		improve(ctx, best, prices, options)
	}
	return describe(start, best, options), nil
}

// complete checks the options and fills in their defaults.
func (o *Options) complete(ctx context.Context) error {
	if o.Algorithm == "" {
		o.Algorithm = Default
	}
	if o.Mode == "" {
		o.Mode = Replan
	}
	if _, timed := ctx.Deadline(); !timed && o.Steps <= 0 {
		o.Steps = DefaultSteps
	}
	if !slices.Contains(Modes(), o.Mode) {
		return fmt.Errorf("unknown mode %q: choose from %v", o.Mode, Modes())
	}
	return o.Algorithm.Check()
}

// restrict fixes the VMs that the mode leaves alone.
func (p *Packing) restrict(options Options) error {
	waiting := map[string]bool{}
	for _, name := range options.Waiting {
		waiting[name] = true
	}
	sound := options.Mode == Repair && len(p.overloadedHosts())+len(p.misplacedVMs()) == 0
	for vm := range p.vms {
		if p.origin[vm] == Nowhere {
			p.fixed[vm] = options.Mode == New && waiting[p.vms[vm].Name]
		} else if options.Mode == New || options.Mode == Retry || sound {
			p.fixed[vm] = true
		}
		delete(waiting, p.vms[vm].Name)
	}
	for _, name := range options.Waiting {
		if waiting[name] {
			return fmt.Errorf("the waiting VM %s is unknown", name)
		}
	}
	if options.Mode == Repair {
		p.perMove = 100 * max(p.typical, p.perMove)
	}
	return nil
}
