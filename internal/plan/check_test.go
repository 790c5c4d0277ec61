package plan_test

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/plan"
)

// checker judges plans from the cluster alone, sharing no code with the planner.
type checker struct {
	cluster.Cluster
	z     float64
	hosts map[string]cluster.Host
	vms   map[string]cluster.VM
}

// placement gives the hosts that each VM takes room on: two while it moves.
type placement map[string][]string

func newChecker(c cluster.Cluster, z float64) checker {
	check := checker{c, z, map[string]cluster.Host{}, map[string]cluster.VM{}}
	for _, host := range c.Hosts {
		check.hosts[host.Name] = host
	}
	for _, vm := range c.VMs {
		check.vms[vm.Name] = vm
	}
	return check
}

func (c checker) load(at placement, host string) (mean, variance map[string]float64, count int) {
	mean, variance = map[string]float64{}, map[string]float64{}
	for _, vm := range c.VMs {
		if !slices.Contains(at[vm.Name], host) {
			continue
		}
		demand, special := vm.DemandOn[c.hosts[host].Type]
		if count++; !special {
			demand = vm.Demand
		}
		for dimension, amount := range demand {
			mean[dimension] += amount
			variance[dimension] += vm.Variance[dimension]
		}
	}
	return mean, variance, count
}

func (c checker) overloaded(at placement, host string) bool {
	mean, variance, _ := c.load(at, host)
	for dimension, amount := range mean {
		limit := max(c.hosts[host].Capacity[dimension]-c.hosts[host].Reserve[dimension], 0)
		for _, factors := range []cluster.Resources{c.Limits.Utilisation, c.Limits.Overcommit} {
			if factor, set := factors[dimension]; set {
				limit *= factor
			}
		}
		if amount+c.z*math.Sqrt(variance[dimension]) > limit*(1+1e-9) {
			return true
		}
	}
	return false
}

func (c checker) suits(vm cluster.VM, host cluster.Host) bool {
	for label, value := range vm.Requires {
		if host.Labels[label] != value {
			return false
		}
	}
	for _, rule := range c.Rules {
		if slices.Contains(slices.Concat(rule.Apart, rule.Together), vm.Name) && c.zone(rule, host.Name) == "" {
			return false
		}
	}
	if host.State == cluster.HostDrain || host.State == cluster.HostLost {
		return false
	}
	_, barred := vm.Barred[host.Name]
	barred = barred || vm.Demand == nil && vm.DemandOn != nil && vm.DemandOn[host.Type] == nil
	lacks := func(feature string) bool { return !slices.Contains(host.Features, feature) }
	return host.Name == vm.Host ||
		!barred && !slices.ContainsFunc(vm.Needs, lacks) && (vm.Kind == "" || host.Kinds == nil || slices.Contains(host.Kinds, vm.Kind))
}

func (c checker) zone(rule cluster.Rule, host string) string {
	if rule.By == "" {
		return host
	}
	return c.hosts[host].Labels[rule.By]
}

// broken lists the pairs of VMs that are not apart, and the rules whose VMs are not together.
func (c checker) broken(at placement) (broken []string) {
	for i, rule := range c.Rules {
		zones := map[string][]string{}
		for _, vm := range slices.Concat(rule.Apart, rule.Together) {
			for _, host := range at[vm] {
				zone := c.zone(rule, host)
				for _, other := range zones[zone] {
					if rule.Apart != nil && other != vm {
						broken = append(broken, fmt.Sprint("rule ", i, other, vm))
					}
				}
				zones[zone] = append(zones[zone], vm)
			}
		}
		if rule.Together != nil && len(zones) > 1 {
			broken = append(broken, fmt.Sprint("rule ", i))
		}
	}
	return broken
}

func (c checker) stuck(vm cluster.VM) bool {
	return vm.Host != "" && (vm.Pinned || c.hosts[vm.Host].State == cluster.HostLost)
}

// sound reports whether a placement keeps every rule.
func (c checker) sound(at placement) bool {
	for name, hosts := range at {
		vm, host := c.vms[name], c.hosts[hosts[0]]
		held := c.stuck(vm) && (host.State == cluster.HostDrain || host.State == cluster.HostLost)
		if !held && !c.suits(vm, host) || host.State != cluster.HostLost && c.overloaded(at, host.Name) {
			return false
		}
	}
	return len(c.broken(at)) == 0
}

func (c checker) objective(at placement, weights cluster.Objective, moves int, standby []string) float64 {
	objective := weights.Moves * float64(moves)
	for _, host := range c.Hosts {
		mean, _, count := c.load(at, host.Name)
		used := count > 0 || slices.Contains(standby, host.Name)
		if used || host.AlwaysOn && c.Objective == nil {
			objective += weights.Cost * host.Cost
		}
		if used || host.AlwaysOn {
			objective += weights.Watts * host.Power.Watts(mean["cpu"]/host.Capacity["cpu"])
		}
	}
	return objective
}

// play carries a plan out and checks every state on the way.
func (c checker) play(t require.TestingT, p plan.Plan) (at placement, moves int) {
	at = placement{}
	for _, vm := range c.VMs {
		if vm.Host != "" {
			at[vm.Name] = []string{vm.Host}
		}
	}
	for _, wave := range p.Steps {
		at, moves = c.playWave(t, at, wave), moves+len(wave)
	}
	brokenBefore := c.broken(at)
	for _, vm := range c.VMs {
		if host, placed := p.Placement[vm.Name]; vm.Host != "" {
			require.Equal(t, at[vm.Name][0], host, "the steps lead elsewhere")
		} else if placed {
			at[vm.Name] = []string{host}
			require.True(t, c.suits(vm, c.hosts[host]) && !c.overloaded(at, host), "%s may not start on %s", vm.Name, host)
		}
	}
	require.Subset(t, brokenBefore, c.broken(at))
	return at, moves
}

func (c checker) playWave(t require.TestingT, before placement, wave []cluster.Move) placement {
	require.NotEmpty(t, wave)
	during, after, busy := maps.Clone(before), maps.Clone(before), map[string]int{}
	for _, move := range wave {
		vm := c.vms[move.VM]
		require.Equal(t, []string{move.From}, during[move.VM])
		require.True(t, move.From != move.To && !c.stuck(vm) && c.suits(vm, c.hosts[move.To]), "%+v", move)
		require.NotEmpty(t, move.Reason)
		during[move.VM], after[move.VM] = []string{move.From, move.To}, []string{move.To}
		if !c.leavesWithAMate(move, wave) {
			busy[move.From]++
			busy[move.To]++
		}
	}
	for _, move := range wave {
		require.False(t, c.overloaded(during, move.To), "%+v overloads its target", move)
		if limit := c.Limits.MovesPerHost; limit > 0 {
			require.LessOrEqual(t, max(busy[move.From], busy[move.To]), limit)
		}
	}
	require.Subset(t, c.broken(before), c.broken(after))
	apart := c
	apart.Rules = slices.Clone(c.Rules)
	for i := range apart.Rules {
		apart.Rules[i].Together = nil
	}
	require.Subset(t, apart.broken(before), apart.broken(during))
	return after
}

func (c checker) leavesWithAMate(move cluster.Move, wave []cluster.Move) bool {
	return slices.ContainsFunc(c.Rules, func(rule cluster.Rule) bool {
		zone := c.zone(rule, move.From)
		return slices.Contains(rule.Together, move.VM) && slices.ContainsFunc(wave, func(other cluster.Move) bool {
			return other != move && slices.Contains(rule.Together, other.VM) && c.zone(rule, other.From) == zone &&
				(c.zone(rule, move.To) != zone || c.zone(rule, other.To) != zone)
		})
	})
}

func (c checker) check(t require.TestingT, p plan.Plan) {
	at, moves := c.play(t, p)
	require.Equal(t, moves, p.After.Moves)
	if c.Limits.Moves != nil {
		require.LessOrEqual(t, moves, *c.Limits.Moves)
	}
	require.Len(t, p.Unplaced, len(c.VMs)-len(at))
	if c.Limits.SpareHosts == 0 {
		require.Equal(t, c.sound(at), len(p.Unmet) == 0, "unmet: %v", p.Unmet)
	}
	require.InDelta(t, c.objective(at, p.Weights, moves, p.Standby)+p.Weights.Balance*p.After.Balance, p.After.Objective, 1e-6)
	require.LessOrEqual(t, p.LowerBound, p.After.Objective)
}

// optimum tries every placement, and ignores the order of moves. It is infinite if none is sound.
func (c checker) optimum(weights cluster.Objective, at placement, moves int) float64 {
	if c.Limits.Moves != nil && moves > *c.Limits.Moves {
		return math.Inf(1)
	}
	if len(at) == len(c.VMs) {
		if !c.sound(at) {
			return math.Inf(1)
		}
		return c.objective(at, weights, moves, nil)
	}
	best, vm := math.Inf(1), c.VMs[len(at)]
	for _, host := range c.Hosts {
		at[vm.Name] = []string{host.Name}
		if vm.Host == "" || vm.Host == host.Name {
			best = min(best, c.optimum(weights, at, moves))
		} else if !c.stuck(vm) {
			best = min(best, c.optimum(weights, at, moves+1))
		}
		delete(at, vm.Name)
	}
	return best
}
