package monitor

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver/process"
)

func task(name string, command ...string) cluster.Start {
	order := guest(name, "one")
	order.Request.Kind, order.Request.Command = cluster.KindProcess, command
	return order
}

func (r *rig) processMonitor(config Config, noCgroups bool) *Monitor {
	d, err := process.New(process.Config{Dir: config.Dir + "/process", NoCgroups: noCgroups})
	require.NoError(r.t, err)
	return r.monitor("one", config, d)
}

func TestAProcessEndsWhileItsMonitorIsAway(t *testing.T) {
	r := newRig(t)
	config := r.config()
	m := r.processMonitor(config, false)
	brief, long := r.run("one", task("brief", "sh", "-c", "sleep 0.1; echo hello; exit 4")), r.run("one", task("long", "sleep", "600"))
	require.NoError(t, m.Close())

	m = r.processMonitor(config, false)
	exit := r.placerExits.next(t, anything)
	require.Equal(t, 4, exit.Status)
	require.True(t, exit.Used.PeakMemoryBytes.IsKnown())
	require.Equal(t, "llo\n", string(ask(r, bus.Output, "one", bus.OutputRequest{Attempt: brief, Offset: 2})))
	_, err := bus.Console.AskMonitor(t.Context(), r.conn, "one", bus.ConsoleRequest{Attempt: long})
	require.ErrorContains(t, err, "cannot take commands")
	require.Contains(t, r.awaitVMs("one", long.String()).VMUse[0], cluster.Memory)

	m.stopAll()
	r.flush(m)
	require.Equal(t, cluster.OutcomeCancelled, r.placerExits.next(t, func(exit cluster.Exit) bool { return exit.Attempt == long }).Outcome)
}

// BenchmarkRound reports the CPU time of a round that looks at, reports and
// samples 100 running tasks. That includes the NATS server's, in this process.
func BenchmarkRound(b *testing.B) {
	for name, noCgroups := range map[string]bool{"cgroups": false, "proc": true} {
		b.Run(name, func(b *testing.B) {
			r := newRig(b)
			m := r.processMonitor(Config{Dir: b.TempDir(), Log: quiet}, noCgroups)
			for i := range 100 {
				r.run("one", task(fmt.Sprint(i), "sleep", "600"))
			}
			r.stopListening()
			rounds, before := newRounds(m), cpuTime(b)
			rounds.batchCount = 1 << 32
			for b.Loop() {
				rounds.sampledAt = time.Time{}
				rounds.run(b.Context())
			}
			b.ReportMetric(float64((cpuTime(b)-before).Microseconds())/1000/float64(b.N), "cpu-ms/op")
			r.listen()
			m.stopAll()
			r.flush(m)
		})
	}
}

func cpuTime(b *testing.B) time.Duration {
	var used unix.Timespec
	require.NoError(b, unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &used))
	return time.Duration(used.Nano())
}

// BenchmarkStart times a Start order, from sending it to hearing that the process runs.
func BenchmarkStart(b *testing.B) {
	r := newRig(b)
	m := r.processMonitor(Config{Dir: b.TempDir(), Log: quiet}, false)
	started := make(chan bus.Nothing)
	require.NoError(b, bus.Started.Serve(b.Context(), r.conn, func(context.Context, string, cluster.Started) (bus.Nothing, error) {
		started <- bus.Nothing{}
		return bus.Nothing{}, nil
	}))
	for i := 0; b.Loop(); i++ {
		ask(r, bus.Start, "one", task(fmt.Sprint(i), "true"))
		<-started
		b.StopTimer()
		r.placerExits.next(b, anything)
		r.flush(m)
		b.StartTimer()
	}
}
