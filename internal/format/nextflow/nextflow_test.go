package nextflow_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format/nextflow"
)

const gibibyte = 1 << 30

func TestSizesAreTightAndEndAtTheOldRequest(t *testing.T) {
	runs := []cluster.Run{{Workload: cluster.Workload{Image: "BROKEN"}, Outcome: cluster.OutcomeOutOfMemory}}
	for i := range 30 {
		runs = append(runs, cluster.Run{
			Workload: cluster.Workload{Image: "ALIGN"}, Outcome: cluster.OutcomeSucceeded, RequestedMemoryBytes: cluster.Known(72 * gibibyte),
			Used: cluster.Usage{
				PeakMemoryBytes: cluster.Known(2*gibibyte + float64(i%7)*1e7), RuntimeSeconds: cluster.Known(100), CPUSeconds: cluster.Known(390),
			},
		})
	}
	processes, err := nextflow.Size(t.Context(), runs, func(int, int) {})
	require.NoError(t, err)
	require.Len(t, processes, 2)
	align, broken := processes[0], processes[1]
	require.Equal(t, 4, align.CPUs)
	require.GreaterOrEqual(t, align.MemoryBytes[0], align.LargestPeakBytes)
	require.Less(t, align.MemoryBytes[0], 3.0*gibibyte)
	require.True(t, slices.IsSorted(align.MemoryBytes))
	require.Equal(t, 72.0*gibibyte, slices.Max(align.MemoryBytes))
	require.Equal(t, nextflow.Process{Name: "BROKEN", Killed: 1}, broken)
}

func TestSizesAllowForATracesRounding(t *testing.T) {
	run := cluster.Run{
		Workload: cluster.Workload{Image: "ALIGN"}, Outcome: cluster.OutcomeSucceeded,
		Used: cluster.Usage{PeakMemoryBytes: cluster.Known(1.1 * gibibyte)},
	}
	processes, err := nextflow.Size(t.Context(), slices.Repeat([]cluster.Run{run}, 50), func(int, int) {})
	require.NoError(t, err)
	require.InDelta(t, 1.17*gibibyte, processes[0].MemoryBytes[0], 0.02*gibibyte)
}

func TestConfigKeepsNamesAsText(t *testing.T) {
	var config strings.Builder
	require.NoError(t, nextflow.WriteConfig(&config, []nextflow.Process{
		{Name: "QC:ALIGN", CPUs: 2, MemoryBytes: []float64{gibibyte, 2 * gibibyte}, Runs: 3, Killed: 1, LargestPeakBytes: 900 << 20},
		{Name: "!a.'$\\\né"},
	}))
	_, body, _ := strings.Cut(config.String(), "process {\n")
	require.Equal(t, `    withName: 'QC:ALIGN' {
        // runs: 3, largest peak: 900 MiB, killed for memory: 1
        cpus = 2
        memory = { [1024.MB, 2048.MB][Math.min(task.attempt, 2) - 1] }
        errorStrategy = 'retry'
        maxRetries = 1
    }
    // '\\x{21}a\\x{2e}\\x{27}\\x{24}\\x{5c}\\x{a}\\x{e9}' keeps its settings: no task of it succeeded with a known peak.
}
`, body)
}
