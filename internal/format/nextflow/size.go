// Package nextflow turns a history of runs into a Nextflow config of resources for each process.
package nextflow

import (
	"context"
	"maps"
	"math"
	"slices"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/predict"
)

// Process is what one Nextflow process is to be given, and what that rests on.
type Process struct {
	Name string `json:"name"`
	// MemoryBytes holds a size for each attempt. It is empty if no run has a known peak.
	MemoryBytes []float64 `json:"memory_bytes"`
	// CPUs is 0 if no run's use of them is known.
	CPUs int `json:"cpus,omitempty"`

	// Runs counts those that succeeded with a known peak, and Killed those that ran out of memory.
	Runs                int     `json:"runs"`
	Killed              int     `json:"killed"`
	LargestPeakBytes    float64 `json:"largest_peak_bytes"`
	LargestRequestBytes float64 `json:"largest_request_bytes,omitempty"`

	mostCores float64
}

// Size predicts the resources of each image of the runs, in the order of their names.
// It calls progress with the number of processes done and of all.
func Size(ctx context.Context, runs []cluster.Run, progress func(done, total int)) ([]Process, error) {
	predictor, byName := predict.New(predict.Options{}), map[string]*Process{}
	for _, run := range runs {
		// A config gives every task of a process the same size, wherever it runs.
		run.Category, run.Params, run.HostType = cluster.Scientific, nil, ""
		predictor.Observe(run)
		if byName[run.Image] == nil {
			byName[run.Image] = &Process{Name: run.Image}
		}
		byName[run.Image].count(&run)
	}
	processes := make([]Process, 0, len(byName))
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if err := byName[name].size(predictor); err != nil {
			return nil, err
		}
		processes = append(processes, *byName[name])
		progress(len(processes), len(byName))
	}
	return processes, nil
}

func (p *Process) count(run *cluster.Run) {
	p.LargestRequestBytes = max(p.LargestRequestBytes, run.RequestedMemoryBytes.Or(0))
	switch peak := run.Used.PeakMemoryBytes.Or(0); {
	case run.Outcome == cluster.OutcomeOutOfMemory:
		p.Killed++
	case run.Outcome == cluster.OutcomeSucceeded && peak > 0:
		p.Runs, p.LargestPeakBytes = p.Runs+1, max(p.LargestPeakBytes, peak)
		if seconds := run.Used.RuntimeSeconds.Or(0); seconds > 0 {
			p.mostCores = max(p.mostCores, run.Used.CPUSeconds.Or(0)/seconds)
		}
	}
}

const (
	// leastMemoryBytes leaves room for a container's runtime and Nextflow's wrapper, which a trace does not count.
	leastMemoryBytes = 128 << 20
	// leastLastBytes costs little, and a failed last attempt ends the pipeline.
	leastLastBytes = 1 << 30
)

func (p *Process) size(predictor *predict.Predictor) error {
	if p.Runs == 0 {
		return nil
	}
	prediction, err := predictor.Predict(cluster.Question{
		Workload: cluster.Workload{Category: cluster.Scientific, Image: p.Name}, Repeatable: true, HostTypes: []cluster.HostType{{}},
	})
	if err != nil {
		return err
	}
	spec := prediction.Specs[""]
	if p.mostCores > 0 {
		// Nextflow refuses more cores than the machine has, so ask for no more than have been seen in use.
		p.CPUs = int(max(math.Round(min(spec.CPU, p.mostCores)), 1))
	}
	spec.MemoryBytes += roundingOf(spec.MemoryBytes)
	// The last attempt gets no less than any task has needed or been given, so a pipeline that ran before still does.
	sizes := slices.Concat([]float64{spec.MemoryBytes}, prediction.RetryMemoryBytes, []float64{max(p.LargestRequestBytes, 2*p.LargestPeakBytes, leastLastBytes)})
	last := 0.0
	for _, size := range sizes {
		if size = math.Ceil(max(size, leastMemoryBytes)/mebibyte) * mebibyte; size > last {
			p.MemoryBytes, last = append(p.MemoryBytes, size), size
		}
	}
	return nil
}

// roundingOf is what the human form of a trace may hide of a size, as it keeps one decimal:
// tasks that all show 1.1 GB look perfectly steady, and may need 1.149.
func roundingOf(bytes float64) float64 {
	return math.Pow(1024, math.Floor(math.Log2(bytes)/10)) / 20
}
