package monitor

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
)

func (h *hypervisor) KeepPast(_ context.Context, attempt cluster.Attempt, past driver.Past) error {
	return h.change(attempt, func(s *driver.Sighting) { s.Past = past })
}

func TestAGuestsRunOutlivesARestartAndAMove(t *testing.T) {
	r, here, there := newRig(t), newHypervisor(), newHypervisor()
	here.target = there
	config := r.config()
	one := r.monitor("one", config, here)
	r.monitor("two", r.config(), there)
	attempt := r.run("one", guest("a", "one"))
	use := func(h *hypervisor, host string, memory float64) {
		require.NoError(t, h.change(attempt, func(s *driver.Sighting) {
			s.Reading.Levels.Set(cluster.MetricCPU, 0.5)
			s.Reading.Levels.Set(cluster.MetricDiskWrite, 1000)
			s.Reading.Levels.Set(cluster.MetricMemory, memory)
		}))
		for range 3 {
			r.reports.next(t, func(report cluster.Report) bool {
				return report.Host.Name == host && len(report.VMUse) == 1 && report.VMUse[0][cluster.Memory] == memory
			})
		}
	}
	use(here, "one", 900<<20)
	use(here, "one", 100<<20)
	require.NoError(t, one.Close())
	r.monitor("one", config, here)
	use(here, "one", 200<<20)
	require.Equal(t, cluster.ResultDone, r.move("one", attempt, "u", "one", "two").Result)
	use(there, "two", 300<<20)
	require.NoError(t, there.change(attempt, func(s *driver.Sighting) { s.End = &driver.End{Outcome: cluster.OutcomeSucceeded} }))

	exit := r.agentExits.next(t, anything)
	seconds := exit.FinishedAt.Sub(exit.StartedAt).Seconds()
	require.Equal(t, cluster.Known(900<<20), exit.Used.PeakMemoryBytes)
	require.InEpsilon(t, 0.5*seconds, exit.Used.CPUSeconds.Or(0), 0.01)
	require.InEpsilon(t, 1000*seconds, exit.Used.DiskWriteBytes.Or(0), 0.01)
	require.False(t, exit.Used.NetworkBytes.IsKnown())
}

func TestAGuestTakesTheMemoryThatItsImageNeeds(t *testing.T) {
	r, h := newRig(t), newHypervisor()
	r.monitor("one", r.config(), h)
	order := guest("a", "one")
	attempt := r.run("one", order)
	order.Spec.MemoryBytes = 4 << 30
	require.NoError(t, h.change(attempt, func(s *driver.Sighting) { s.Start = &order }))
	r.reports.next(t, func(report cluster.Report) bool {
		return len(report.VMs) == 1 && report.VMs[0].Demand[cluster.Memory] == 4<<30
	})
	h.succeed(attempt)
	require.Equal(t, order.Spec, r.placerExits.next(t, anything).Spec)
}
