package cli

import (
	"slices"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format/clusterfile"
	"github.com/snugvm/snug/internal/format/trace"
	"github.com/snugvm/snug/internal/sim"
)

func readTrace(kind, path string) (read clusterfile.Trace, err error) {
	if slices.Contains(trace.UsageKinds(), kind) {
		vms, err := trace.ReadUsage(kind, path)
		for _, vm := range vms {
			read.VMs = append(read.VMs, cluster.VM{Name: vm.Name, Demand: vm.Demand})
			read.Lives, read.Interval = append(read.Lives, sim.Life{Usage: vm.Usage, Arrives: vm.Start}), vm.Interval
		}
		return read, err
	}
	log, err := trace.ReadSWF(path)
	if err != nil {
		return read, err
	}
	read.Tasks, read.Skipped = make([]sim.Task, len(log.Jobs)), log.Skipped
	for i, job := range log.Jobs {
		read.Tasks[i] = sim.Task{Name: job.Name, Arrives: job.Arrives, Cores: float64(job.Cores), Runtime: job.Runtime}
	}
	return read, nil
}
