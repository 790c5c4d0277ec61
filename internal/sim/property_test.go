package sim

import (
	"cmp"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/sched"
)

// drawScenario makes VMs that come, go, vary and overload their hosts.
func drawScenario(t *rapid.T) *Scenario {
	s := twoHosts()
	s.Cluster.Hosts = append(s.Cluster.Hosts, cluster.Host{Name: "c", Capacity: cluster.Resources{cluster.CPU: 3, cluster.Memory: 150},
		Power: cluster.PowerTable{1.5, 2.475, 2.95, 3.4, 3.85}})
	s.Seed, s.UsageInterval = rapid.Uint64().Draw(t, "seed"), 100
	hosts, moments := rapid.SampledFrom([]string{"a", "b", "c", ""}), rapid.IntRange(0, 600)
	for i := range rapid.IntRange(1, 6).Draw(t, "VMs") {
		life := using(rapid.SliceOfN(rapid.Float64Range(0, 120), 1, 8).Draw(t, "usage")...)
		life.Arrives = cluster.Seconds(moments.Draw(t, "arrives"))
		if stays := moments.Draw(t, "stays"); stays > 0 {
			life.Leaves = life.Arrives + cluster.Seconds(stays)
		}
		s.with(numbered("v", i), hosts.Draw(t, "host"), float64(rapid.IntRange(1, 4).Draw(t, "cores")), life)
		s.Script = append(s.Script, Action{At: cluster.Seconds(moments.Draw(t, "moves")), Move: numbered("v", i), To: cmp.Or(hosts.Draw(t, "to"), "a")})
	}
	return s
}

// drawTrouble adds tasks, failures and boots.
func drawTrouble(t *rapid.T) *Scenario {
	s := drawScenario(t)
	for i := range rapid.IntRange(1, 3).Draw(t, "workers") {
		s.with(numbered("w", i), "", 2, Life{Speed: 10, Spare: i == 2,
			Sharing: rapid.SampledFrom([]Sharing{SpaceShared, TimeShared}).Draw(t, "sharing")})
	}
	for i := range rapid.IntRange(1, 12).Draw(t, "tasks") {
		s.Tasks = append(s.Tasks, Task{Name: numbered("t", i), Length: float64(rapid.IntRange(1, 1000).Draw(t, "length")),
			Cores: float64(rapid.IntRange(1, 2).Draw(t, "cores")), Arrives: cluster.Seconds(rapid.IntRange(0, 500).Draw(t, "arrives")),
			VM: rapid.SampledFrom([]string{"", "w-1"}).Draw(t, "vm")})
	}
	s.Scheduling = Scheduling{Options: sched.Options{Name: rapid.SampledFrom(sched.Names()).Draw(t, "scheduler"), Steps: 100},
		Every: rapid.SampledFrom([]cluster.Seconds{0, 50}).Draw(t, "every")}
	s.Power.Boot = rapid.SampledFrom([]cluster.Seconds{0, 25}).Draw(t, "boot")
	s.Failures = Failures{Probability: rapid.SampledFrom([]float64{0, 0.2}).Draw(t, "probability"), Repair: 80, Restart: s.Power.Boot,
		Checkpoint: Checkpoint{Every: rapid.SampledFrom([]cluster.Seconds{0, 7, 20}).Draw(t, "checkpoint"), Cost: 1}}
	return s
}

func playRestlessly(t *rapid.T, s *Scenario, options Options) *Result {
	controller := newDealer()
	controller.restless = rand.New(rand.NewPCG(s.Seed, 1))
	result, err := Run(t.Context(), s, controller, options)
	require.NoError(t, err)
	return result
}

func TestNoTaskVanishesAndWorkDoneIsWorkAsked(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawTrouble(t)
		result := playRestlessly(t, s, Options{})
		spent := map[string]float64{}
		for _, span := range result.Spans {
			spent[span.Task] += span.End - span.Start
		}
		for i, task := range result.Tasks {
			require.True(t, task.Finish.IsKnown(), "%s: %v", task.Name, result.Warnings)
			require.GreaterOrEqual(t, task.Start.Or(-1), task.Arrives)
			require.InDelta(t, s.Tasks[i].Length/10, task.Ran-task.Lost-task.Saving, 1e-6)
			require.GreaterOrEqual(t, spent[task.Name], task.Ran-1e-6)
			require.GreaterOrEqual(t, task.Lost, -1e-6)
			if task.Restarts == 0 {
				require.InDelta(t, 0, task.Lost, 1e-6)
			}
		}
	})
}

func TestNoVMVanishesAndEachJouleIsAttributed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawScenario(t)
		s.Duration, s.Prices.Resources = 1500, cluster.Resources{cluster.Memory: secondsPerHour / 100}
		history := 0.0
		result := playRestlessly(t, s, Options{VM: func(row VMRow) { history += row.Watts * 100 }})
		attributed, series, before := 0.0, 0.0, 0.0
		for i, vm := range result.VMs {
			// At this price a VM pays 1 for each second that it runs.
			require.InDelta(t, float64(cmp.Or(s.Lives[i].Leaves, s.Duration)-s.Lives[i].Arrives), vm.Cost, 1e-6)
			attributed += vm.EnergyKWh
		}
		for _, point := range result.Series {
			series, before = series+point.Watts*(point.At-before), point.At
		}
		require.InEpsilon(t, result.EnergyKWh, attributed, 1e-7)
		require.InEpsilon(t, result.EnergyKWh, history/joulesPerKWh, 1e-7)
		require.InEpsilon(t, result.EnergyKWh, series/joulesPerKWh, 1e-9)
	})
}

func TestEnergyDoesNotDependOnTheInterval(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawScenario(t)
		s.Duration = 1500
		var results [2]*Result
		for i := range results {
			s.Interval = cluster.Seconds(rapid.Float64Range(5, 2000).Draw(t, "interval"))
			var err error
			results[i], err = Run(t.Context(), s, newDealer(), Options{})
			require.NoError(t, err)
		}
		require.InEpsilon(t, results[0].EnergyKWh, results[1].EnergyKWh, 1e-8)
		require.InDelta(t, results[0].OverloadSeconds, results[1].OverloadSeconds, 1e-3)
		require.InDelta(t, results[0].Unmet, results[1].Unmet, 1e-8)
	})
}

func TestASeedRepeatsExactly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawTrouble(t)
		s.Duration = 1000
		s.Workload = Workload{
			Tasks: []TaskGroup{{Name: "drawn", Count: 3, Runtime: Range{1, 50}, Gap: 20}},
			VMs: []VMGroup{{Name: "drawn", Count: 2, Sizes: []cluster.Resources{{cluster.CPU: 1, cluster.Memory: 10}}, Spread: 0.3, Lifetime: 300,
				Usage: map[string]Pattern{cluster.CPU: {Range{10, 60}, 0.3, 0.2}, cluster.Memory: {Mean: Range{50, 90}}}}},
		}
		require.Equal(t, playRestlessly(t, s, Options{}), playRestlessly(t, s, Options{}))
	})
}
