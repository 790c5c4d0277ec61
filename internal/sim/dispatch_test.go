package sim

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/sched"
)

// withWorkers adds VMs of speed 1 to a host, which it makes large enough.
func (s *Scenario) withWorkers(host, count int, cores float64) *Scenario {
	h := &s.Cluster.Hosts[host]
	h.Capacity = cluster.Resources{cluster.CPU: 1e4, cluster.Memory: 1e6}
	for range count {
		s.with(numbered("w", len(s.Cluster.VMs)), h.Name, cores, Life{Speed: 1})
	}
	return s
}

func TestTasksWaitForARareBatch(t *testing.T) {
	s := twoHosts().withWorkers(0, 1, 1)
	s.Tasks, s.Scheduling.Every = []Task{{Name: "t", Length: 10, Arrives: 1}}, 86400
	requireTimes(t, play(t, s), [2]float64{86400, 86410})
}

func TestALargeBatchFillsWideVMs(t *testing.T) {
	s := twoHosts().withWorkers(0, 100, 64).withWorkers(1, 100, 2)
	s.Workload.Tasks = []TaskGroup{{Name: "t", Count: 2 * 6600, Length: Range{100, 100}}}
	s.Scheduling.Name = "fcfs"
	require.LessOrEqual(t, play(t, s).Makespan, 300.0, "two tasks for each core, and one more by rounding")
}

func TestEnergyCountsAmongManyEqualVMs(t *testing.T) {
	s := twoHosts().withWorkers(0, fewWorkers, 1).withWorkers(1, 1, 1)
	s.Cluster.Hosts[1].Power = cluster.PowerTable{100, 110}
	s.Tasks, s.Scheduling.Weights = []Task{{Name: "t", Length: 10}}, sched.Weights{Energy: 1}
	require.Equal(t, numbered("w", fewWorkers), play(t, s).Tasks[0].VM)
}

func TestRoundRobinKeepsItsPlaceWhenAVMLeaves(t *testing.T) {
	s := twoHosts().withWorkers(0, 3, 1)
	s.Lives[0].Leaves, s.Scheduling.Name = 5, sched.RoundRobin
	for i := range 4 {
		s.Tasks = append(s.Tasks, Task{Name: numbered("t", i), Length: 1, Arrives: cluster.Seconds(10 * i)})
	}
	var vms []string
	for _, task := range play(t, s).Tasks {
		vms = append(vms, task.VM)
	}
	require.Equal(t, []string{"w-1", "w-2", "w-3", "w-2"}, vms)
}
