package plan_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/plan"
)

// dice makes random clusters. Each kind of rule is in about half of them.
type dice struct {
	*rand.Rand
	features uint64
}

func (d dice) has(feature int, chance float64) bool {
	return d.features>>feature&1 == 1 && d.Float64() < chance
}

func (d dice) amounts(cpu, memory int) cluster.Resources {
	return cluster.Resources{"cpu": float64(1 + d.IntN(cpu)), "memory": float64(1+d.IntN(memory)) / 10}
}

func (d dice) host(i int) cluster.Host {
	size := float64(1 + d.IntN(2))
	host := cluster.Host{
		Name: fmt.Sprint("h", i), Type: fmt.Sprint("t", size), Capacity: cluster.Resources{"cpu": 10 * size, "memory": 2 * size},
		Cost: size + float64(d.IntN(2)), Power: cluster.PowerTable{50 * size, 90 + float64(d.IntN(60)), 200},
		Labels: map[string]string{"rack": fmt.Sprint("r", i%3)}, AlwaysOn: d.has(0, 0.2),
	}
	if !host.AlwaysOn && d.has(1, 0.25) {
		host.State = []cluster.HostState{cluster.HostDrain, cluster.HostOff, cluster.HostLost}[d.IntN(3)]
	}
	if d.has(2, 0.5) {
		host.Reserve, host.Capacity["gpu"] = d.amounts(2, 2), 2
	}
	if d.has(3, 0.6) {
		host.Features, host.Kinds = []string{"avx2"}, []cluster.Kind{"kvm"}
	}
	if d.has(15, 0.3) {
		host.Labels = nil
	}
	if d.has(16, 0.3) {
		host.Cost, host.Power = 0, cluster.PowerTable{80, 60, 190, 170}
	}
	return host
}

func (d dice) vm(i int, hosts []cluster.Host) cluster.VM {
	vm := cluster.VM{Name: fmt.Sprint("v", i), Demand: d.amounts(6, 10)}
	someHost := func() cluster.Host { return hosts[d.IntN(len(hosts))] }
	if d.has(4, 0.9) || d.has(5, 0.5) {
		vm.Host, vm.Pinned = someHost().Name, d.has(6, 0.15)
	}
	if d.has(2, 0.1) {
		vm.Demand["gpu"] = 1
	}
	if d.has(3, 0.15) {
		vm.Needs, vm.Barred = []string{"avx2"}, map[string]string{someHost().Name: "it failed there"}
	} else if d.has(3, 0.15) {
		vm.Kind = "lxc"
	}
	if d.has(7, 0.15) {
		vm.Requires = someHost().Labels
	}
	if d.has(8, 0.4) {
		vm.DemandOn = map[string]cluster.Resources{"t2": d.amounts(4, 10)}
		if vm.Host == "" && d.has(17, 0.5) {
			vm.Demand = nil
		}
	}
	if d.has(9, 0.5) {
		vm.Variance = cluster.Resources{"cpu": d.Float64()}
	}
	return vm
}

func randomCluster(seed uint64, hosts, vms int) cluster.Cluster {
	random := rand.New(rand.NewPCG(seed, 0))
	d, c := dice{random, random.Uint64()}, cluster.Cluster{}
	for i := range hosts {
		c.Hosts = append(c.Hosts, d.host(i))
	}
	for i := range vms {
		c.VMs = append(c.VMs, d.vm(i, c.Hosts))
	}
	for range 1 + vms/6 {
		var members []string
		for _, i := range d.Perm(vms)[:min(vms, 2+d.IntN(2))] {
			members = append(members, c.VMs[i].Name)
		}
		if by := []string{"", "rack"}[d.IntN(2)]; d.has(10, 0.6) {
			c.Rules = append(c.Rules, cluster.Rule{Apart: members, By: by})
		} else if d.has(11, 0.8) {
			c.Rules = append(c.Rules, cluster.Rule{Together: members, By: by})
		}
	}
	if d.has(12, 1) {
		c.Limits.Utilisation, c.Limits.Overcommit = cluster.Resources{"memory": 0.9}, cluster.Resources{"cpu": 1.5}
	}
	if d.has(13, 0.5) {
		c.Limits.Moves = new(d.IntN(vms))
	}
	if d.has(14, 1) {
		c.Limits.MovesPerHost = 1 + d.IntN(2)
	}
	c.Objective = []*cluster.Objective{nil, {Cost: 1}, {Cost: 1, Moves: 0.1}, {Watts: 1, Cost: 20, Moves: 3}}[d.IntN(4)]
	return c
}

func TestEveryAlgorithmKeepsEveryRule(t *testing.T) {
	for _, algorithm := range plan.Algorithms() {
		t.Run(string(algorithm), rapid.MakeCheck(func(t *rapid.T) {
			hosts := rapid.IntRange(1, 14).Draw(t, "hosts")
			c := randomCluster(rapid.Uint64().Draw(t, "seed"), hosts, rapid.IntRange(hosts, 3*hosts).Draw(t, "vms"))
			if c.Limits.SpareHosts = max(rapid.IntRange(-6, 2).Draw(t, "spares"), 0); rapid.IntRange(0, 5).Draw(t, "balance") == 3 {
				c.Objective = &cluster.Objective{Balance: 1, Moves: 0.5}
			}
			mode := rapid.SampledFrom([]plan.Mode{plan.Replan, plan.Repair}).Draw(t, "mode")
			p, err := plan.Solve(t.Context(), c, plan.Options{Algorithm: algorithm, Mode: mode, Z: 2, Steps: 100, Explain: true})
			require.NoError(t, err)
			newChecker(c, 2).check(t, p)
		}))
	}
}

func TestAgainstBruteForce(t *testing.T) {
	feasible, optimal := 0, map[plan.Algorithm]int{}
	for seed := range uint64(300) {
		c := randomCluster(seed, 3, 5)
		check, optimum := newChecker(c, 1), 0.0
		for _, algorithm := range []plan.Algorithm{plan.Default, plan.Exact} {
			p, err := plan.Solve(t.Context(), c, plan.Options{Algorithm: algorithm, Z: 1, Steps: 200})
			require.NoError(t, err)
			check.check(t, p)
			if algorithm == plan.Default {
				optimum = check.optimum(p.Weights, placement{}, 0)
			}
			if !p.Complete() {
				continue
			}
			require.LessOrEqual(t, p.LowerBound, optimum+1e-6, "seed %d, %s", seed, algorithm)
			if algorithm == plan.Exact {
				require.InDelta(t, optimum, p.LowerBound, 1e-6, "seed %d", seed)
			}
			if p.After.Objective < optimum+1e-6 {
				optimal[algorithm]++
			}
		}
		if !math.IsInf(optimum, 1) {
			feasible++
		}
	}
	// The rest need a detour, or have no safe order of moves.
	t.Log(feasible, optimal)
	require.Greater(t, feasible, 100)
	require.GreaterOrEqual(t, optimal[plan.Exact], feasible*95/100)
	require.GreaterOrEqual(t, optimal[plan.Default], optimal[plan.Exact]-1)
}
