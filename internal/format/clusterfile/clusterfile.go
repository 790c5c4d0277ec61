// Package clusterfile reads and writes the cluster file, which states a placement
// problem or, with time added, a scenario for the simulator.
package clusterfile

import (
	"io"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format"
)

// Limits on a cluster, once counts are written out.
const (
	MaxHosts      = 1_000_000
	MaxVMs        = 5_000_000
	MaxDimensions = 64
)

// File is the content of a cluster file.
type File struct {
	// Cluster has each count written out. Hosts and VMs that are alike share
	// their maps and slices, so replace one instead of changing it.
	Cluster cluster.Cluster
	// Units holds the dimensions whose amounts were written with a unit.
	Units map[string]format.Unit
	// Scenario is what only the simulator reads.
	Scenario Scenario
}

// FormatAmount writes an amount of a dimension for people, in the kind of unit that the file used.
func (f *File) FormatAmount(dimension string, amount float64) string {
	switch f.Units[dimension] {
	case format.Bytes:
		return cluster.FormatAmount(cluster.Memory, amount)
	case format.BytesPerSecond:
		return cluster.FormatAmount(cluster.Network, amount)
	default:
		return humanize.FtoaWithDigits(amount, 2)
	}
}

// Read reads a cluster file in YAML or JSON.
func Read(path string) (*File, error) { return format.ReadFile(path, Parse) }

// Parse is [Read] for an open file.
func Parse(name string, content io.Reader) (*File, error) {
	root, err := format.ParseDocument(name, content)
	if err != nil {
		return nil, err
	}
	var top struct {
		Hosts     format.Value       `json:"hosts"`
		VMs       format.Value       `json:"vms"`
		Rules     format.Value       `json:"rules"`
		Limits    format.Value       `json:"limits"`
		Objective *cluster.Objective `json:"objective"`
		scenarioKeys
	}
	root.Decode(&top)
	if top.Hosts.Len() == 0 {
		root.At("hosts").Failf("a cluster needs a list of hosts")
	}
	r := newReader()
	r.Cluster.Objective = top.Objective
	hosts, vms := total(top.Hosts, MaxHosts), total(top.VMs, MaxVMs)
	r.readHosts(top.Hosts, hosts)
	r.readVMs(top.VMs, vms)
	r.readRules(top.Rules)
	r.readLimits(top.Limits)
	if root.Err() == nil {
		r.readScenario(&top.scenarioKeys)
	}
	if err := root.Err(); err != nil {
		return nil, err
	}
	return r.File, nil
}

// reader builds a File. It reports errors through the values that it reads.
type reader struct {
	*File
	// hosts and vms give each name's index in the cluster.
	hosts, vms map[string]int
	amounts    amounts
}

func newReader() *reader {
	file := &File{Units: map[string]format.Unit{}}
	return &reader{File: file, amounts: newAmounts(file.Units)}
}

func (r *reader) readLimits(value format.Value) {
	var entry struct {
		cluster.Limits
		Utilisation format.Value `json:"utilisation"`
		Overcommit  format.Value `json:"overcommit"`
	}
	value.Decode(&entry)
	limits := entry.Limits
	limits.Utilisation = r.readFactors(entry.Utilisation, 1)
	limits.Overcommit = r.readFactors(entry.Overcommit, maxOvercommit)
	if limits.Moves != nil && *limits.Moves < 0 || limits.MovesPerHost < 0 || limits.SpareHosts < 0 {
		value.Failf("moves, moves_per_host and spare_hosts cannot be negative")
	}
	r.Cluster.Limits = limits
}

const maxOvercommit = 100

// readFactors reads a factor on the capacity of each of some dimensions.
func (r *reader) readFactors(value format.Value, most format.Share) cluster.Resources {
	if value.Len() == 0 {
		value.Resources() // refuses a single number
		return nil
	}
	factors := cluster.Resources{}
	for name, entry := range value.Entries() {
		var factor format.Share
		entry.Decode(&factor)
		if factor == 0 || factor > most {
			entry.Failf("must be above 0 and at most %v; a percentage needs its %% sign", most)
		}
		dimension := format.Dimension(name)
		if offered := r.amounts.offered(); !slices.Contains(offered, dimension) {
			entry.Fail(format.Unknown("dimension", name, offered))
		}
		factors[dimension] = float64(factor)
	}
	return factors
}
