package control_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/control"
	"github.com/snugvm/snug/internal/plan"
	"github.com/snugvm/snug/internal/sim"
)

// restlessDay has VMs of 4 cores that use a noisy share of them, on enough hosts for their full sizes.
func restlessDay(vms int) *sim.Scenario {
	scenario, random := &sim.Scenario{}, rand.New(rand.NewPCG(1, 2))
	for i := range vms/4 + 1 {
		scenario.Cluster.Hosts = append(scenario.Cluster.Hosts, cluster.Host{
			Name: fmt.Sprint("h", i), Capacity: cluster.Resources{cluster.CPU: 16, cluster.Memory: 256 * gibibyte}, Power: cluster.PowerTable{100, 200},
		})
	}
	for i := range vms {
		mean, usage := 10+30*random.Float64(), make([]float64, 288)
		for k := range usage {
			usage[k] = min(mean*math.Exp(0.5*random.NormFloat64()), 100)
		}
		scenario.Cluster.VMs = append(scenario.Cluster.VMs, cluster.VM{Name: fmt.Sprint("v", i), Demand: cluster.Resources{cluster.CPU: 4, cluster.Memory: gibibyte}})
		scenario.Lives = append(scenario.Lives, sim.Life{Usage: map[string][]float64{cluster.CPU: usage}})
	}
	return scenario
}

type simulated struct{ *control.Control }

func (s simulated) Step(now time.Time, events ...cluster.Event) []cluster.Order {
	defer s.Changes()
	return s.Control.Step(now, events...)
}

func simulate(t testing.TB, scenario *sim.Scenario, choices control.Simulation, overload float64) *sim.Result {
	power := scenario.Power
	choices.Instant = power.Instant()
	controller := control.New(control.Settings{LostAfter: math.MaxFloat32, Consolidation: control.Consolidation{
		Overload: &overload, Boot: power.Boot, MinOn: &power.MinOn, MinOff: &power.MinOff, Simulation: &choices,
	}})
	result, err := sim.Run(t.Context(), scenario, simulated{controller}, sim.Options{})
	require.NoError(t, err)
	return result
}

func TestTheAcceptedOverloadBuysEnergy(t *testing.T) {
	energy := math.Inf(1)
	for _, accepted := range []float64{0, 0.002, 0.05} {
		result := simulate(t, restlessDay(100), control.Simulation{}, accepted)
		require.LessOrEqual(t, result.Overload, accepted)
		require.Less(t, result.EnergyKWh, energy)
		energy = result.EnergyKWh
	}
}

func TestTheDefaultPolicyMovesFarLessThanTheBaselines(t *testing.T) {
	scenario := restlessDay(48)
	own := simulate(t, scenario, control.Simulation{}, 0.01)
	require.Equal(t, own, simulate(t, scenario, control.Simulation{}, 0.01))
	still := simulate(t, scenario, control.Simulation{Policy: control.NoMoves}, 0.01)
	require.Empty(t, still.Moves)
	for _, policy := range []control.Policy{control.TASC, control.FFD, control.ThresholdMMT, control.RegressionMMT} {
		baseline := simulate(t, scenario, control.Simulation{Policy: policy}, 0.01)
		require.Less(t, baseline.EnergyKWh, still.EnergyKWh, policy)
		require.Less(t, 3*len(own.Moves), len(baseline.Moves), policy)
	}
}

func TestHostsThatTakeTimeToBootAreSwitchedOffAndFailedOnesReplaced(t *testing.T) {
	scenario := restlessDay(48)
	instant := simulate(t, scenario, control.Simulation{}, 0.01)
	scenario.Power = sim.Power{Boot: 200, MinOn: 1800, MinOff: 600}
	scenario.Failures.Probability = 0.005
	slow := simulate(t, scenario, control.Simulation{}, 0.01)
	require.Positive(t, slow.Failures)
	require.Zero(t, slow.Unplaced)
	require.InEpsilon(t, instant.EnergyKWh, slow.EnergyKWh, 0.15)
}

func TestEachWayToPlaceArrivalsDoesMoreThanTheLast(t *testing.T) {
	cores := func(name, host string, cpu float64) cluster.VM {
		return cluster.VM{Name: name, Host: host, Demand: cluster.Resources{cluster.CPU: cpu}}
	}
	scenario := &sim.Scenario{Lives: []sim.Life{{}, {Leaves: 1000}, {Arrives: 100}}}
	scenario.Cluster.VMs = []cluster.VM{cores("stays", "a", 4), cores("leaves", "b", 4), cores("large", "", 8)}
	for _, name := range []string{"a", "b"} {
		scenario.Cluster.Hosts = append(scenario.Cluster.Hosts, cluster.Host{Name: name, Capacity: cluster.Resources{cluster.CPU: 8}, AlwaysOn: true})
	}
	for mode, unplaced := range map[plan.Mode][2]int{plan.New: {1, 1}, plan.Retry: {1, 0}, plan.Replan: {0, 0}} {
		for i, duration := range []cluster.Seconds{900, 1500} {
			scenario.Duration = duration
			require.Equal(t, unplaced[i], simulate(t, scenario, control.Simulation{Arrivals: mode}, 0.01).Unplaced, "%s after %v s", mode, duration)
		}
	}
}

func BenchmarkSimulatedDay(b *testing.B) {
	scenario := restlessDay(1000)
	for b.Loop() {
		simulate(b, scenario, control.Simulation{}, 0.01)
	}
}
