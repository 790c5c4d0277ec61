package clusterfile

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"strconv"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format"
)

// Write writes the cluster as JSON, one host, VM or rule a line. Dimensions in Units get their unit.
// Of the scenario it writes only what recorded usage needs: the samples, their interval and the duration.
func Write(w io.Writer, file *File) error {
	type host struct {
		*cluster.Host
		Capacity map[string]any `json:"capacity"`
		Reserve  map[string]any `json:"reserve,omitempty"`
	}
	type vm struct {
		*cluster.VM
		Demand   map[string]any            `json:"demand"`
		DemandOn map[string]map[string]any `json:"demand_on,omitempty"`
		Usage    map[string][]float64      `json:"usage,omitempty"`
	}
	c, out := &file.Cluster, writer{Writer: bufio.NewWriter(w)}
	out.list(`{"hosts": [`, len(c.Hosts), func(i int) any {
		return host{&c.Hosts[i], file.withUnits(c.Hosts[i].Capacity), file.withUnits(c.Hosts[i].Reserve)}
	})
	out.list(`, "vms": [`, len(c.VMs), func(i int) any {
		demandOn := map[string]map[string]any{}
		for hostType, demand := range c.VMs[i].DemandOn {
			demandOn[hostType] = file.withUnits(demand)
		}
		entry := vm{VM: &c.VMs[i], Demand: file.withUnits(c.VMs[i].Demand), DemandOn: demandOn}
		if i < len(file.Scenario.Lives) {
			entry.Usage = file.Scenario.Lives[i].Usage
		}
		return entry
	})
	out.list(`, "rules": [`, len(c.Rules), func(i int) any { return c.Rules[i] })
	out.value(`, "limits": `, c.Limits)
	if c.Objective != nil {
		out.value(`, "objective": `, c.Objective)
	}
	type timing struct {
		Duration      cluster.Seconds `json:"duration,omitempty"`
		Interval      cluster.Seconds `json:"interval,omitempty"`
		UsageInterval cluster.Seconds `json:"usage_interval,omitempty"`
	}
	if t := (timing{file.Scenario.Duration, file.Scenario.Interval, file.Scenario.UsageInterval}); t != (timing{}) {
		out.value(`, "simulation": `, t)
	}
	fmt.Fprintln(out, "}")
	if out.err != nil {
		return out.err
	}
	return out.Flush()
}

func (f *File) withUnits(resources cluster.Resources) map[string]any {
	written := make(map[string]any, len(resources))
	for dimension, amount := range resources {
		switch f.Units[dimension] {
		case format.Bytes:
			written[dimension] = exactSize(amount)
		case format.BytesPerSecond:
			written[dimension] = exactSize(amount) + "/s"
		default:
			written[dimension] = amount
		}
	}
	return written
}

// exactSize uses the largest binary unit that loses nothing.
func exactSize(bytes float64) string {
	units := []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for len(units) > 1 && bytes > 0 && math.Mod(bytes, 1024) == 0 {
		bytes, units = bytes/1024, units[1:]
	}
	return strconv.FormatFloat(bytes, 'f', -1, 64) + units[0]
}

// writer keeps its first error, as its buffer does.
type writer struct {
	*bufio.Writer
	err error
}

func (w *writer) value(before string, value any) {
	encoded, err := json.Marshal(value)
	w.err = cmp.Or(w.err, err)
	fmt.Fprintf(w, "%s%s", before, encoded)
}

func (w *writer) list(opening string, length int, item func(int) any) {
	fmt.Fprint(w, opening)
	before := "\n  "
	for i := range length {
		w.value(before, item(i))
		before = ",\n  "
	}
	fmt.Fprint(w, "\n]")
}
