package router_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
)

// BenchmarkLab times a ring of routers from its order until the far side answers three pings.
func BenchmarkLab(b *testing.B) {
	for _, size := range []int{3, cluster.MaxRouters} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			var lab cluster.Lab
			for i := range size {
				lab.Routers = append(lab.Routers, cluster.Router{Name: fmt.Sprint("r", i)})
				lab.Links = append(lab.Links, cluster.Link{From: fmt.Sprint("r", i), To: fmt.Sprint("r", (i+1)%size)})
			}
			labs := newDriver(b, b.TempDir())
			for b.Loop() {
				require.NoError(b, start(b, labs, lab))
				awaitPing(b, labs, "r0", fmt.Sprint("10.255.0.", size/2+1))
				b.StopTimer()
				need, _ := sightings(b, labs)[0].Reading.Levels.Get(cluster.MetricMemory)
				b.ReportMetric(need/float64(size<<20), "MiB/router")
				require.NoError(b, labs.Stop(b.Context(), cluster.Stop{Attempt: attempt}))
				require.NoError(b, labs.Remove(b.Context(), attempt))
				b.StartTimer()
			}
		})
	}
}
