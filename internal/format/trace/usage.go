// Package trace reads public workload traces as they are published: the usage of VMs
// (PlanetLab, Bitbrains, Google) and logs of batch jobs (the Standard Workload Format).
package trace

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format"
)

// MaxSamples bounds the samples of all the VMs of one trace.
const MaxSamples = 64 << 20

// interval is the time between samples in all three traces.
const interval cluster.Seconds = 300

var errTooManySamples = fmt.Errorf("a trace holds at most %d samples", MaxSamples)

// VM is the recorded usage of one VM.
type VM struct {
	Name string
	// Start is the time of its first sample, counted from the trace's first.
	Start    cluster.Seconds
	Interval cluster.Seconds
	// Demand is its size in cores and bytes, and Megahertz that of all its cores. Only Bitbrains records them.
	Demand    cluster.Resources
	Megahertz float64
	// Usage holds each dimension's samples, in percent of its size. As published, some pass 100.
	Usage map[string][]float64
}

// usageReaders holds a function for each kind of trace, which reads one VM's file of at most room samples.
var usageReaders = map[string]func(name string, content io.Reader, room int) (VM, error){
	"planetlab": percentages(cluster.CPU),
	"google":    percentages(cluster.CPU, cluster.Memory),
	"bitbrains": readBitbrains,
}

// UsageKinds lists the kinds of trace that [ReadUsage] takes.
func UsageKinds() []string { return slices.Sorted(maps.Keys(usageReaders)) }

// ReadUsage returns the VMs that have samples, in the order of their names. The location is
// a file, a directory, a tar archive, or a path into one, as in planetlab.tar.gz/20110303.
func ReadUsage(kind, location string) ([]VM, error) {
	read, known := usageReaders[kind]
	if !known {
		return nil, format.Unknown("kind of trace", kind, UsageKinds())
	}
	var vms []VM
	room := MaxSamples
	err := eachFile(location, func(name string, content io.Reader) error {
		vm, err := read(name, content, room)
		if samples := len(vm.Usage[cluster.CPU]); samples > 0 {
			vm.Name, vm.Interval = strings.TrimSuffix(strings.TrimSuffix(path.Base(name), ".gz"), ".csv"), interval
			vms, room = append(vms, vm), room-samples
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if len(vms) == 0 {
		return nil, format.Position{File: location}.Errorf("no VM has any samples")
	}
	slices.SortFunc(vms, func(a, b VM) int { return strings.Compare(a.Name, b.Name) })
	first := slices.MinFunc(vms, func(a, b VM) int { return cmp.Compare(a.Start, b.Start) }).Start
	for i := range vms {
		vms[i].Start = interval * cluster.Seconds(intervals(vms[i].Start-first))
	}
	return vms, nil
}

// intervals returns the nearest whole number of intervals.
func intervals(span cluster.Seconds) float64 { return math.Round(float64(span / interval)) }

// percentages reads files with one sample a line, and on it a percentage for each dimension.
func percentages(dimensions ...string) func(string, io.Reader, int) (VM, error) {
	return func(name string, content io.Reader, room int) (VM, error) {
		series := make([][]float64, len(dimensions))
		err := format.EachLine(name, content, func(line string) error {
			fields := strings.Fields(line)
			if len(fields) != len(dimensions) {
				return fmt.Errorf("%.60q is not a percentage of %s", line, strings.Join(dimensions, " and one of "))
			}
			if len(series[0]) == room {
				return errTooManySamples
			}
			for i, field := range fields {
				percent, err := format.ParseIn(format.Plain, field)
				if err != nil {
					return err
				}
				series[i] = append(series[i], percent)
			}
			return nil
		})
		vm := VM{Usage: map[string][]float64{}}
		for i, dimension := range dimensions {
			vm.Usage[dimension] = series[i]
		}
		return vm, err
	}
}
