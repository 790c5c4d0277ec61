package agent

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/store/performance"
)

// BenchmarkLoad holds 10,000 hosts and 100,000 workloads in real time, with ten exits a second beside them.
// With -benchtime 60x it lasts ten minutes. Its CPU and memory include the NATS server's and the generated monitors'.
func BenchmarkLoad(b *testing.B) {
	f := newFleet(b, 10_000)
	ctx, stopExits := context.WithCancel(b.Context())
	var exits sync.WaitGroup
	var exitTimes []time.Duration
	exits.Go(func() { exitTimes = f.timeExits(ctx) })

	start, before := time.Now(), cpuSeconds(b)
	var late time.Duration
	var backlog float64
	round := 0
	for ; b.Loop(); round++ {
		due := start.Add(time.Duration(round) * sampleInterval)
		late = max(late, time.Since(due))
		time.Sleep(time.Until(due))
		f.publishRound(round, due)
		unstored := float64((round+1)*f.samplesPerRound()) - f.metric("samples_total")
		backlog = max(backlog, unstored/float64(f.samplesPerRound())*sampleInterval.Seconds())
	}
	f.awaitRounds(round)
	stopExits()
	exits.Wait()

	self, err := procfs.Self()
	require.NoError(b, err)
	status, err := self.NewStatus()
	require.NoError(b, err)
	file, err := os.Stat(filepath.Join(f.dir, performance.FileName))
	require.NoError(b, err)
	require.Zero(b, f.metric("failures_total"))
	slices.Sort(exitTimes)
	b.ReportMetric((cpuSeconds(b)-before)/time.Since(start).Seconds(), "cores")
	b.ReportMetric(float64(status.VmHWM>>20), "peak-MiB")
	b.ReportMetric(float64(file.Size()>>20), "file-MiB")
	b.ReportMetric(backlog, "worst-backlog-s")
	b.ReportMetric(late.Seconds(), "worst-late-s")
	b.ReportMetric(exitTimes[len(exitTimes)/2].Seconds()*1e3, "exit-p50-ms")
	b.ReportMetric(exitTimes[len(exitTimes)*99/100].Seconds()*1e3, "exit-p99-ms")
}

func (r *rig) timeExits(ctx context.Context) (times []time.Duration) {
	for ticks := time.Tick(100 * time.Millisecond); ctx.Err() == nil; <-ticks {
		began := time.Now()
		if _, err := bus.AgentExits.Ask(r.Context(), r.visitor, sortExit(len(times))); err != nil {
			r.Error(err)
		}
		times = append(times, time.Since(began))
	}
	return times
}
