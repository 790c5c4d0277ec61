package control

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/plan"
	"github.com/snugvm/snug/internal/sim"
)

const (
	// longestSearchRest is the most rounds that the planner's search rests after it has found nothing.
	longestSearchRest = 96
	// The search takes so many steps for each VM, up to a limit.
	stepsPerVM, mostSteps = 4, 20_000
)

// Plan is what the controller would do now.
type Plan struct {
	// ID is the same for plans that make the same moves, and empty for one that makes none.
	ID string    `json:"id,omitempty"`
	At time.Time `json:"at"`
	// Level is advise, whatever the cluster's, if the plan moves guests that are not opted in.
	Level Level         `json:"level"`
	Steps cluster.Steps `json:"steps"`
	// Hosts are those that the moves touch, with their forecast loads.
	Hosts []plan.HostChange `json:"hosts"`
	// Verdict is the simulator's. A plan that it does not accept is never carried out.
	Verdict sim.Verdict `json:"verdict"`
	// Blocked is what should change and cannot, such as the VM that keeps a host from draining.
	Blocked []HostReason `json:"blocked,omitempty"`
	// KeptOn are the hosts that would stay on even if they were empty.
	KeptOn []HostReason `json:"kept_on,omitempty"`
}

// HostReason says something of a host.
type HostReason struct {
	Host   string `json:"host"`
	Reason string `json:"reason"`
}

// proposal is the answer of a think.
type proposal struct {
	Plan
	snapshot  *snapshot
	replanned bool
	// searched means that the planner's search ran.
	searched bool
	uuids    map[string]string // of the VMs that move
	needed   bool              // as in repacker
	places   []cluster.Place
	// wake gives the reason for each host that should be on, and sleep lists those that need not.
	wake  []HostReason
	sleep []int
}

// IsEvent marks a [cluster.Event].
func (*proposal) IsEvent() {}

func (p *proposal) hasMoves() bool { return len(p.Steps) > 0 && p.Verdict.Accepted }

// packing cannot fail: a snapshot names only hosts and VMs that it has.
func (s *snapshot) packing(c *cluster.Cluster) *plan.Packing {
	packing, err := plan.NewPacking(c, s.admitZ)
	if err != nil {
		panic(err)
	}
	return packing
}

func (s *snapshot) newProposal() *proposal {
	return &proposal{Plan: Plan{At: s.at, Level: s.level, Verdict: sim.Verdict{Accepted: true}}, snapshot: s}
}

// replan finds the round's moves, and which hosts should be on.
func (s *snapshot) replan(ctx context.Context) *proposal {
	p, start := s.newProposal(), s.packing(&s.Cluster)
	s.planPower(p, start)
	if p.replanned = s.depth == replanMoves; !p.replanned {
		return p
	}
	s.planMoves(ctx, p, start)
	if len(s.unasked) > 0 && (len(p.Steps) == 0 || s.level == Advise) {
		s.advise(ctx, p)
	}
	for i := range s.Hosts {
		if machine := &s.Hosts[i]; machine.AlwaysOn && !s.simulated {
			p.KeptOn = append(p.KeptOn, HostReason{machine.Name, machine.OnBecause})
		}
	}
	return p
}

// advise shows what could be done if every guest were opted in.
func (s *snapshot) advise(ctx context.Context, p *proposal) {
	for _, vm := range s.unasked {
		s.VMs[vm].Pinned, s.VMs[vm].PinnedBecause = false, ""
	}
	advice := s.newProposal()
	if s.planMoves(ctx, advice, s.packing(&s.Cluster)); len(advice.Steps) > 0 {
		advice.Level, advice.Blocked = Advise, p.Blocked
		p.Plan = advice.Plan
	}
	p.searched = p.searched || advice.searched
}

func (s *snapshot) planMoves(ctx context.Context, p *proposal, packing *plan.Packing) {
	// The baselines know nothing of moves that take longer than a round, so they wait for them.
	if s.Policy == NoMoves || s.Policy != DefaultPolicy && s.busy {
		return
	}
	r := newRepacker(s, packing)
	switch s.Policy {
	case TASC, FFD:
		r.repackAll(ctx)
	case ThresholdMMT, RegressionMMT:
		newMMT(r).consolidate()
	default:
		r.consolidate()
	}
	if s.Policy != DefaultPolicy || len(r.reasons) > 0 {
		p.Steps, _ = r.Steps()
	}
	for _, wave := range p.Steps {
		for i := range wave {
			wave[i].Reason = r.reasons[wave[i].VM]
		}
	}
	if s.Policy != DefaultPolicy {
		return
	}
	p.needed, p.Blocked = r.needed, r.blocked()
	s.judge(p)
	if !s.deep || s.busy || len(p.Steps) > 0 {
		return
	}
	if len(r.stuckHosts) > 0 || slices.ContainsFunc(r.stuckVMs, r.Movable) {
		s.search(ctx, p, plan.Repair, s.evictZ)
	} else if !s.green && r.loose() {
		s.search(ctx, p, plan.Replan, s.admitZ)
	}
}

// search calls the planner, which can also swap VMs and move some to make room for others.
func (s *snapshot) search(ctx context.Context, p *proposal, mode plan.Mode, z float64) {
	found := s.solve(ctx, s.forPlanner(), plan.Options{Mode: mode, Z: z, Steps: stepsPerVM * len(s.VMs)})
	if p.needed = mode == plan.Repair; len(found.Steps) > 0 && (p.needed || found.After.Objective < found.Before.Objective) {
		p.Steps = found.Steps
		s.judge(p)
	}
	if p.searched = true; p.hasMoves() && found.Complete() {
		p.Blocked = nil
	}
}

// solve cannot fail either, since the algorithm has been checked.
func (s *snapshot) solve(ctx context.Context, c cluster.Cluster, options plan.Options) plan.Plan {
	options.Algorithm, options.Seed, options.Steps = cmp.Or(options.Algorithm, s.Algorithm), s.seed, min(max(options.Steps, 1), mostSteps)
	found, err := plan.Solve(ctx, c, options)
	if err != nil {
		panic(err)
	}
	return found
}

// loose reports whether the free room adds up to a host that could be off, although no one host's VMs fit in it.
func (r *repacker) loose() bool {
	// The search knows one level only, and would move VMs off every host that is in the gap.
	if slices.ContainsFunc(r.HostsOn(), func(host int) bool { return r.Overloaded(host, r.s.admitZ) }) {
		return false
	}
	room := freeRoom(r.Packing, r.s.admitZ)
	return slices.ContainsFunc(r.HostsOn(), func(host int) bool {
		return !r.s.Hosts[host].AlwaysOn && len(r.movableOn(host)) == len(r.VMsOn(host)) && room.allows(r.Usable(host))
	})
}

func (r *repacker) blocked() (blocked []HostReason) {
	if r.s.simulated {
		return nil
	}
	for vm := range r.s.VMs {
		guest, machine := &r.s.VMs[vm], &r.s.Hosts[r.HostOf(vm)]
		what := "a rule stays broken by "
		if machine.State == cluster.HostDrain {
			what = "the drain is blocked by "
		} else if !slices.Contains(r.stuckVMs, vm) || !r.Misplaced(vm) {
			continue
		}
		blocked = append(blocked, HostReason{machine.Name, what + guest.Name + ": " + cmp.Or(guest.PinnedBecause, "no other host admits it")})
	}
	for _, host := range r.stuckHosts {
		blocked = append(blocked, HostReason{r.s.Hosts[host].Name, "it stays overloaded: none of its VMs may move, has room elsewhere and fits the budget of moves"})
	}
	return blocked
}

// saving words what an empty host saves, if that is known.
func (s *snapshot) saving(host int) string {
	if watts := s.Hosts[host].Power.Watts(0); watts > 0 {
		return fmt.Sprintf(", which saves %.3g W once it is off", watts)
	}
	return ", which can then be switched off"
}
