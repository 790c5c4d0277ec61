package sim

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
)

func TestARecordingBecomesAScenario(t *testing.T) {
	from := time.Date(2026, time.March, 2, 0, 0, 0, 0, time.UTC)
	series := func(vm, host string, minute int, cores ...float64) cluster.Series {
		s := cluster.Series{VM: vm, Host: host, Mean: map[string][]cluster.Maybe{}}
		for i, amount := range cores {
			s.Times = append(s.Times, from.Add(time.Duration(minute+i)*time.Minute))
			s.Mean[cluster.CPU] = append(s.Mean[cluster.CPU], cluster.Known(amount))
		}
		return s
	}
	recording := Recording{Now: twoHosts().with("db", "a", 4, Life{}).Cluster, Until: from.Add(5 * time.Minute), Step: 60,
		Series: []cluster.Series{series("", "a", 0, 3), series("db", "a", 3, 3, 4), series("db", "b", 0, 1, 2), series("snug-k3-1", "a", 1, 1, 2)}}
	s := recording.Scenario()

	require.Equal(t, []Life{
		{Usage: map[string][]float64{cluster.CPU: {25, 50, 50, 75, 100}, cluster.Memory: {100, 100, 100, 100, 100}}},
		{Usage: map[string][]float64{cluster.CPU: {50, 100}}, Arrives: 60, Leaves: 180},
	}, s.Lives)
	require.Equal(t, "b", s.Cluster.VMs[0].Host)
	require.Equal(t, cluster.VM{Name: "snug-k3-1", Attempt: cluster.Attempt{Task: "k3", Number: 1}, Pinned: true,
		Demand: cluster.Resources{cluster.CPU: 2, cluster.Memory: 0}}, s.Cluster.VMs[1])
	requireJoules(t, 60*(137.5+150+162.5+187.5+200)+60*(137.5+150), play(t, &s).EnergyKWh)
}
