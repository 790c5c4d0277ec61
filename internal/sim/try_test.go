package sim

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
)

func twoHostTrial() Trial {
	size := cluster.Resources{cluster.CPU: 3, cluster.Memory: 4}
	capacity := cluster.Resources{cluster.CPU: 4, cluster.Memory: 8}
	return Trial{
		Cluster: &cluster.Cluster{
			Hosts: []cluster.Host{
				{Name: "a", Capacity: capacity, Power: cluster.PowerTable{100, 200}},
				{Name: "b", Capacity: capacity, Power: cluster.PowerTable{100, 200}},
			},
			VMs: []cluster.VM{{Name: "x", Host: "a", Demand: size}, {Name: "y", Host: "b", Demand: size}, {Name: "new", Demand: size}},
		},
		Usage: map[string]Recent{"x": {cluster.CPU: {1, 3, 1, 3}}, "y": {cluster.CPU: {3, 1, 3, 1}}},
		Steps: cluster.Steps{{{VM: "y", From: "b", To: "a"}}},
	}
}

func TestTryAcceptsVMsThatPeakInTurn(t *testing.T) {
	require.Equal(t, Verdict{Accepted: true, WattsBefore: 300, WattsAfter: 200}, Try(twoHostTrial()))
}

func TestTryGivesItsReason(t *testing.T) {
	for reason, change := range map[string]func(*Trial){
		"host a would be short of cpu in wave 1: it has 4 and would be asked for 6": func(trial *Trial) { trial.Usage = nil },
		"short in 1 of the last 4 samples": func(trial *Trial) {
			trial.Usage["y"][cluster.CPU][1], trial.Overload = 2, 0.2
		},
		"host a would be short of memory": func(trial *Trial) {
			trial.Usage["y"][cluster.Memory], trial.Overload = []float64{5, 4, 4, 4}, 0.5
		},
		"once the new VMs start":   func(trial *Trial) { trial.Placements = map[string]string{"new": "a"} },
		"not be repaid within 10s": func(trial *Trial) { trial.Horizon, trial.MoveJoules = 10, 2000 },
		"VM y is not on host a":    func(trial *Trial) { trial.Steps[0][0].From = "a" },
	} {
		trial := twoHostTrial()
		change(&trial)
		verdict := Try(trial)
		require.False(t, verdict.Accepted, reason)
		require.Contains(t, verdict.Reason, reason)
	}
}

func TestTryAcceptsTheOverloadThatTheOperatorDoes(t *testing.T) {
	trial := twoHostTrial()
	trial.Usage["y"][cluster.CPU][1], trial.Overload = 2, 0.25
	require.True(t, Try(trial).Accepted)
}

func TestADrainNeedNotRepay(t *testing.T) {
	trial := twoHostTrial()
	trial.Horizon, trial.MoveJoules = 10, 2000
	trial.Cluster.Hosts[1].State = cluster.HostDrain
	require.True(t, Try(trial).Accepted)
}
