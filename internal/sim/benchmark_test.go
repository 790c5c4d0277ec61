package sim

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
)

// absent is a controller that does nothing, so that the engine is timed alone.
type absent struct{}

func (absent) Step(time.Time, ...cluster.Event) []cluster.Order { return nil }

// benchmark spreads the scenario's VMs over so many hosts, and runs it.
func benchmark(b *testing.B, s *Scenario, hosts int, cores float64) {
	s = s.withWorkload()
	s.Workload = Workload{}
	for i := range hosts {
		s.Cluster.Hosts = append(s.Cluster.Hosts, cluster.Host{Name: numbered("h", i), Power: cluster.PowerTable{90, 100, 115, 135},
			Capacity: cluster.Resources{cluster.CPU: cores, cluster.Memory: 1000}})
	}
	for i := range s.Cluster.VMs {
		s.Cluster.VMs[i].Host = numbered("h", i%hosts)
	}
	for b.Loop() {
		_, err := Run(b.Context(), s, absent{}, Options{})
		require.NoError(b, err)
	}
}

func BenchmarkDayOf1000VMs(b *testing.B) {
	s := &Scenario{Settings: Settings{Duration: 24 * secondsPerHour}}
	s.Workload.VMs = []VMGroup{{Name: "v", Count: 1000, Sizes: []cluster.Resources{{cluster.CPU: 2, cluster.Memory: 4}},
		Usage: map[string]Pattern{cluster.CPU: {Range{5, 40}, 0.3, 0.5}}}}
	benchmark(b, s, 100, 4)
}

func Benchmark200000Tasks(b *testing.B) {
	s := &Scenario{}
	for i := range 200 {
		s.with(numbered("v", i), "", 16, Life{Sharing: SpaceShared})
	}
	s.Workload.Tasks = []TaskGroup{{Name: "t", Count: 200_000, Runtime: Range{10, 20_000}, Gap: 4}}
	benchmark(b, s, 200, 16)
}

func BenchmarkTry(b *testing.B) {
	trial := twoHostTrial()
	for b.Loop() {
		Try(trial)
	}
}
