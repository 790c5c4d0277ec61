package plan_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/plan"
)

// hostsOf returns hosts a, b and so on with so many cores.
func hostsOf(cores ...float64) (hosts []cluster.Host) {
	for i, amount := range cores {
		hosts = append(hosts, cluster.Host{Name: string(rune('a' + i)), Capacity: cluster.Resources{"cpu": amount}, Cost: 1})
	}
	return hosts
}

func vmOf(name string, cores float64, host string) cluster.VM {
	return cluster.VM{Name: name, Demand: cluster.Resources{"cpu": cores}, Host: host}
}

func solve(t testing.TB, c cluster.Cluster, options plan.Options) plan.Plan {
	t.Helper()
	if options.Explain = true; options.Steps == 0 {
		options.Steps = 500
	}
	p, err := plan.Solve(t.Context(), c, options)
	require.NoError(t, err)
	if options.Mode != plan.New && options.Mode != plan.Retry {
		newChecker(c, options.Z).check(t, p)
	}
	return p
}

func carriedOut(c cluster.Cluster, p plan.Plan) cluster.Cluster {
	c.VMs = slices.Clone(c.VMs)
	for i := range c.VMs {
		c.VMs[i].Host = p.Placement[c.VMs[i].Name]
	}
	return c
}

func keptOn(p plan.Plan) map[string]string {
	reasons := map[string]string{}
	for _, host := range p.Hosts {
		reasons[host.Name] = host.KeptOn
	}
	return reasons
}

// crossed has two VMs that must trade places, and no room to do it directly.
func crossed(spareCores float64) cluster.Cluster {
	c := cluster.Cluster{Hosts: hostsOf(4, 4, spareCores), VMs: []cluster.VM{vmOf("x", 3, "a"), vmOf("y", 3, "b")}}
	for i, side := range []string{"left", "right"} {
		c.Hosts[1-i].Labels, c.VMs[i].Requires = map[string]string{"side": side}, map[string]string{"side": side}
	}
	c.Hosts[2].Labels = c.Hosts[1].Labels
	c.Hosts[2].Cost = 10
	return c
}

func TestACycleTakesADetour(t *testing.T) {
	p := solve(t, crossed(4), plan.Options{})
	require.Equal(t, map[string]string{"x": "b", "y": "a"}, p.Placement)
	require.Len(t, p.Steps, 3)
	require.Equal(t, cluster.Move{VM: "x", From: "a", To: "c", Reason: "waits on c, so that a cycle of moves can start"}, p.Steps[0][0])
}

func TestACycleWithoutASpareHostIsLeftAlone(t *testing.T) {
	p := solve(t, crossed(1), plan.Options{})
	require.Empty(t, p.Steps)
	require.Len(t, p.Unmet, 2)
}

func TestModes(t *testing.T) {
	c := cluster.Cluster{Hosts: hostsOf(10, 10, 10, 10), VMs: []cluster.VM{
		vmOf("big", 9, "a"), vmOf("extra", 2, "a"), vmOf("p", 1, "b"), vmOf("q", 1, "c"), vmOf("new", 1, ""), vmOf("old", 1, ""),
	}}
	for mode, want := range map[plan.Mode][2]int{plan.New: {5, 0}, plan.Retry: {6, 0}, plan.Repair: {6, 1}, plan.Replan: {6, 2}} {
		p := solve(t, c, plan.Options{Mode: mode, Waiting: []string{"old"}})
		require.Equal(t, want, [2]int{len(p.Placement), p.After.Moves}, "placed and moved in mode %s", mode)
		require.True(t, p.Complete())
	}
}

func TestAMoveMustPayForItself(t *testing.T) {
	for idle, moves := range map[float64]int{4: 0, 100: 1} {
		c := cluster.Cluster{Hosts: hostsOf(10, 10), VMs: []cluster.VM{vmOf("x", 1, "a"), vmOf("y", 2, "b")}}
		c.Hosts[0].Power, c.Hosts[1].Power = cluster.PowerTable{idle, idle + 50}, cluster.PowerTable{idle, idle + 50}
		p := solve(t, c, plan.Options{})
		if require.Equal(t, moves, p.After.Moves); moves > 0 {
			require.Contains(t, p.Steps[0][0].Reason, "which saves 100 W")
		}
		c.Hosts[0].AlwaysOn, c.Hosts[1].AlwaysOn = true, true
		require.Empty(t, solve(t, c, plan.Options{}).Steps)
	}
}

func TestAnAlwaysOnHostPaysItsCostWhileItHoldsAVM(t *testing.T) {
	c := cluster.Cluster{Hosts: hostsOf(10, 10), VMs: []cluster.VM{vmOf("x", 1, "a"), vmOf("y", 1, "b"), vmOf("z", 1, "b")}}
	c.Hosts[0].AlwaysOn = true
	require.Equal(t, "a", solve(t, c, plan.Options{}).Placement["z"], "by default, the aim is to switch a host off")

	c.Objective = &cluster.Objective{Cost: 1}
	p := solve(t, c, plan.Options{})
	require.Equal(t, "b", p.Placement["x"])
	require.Equal(t, [3]float64{1, 1, 2}, [3]float64{p.After.Cost, p.LowerBound, float64(p.After.Hosts)})
}

func TestAVMGoesOnlyWhereItsDemandIsKnown(t *testing.T) {
	c := cluster.Cluster{Hosts: hostsOf(8, 8), VMs: []cluster.VM{{Name: "x"}, {Name: "y"}}}
	c.Hosts[1].Type = "epyc"
	for i := range c.VMs {
		c.VMs[i].DemandOn = map[string]cluster.Resources{"epyc": {"cpu": 8}}
	}
	p := solve(t, c, plan.Options{})
	require.Len(t, p.Unplaced, 1)
	require.Equal(t, []string{"a: of a type for which it has no demand_on", "b: too little free cpu"}, p.Unplaced[0].Reasons)
}

// rackOf has so many VMs on host a, which must share a rack, and two hosts in that rack.
func rackOf(vms int) cluster.Cluster {
	c := cluster.Cluster{Hosts: hostsOf(float64(vms), float64(vms)), Rules: []cluster.Rule{{By: "rack"}}}
	c.Hosts[0].Labels, c.Hosts[1].Labels = map[string]string{"rack": "r"}, map[string]string{"rack": "r"}
	for i := range vms {
		c.VMs = append(c.VMs, vmOf(fmt.Sprint("v", i), 1, "a"))
		c.Rules[0].Together = append(c.Rules[0].Together, c.VMs[i].Name)
	}
	return c
}

func TestMatesMoveOneByOneWithinTheirZone(t *testing.T) {
	c := rackOf(4)
	c.Hosts[0].State, c.Limits.MovesPerHost = cluster.HostDrain, 1
	require.Len(t, solve(t, c, plan.Options{}).Steps, 4)

	c.Hosts[1].Labels["rack"] = "another"
	require.Len(t, solve(t, c, plan.Options{}).Steps, 1)
}

func TestMatesThatDoNotFitSaySo(t *testing.T) {
	c := cluster.Cluster{Hosts: hostsOf(10), VMs: []cluster.VM{vmOf("x", 6, ""), vmOf("y", 6, "")}, Rules: []cluster.Rule{{Together: []string{"x", "y"}}}}
	require.Equal(t, []string{"a: cannot also take the VMs that must stay with it"}, solve(t, c, plan.Options{}).Unplaced[0].Reasons)
}

func TestASearchThatIsCutShortLeavesNoIdleMove(t *testing.T) {
	for seed := range uint64(10) {
		c := planted(seed, 20, 4)
		c.Objective = &cluster.Objective{Cost: 1}
		for i := range c.VMs {
			c.VMs[i].Host = c.Hosts[i%len(c.Hosts)].Name
		}
		for _, algorithm := range []plan.Algorithm{plan.Default, plan.LateAcceptance} {
			for _, move := range slices.Concat(solve(t, c, plan.Options{Algorithm: algorithm, Steps: 100}).Steps...) {
				require.NotEqual(t, "gains nothing by itself", move.Reason, "seed %d, %s", seed, algorithm)
			}
		}
	}
}

func TestBalanceSpreads(t *testing.T) {
	c := cluster.Cluster{Hosts: hostsOf(10, 10, 20), Objective: &cluster.Objective{Balance: 1}}
	for i := range 8 {
		c.VMs = append(c.VMs, vmOf(fmt.Sprint("v", i), 2, "c"))
	}
	p := solve(t, c, plan.Options{})
	require.InDelta(t, 0, p.After.Balance, 1e-9)
	require.Equal(t, 4, p.After.Moves)
}

func TestSpareHosts(t *testing.T) {
	c := cluster.Cluster{Hosts: hostsOf(10, 10, 10, 10), Limits: cluster.Limits{SpareHosts: 1}}
	for i := range 4 {
		c.VMs = append(c.VMs, vmOf(fmt.Sprint("v", i), 5, ""))
	}
	p := solve(t, c, plan.Options{})
	require.Equal(t, 3, p.After.Hosts)
	require.True(t, p.Complete())

	c.Limits.SpareHosts = 3
	p = solve(t, c, plan.Options{})
	require.Len(t, p.Placement, 2)
	require.Equal(t, []string{"it would take the room that is kept for the loss of 3 hosts"}, p.Unplaced[0].Reasons)
}

func TestReasons(t *testing.T) {
	c := cluster.Cluster{
		Hosts: hostsOf(8, 8, 2, 8, 8),
		VMs:   []cluster.VM{vmOf("held", 1, "d"), vmOf("twin", 1, "b"), vmOf("full", 7, "a"), vmOf("left", 4, ""), vmOf("fine", 1, "")},
		Rules: []cluster.Rule{{Apart: []string{"twin", "left"}}},
	}
	c.VMs[0].Pinned, c.VMs[0].PinnedBecause, c.VMs[1].Pinned, c.VMs[2].Pinned = true, "it has a PCI device", true, true
	c.Hosts[3].State, c.VMs[3].Barred = cluster.HostDrain, map[string]string{"e": "its CPU is too old"}
	p := solve(t, c, plan.Options{})
	require.Equal(t, []plan.Unplaced{{VM: "left", Reasons: []string{
		"a: too little free cpu", "b: against the rule that keeps twin and left apart", "c: too little cpu even when empty", "d: draining", "e: its CPU is too old",
	}}}, p.Unplaced)
	require.Contains(t, p.Placement, "fine")
	require.Equal(t, "it cannot drain, because held is pinned: it has a PCI device", keptOn(p)["d"])
}

func TestNothingToPlan(t *testing.T) {
	for _, algorithm := range plan.Algorithms() {
		require.Empty(t, solve(t, cluster.Cluster{Hosts: hostsOf(1)}, plan.Options{Algorithm: algorithm}).Placement)
		require.Len(t, solve(t, cluster.Cluster{VMs: []cluster.VM{vmOf("x", 1, "")}}, plan.Options{Algorithm: algorithm}).Unplaced, 1)
		require.Len(t, solve(t, cluster.Cluster{Hosts: hostsOf(0), VMs: []cluster.VM{{Name: "x"}}}, plan.Options{Algorithm: algorithm}).Placement, 1)
	}
}

func TestUnknownNames(t *testing.T) {
	for name, c := range map[string]cluster.Cluster{"z": {VMs: []cluster.VM{vmOf("x", 1, "z")}}, "y": {Rules: []cluster.Rule{{Apart: []string{"y"}}}}} {
		_, err := plan.Solve(t.Context(), c, plan.Options{})
		require.ErrorContains(t, err, " "+name)
	}
	for _, options := range []plan.Options{{Algorithm: "q"}, {Mode: "q"}, {Waiting: []string{"q"}}} {
		_, err := plan.Solve(t.Context(), cluster.Cluster{}, options)
		require.ErrorContains(t, err, "unknown")
	}
}

func TestConstructions(t *testing.T) {
	c := cluster.Cluster{Hosts: hostsOf(6, 10, 4), VMs: []cluster.VM{vmOf("x", 2, ""), vmOf("y", 4, ""), vmOf("z", 6, "")}}
	for algorithm, want := range map[plan.Algorithm]string{plan.FirstFit: "a a b", plan.WeakestFit: "c a b", plan.FFD: "a b b", plan.TASC: "a b b"} {
		at := solve(t, c, plan.Options{Algorithm: algorithm}).Placement
		require.Equal(t, want, strings.Join([]string{at["x"], at["y"], at["z"]}, " "), algorithm)
	}
}

// planted cuts hosts into VMs that fill them exactly, and offers twice as many hosts.
func planted(seed uint64, hosts, vmsPerHost int) (c cluster.Cluster) {
	random := rand.New(rand.NewPCG(seed, 0))
	for range hosts {
		room := cluster.Resources{"cpu": 100, "memory": 100, "disk": 100}
		for left := vmsPerHost; left > 0; left-- {
			demand := cluster.Resources{}
			for _, dimension := range room.Dimensions() {
				if demand[dimension] = room[dimension]; left > 1 {
					mean := int(room[dimension]) / left
					demand[dimension] = float64(mean/2 + random.IntN(mean))
				}
				room[dimension] -= demand[dimension]
			}
			c.VMs = append(c.VMs, cluster.VM{Name: fmt.Sprint("v", len(c.VMs)), Demand: demand})
		}
	}
	random.Shuffle(len(c.VMs), func(i, j int) { c.VMs[i], c.VMs[j] = c.VMs[j], c.VMs[i] })
	for i := range 2 * hosts {
		c.Hosts = append(c.Hosts, cluster.Host{Name: fmt.Sprint("h", i), Capacity: cluster.Resources{"cpu": 100, "memory": 100, "disk": 100}, Cost: 1})
	}
	return c
}

func TestFindsAPerfectPacking(t *testing.T) {
	for seed := range uint64(3) {
		c := planted(seed, 15, 3)
		require.Greater(t, solve(t, c, plan.Options{Algorithm: plan.TASC}).After.Hosts, 15)
		p := solve(t, c, plan.Options{Steps: 50_000})
		require.Equal(t, [2]float64{15, 15}, [2]float64{p.After.Objective, p.LowerBound})

		// With no host to spare, the first packing leaves VMs out.
		c.Hosts, c.Rules = c.Hosts[:15], []cluster.Rule{{Apart: []string{"v0", "v3"}}}
		require.Empty(t, solve(t, c, plan.Options{Steps: 100_000}).Unplaced)
	}
}

func TestPatternsProveWhatVolumeCannot(t *testing.T) {
	c := cluster.Cluster{Hosts: hostsOf(slices.Repeat([]float64{10}, 26)...)}
	for i := range 40 {
		c.VMs = append(c.VMs, vmOf(fmt.Sprint("v", i), 4, ""))
	}
	require.InDelta(t, 16, solve(t, c, plan.Options{Algorithm: plan.FFD}).LowerBound, 1e-9)
	require.InDelta(t, 20, solve(t, c, plan.Options{}).LowerBound, 1e-9)
}

func TestLocalSearchesImproveOnTheirStart(t *testing.T) {
	c := planted(1, 30, 4)
	start := solve(t, c, plan.Options{Algorithm: plan.FFD}).After.Hosts
	for _, algorithm := range []plan.Algorithm{plan.HillClimbing, plan.Tabu, plan.LateAcceptance} {
		require.Less(t, solve(t, c, plan.Options{Algorithm: algorithm, Steps: 10_000}).After.Hosts, start, algorithm)
	}
}

func TestStepsRepeatOnAnyNumberOfCores(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, c := range []cluster.Cluster{planted(1, 40, 4), randomCluster(7, 20, 40)} {
		runtime.GOMAXPROCS(1)
		first := solve(t, c, plan.Options{Steps: 3000, Seed: 5})
		runtime.GOMAXPROCS(5)
		require.Equal(t, first, solve(t, c, plan.Options{Steps: 3000, Seed: 5}))
	}
}

func TestAnInterruptedSearchStillAnswers(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	c := planted(1, 40, 4)
	p, err := plan.Solve(ctx, c, plan.Options{Steps: 1 << 40})
	require.NoError(t, err)
	require.True(t, p.Complete())
	newChecker(c, 0).check(t, p)
}

func TestReplanningAFinishedPlanMovesNothing(t *testing.T) {
	moved := 0
	for seed := range uint64(60) {
		c := randomCluster(seed, 6, 10)
		c.Limits.Moves = nil
		first := solve(t, c, plan.Options{Steps: 2000})
		if c.Objective = &first.Weights; first.Complete() && first.Gap == 0 {
			moved += first.After.Moves
			require.Empty(t, solve(t, carriedOut(c, first), plan.Options{Steps: 2000, Seed: 1}).Steps, "seed %d", seed)
		}
	}
	require.Greater(t, moved, 30)
}

func BenchmarkFirstPlanOf100000VMs(b *testing.B) {
	c := planted(1, 5000, 20)
	for b.Loop() {
		_, err := plan.Solve(b.Context(), c, plan.Options{Steps: 1})
		require.NoError(b, err)
	}
}

func BenchmarkDrainOf1000Mates(b *testing.B) {
	c := rackOf(1000)
	c.Hosts[0].State, c.Hosts[1].Labels["rack"] = cluster.HostDrain, "another"
	for b.Loop() {
		_, err := plan.Solve(b.Context(), c, plan.Options{Steps: 1})
		require.NoError(b, err)
	}
}

func BenchmarkNewPackingOf1000VMs(b *testing.B) {
	c := planted(1, 250, 4)
	for b.Loop() {
		_, err := plan.NewPacking(&c, 0)
		require.NoError(b, err)
	}
}
