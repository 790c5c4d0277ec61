package agent

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/calib"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/store/performance"
)

const (
	fleetMonitors    = 20
	workloadsPerHost = 10
	valuesPerSample  = 10
	sampleInterval   = 10 * time.Second
)

// fleet makes the batches of many hosts, one each a round. Every value is noise, which compresses worst.
type fleet struct {
	*rig
	monitors []*bus.Conn
	hosts    int
}

func newFleet(b *testing.B, hosts int) *fleet {
	f := &fleet{rig: newRig(b, b.TempDir()), hosts: hosts}
	for i := range fleetMonitors {
		f.monitors = append(f.monitors, f.connect(fmt.Sprint("monitor-", i)))
	}
	return f
}

func (f *fleet) samplesPerRound() int { return f.hosts * (1 + workloadsPerHost) }

func (f *fleet) publishRound(round int, at time.Time) {
	var publishers errgroup.Group
	for first, conn := range f.monitors {
		publishers.Go(func() error {
			random := rand.New(rand.NewPCG(uint64(round), uint64(first)))
			for host := first; host < f.hosts; host += len(f.monitors) {
				batch := cluster.Batch{Monitor: conn.Name(), Counter: uint64(round*f.hosts + host), Samples: hostSamples(host, at, random)}
				data, err := batch.MarshalBinary()
				if err == nil {
					err = bus.PublishSamples(f.Context(), conn, data)
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(f, publishers.Wait())
}

func hostSamples(host int, at time.Time, random *rand.Rand) []cluster.Sample {
	samples := make([]cluster.Sample, 1+workloadsPerHost)
	for i := range samples {
		samples[i] = cluster.Sample{Host: fmt.Sprint("host-", host), At: at.Add(time.Duration(random.IntN(20)) * time.Millisecond)}
		if i > 0 {
			samples[i].VM = fmt.Sprintf("snug-%012x-1", uint32(host*workloadsPerHost+i)*2654435761)
		}
		for metric := range cluster.Metric(valuesPerSample) {
			samples[i].Set(metric, 1e6*random.Float64())
		}
	}
	return samples
}

func (f *fleet) awaitRounds(rounds int) {
	stored := func() bool { return f.metric("samples_total") >= float64(rounds*f.samplesPerRound()) }
	require.Eventually(f, stored, 10*time.Minute, 20*time.Millisecond)
}

func cpuSeconds(b *testing.B) float64 {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}

// BenchmarkIngest takes ten minutes of 1,000 hosts from JetStream into the store, and compacts
// them. The CPU time includes the NATS server's, but not the publishing.
func BenchmarkIngest(b *testing.B) {
	const rounds = 60
	for b.Loop() {
		f := newFleet(b, 1000)
		f.end()
		// In the future, so that the agent leaves compaction to the benchmark.
		start := time.Now().Truncate(time.Hour).Add(2 * time.Hour)
		for round := range rounds {
			f.publishRound(round, start.Add(time.Duration(round)*sampleInterval))
		}
		before := cpuSeconds(b)
		f.begin()
		f.awaitRounds(rounds)
		ingested := cpuSeconds(b)
		require.NoError(b, f.store.Compact(b.Context(), start.Add(time.Hour), performance.DefaultRetention))

		values := float64(rounds * f.samplesPerRound() * valuesPerSample)
		b.ReportMetric(values/(ingested-before), "values/cpu-s")
		b.ReportMetric(values/(cpuSeconds(b)-before), "compacted-values/cpu-s")
		used, err := f.store.UsedBytes()
		require.NoError(b, err)
		b.ReportMetric(float64(used)/values, "B/value")
	}
}

// BenchmarkExits sends exits 256 at a time, and waits until each is on disk.
func BenchmarkExits(b *testing.B) {
	r := newRig(b, b.TempDir())
	var count atomic.Int64
	b.SetParallelism(128)
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if _, err := bus.AgentExits.Ask(b.Context(), r.visitor, sortExit(int(count.Add(1)))); err != nil {
				b.Error(err)
			}
		}
	})
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "exits/s")
}

// BenchmarkRestart starts an agent on a million runs of 500 images, and waits until it has read them.
func BenchmarkRestart(b *testing.B) {
	dir := b.TempDir()
	filling, err := performance.Open(filepath.Join(dir, performance.FileName))
	require.NoError(b, err)
	runs := make([]cluster.Run, 2000)
	for image := range 500 {
		for i := range runs {
			runs[i] = calib.Fold(sortExit(i))
			runs[i].Image = fmt.Sprint("image-", image)
		}
		_, err := filling.AddRuns(runs)
		require.NoError(b, err)
	}
	require.NoError(b, filling.Close())
	r := newRig(b, dir)
	for b.Loop() {
		b.StopTimer()
		r.end()
		b.StartTimer()
		began, before := time.Now(), cpuSeconds(b)
		r.begin()
		b.ReportMetric(time.Since(began).Seconds(), "s-to-start")
		<-r.recalled
		b.ReportMetric(cpuSeconds(b)-before, "cpu-s")
	}
}
