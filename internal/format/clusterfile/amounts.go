package clusterfile

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format"
)

// mostShared bounds the table of equal amounts, which is no help where all sizes differ.
const mostShared = 1 << 12

// amounts reads the capacities and demands of one cluster. It holds each dimension
// to one kind of unit, and returns the same map for the same amounts.
type amounts struct {
	units      map[string]format.Unit
	dimensions []dimension
	shared     map[string]cluster.Resources
	// offers is how many of the dimensions the hosts have, once they are read.
	offers int

	key     []byte
	indexes []int
	values  []float64
}

type dimension struct {
	name string
	// first is its first amount that is not zero, which sets the unit.
	first format.Value
}

func newAmounts(units map[string]format.Unit) amounts {
	return amounts{units: units, shared: map[string]cluster.Resources{}}
}

func (a *amounts) read(value format.Value) cluster.Resources {
	if !value.IsSet() {
		return nil
	}
	a.key, a.indexes, a.values = a.key[:0], a.indexes[:0], a.values[:0]
	for name, entry := range value.Entries() {
		index := a.indexOf(name, entry)
		if slices.Contains(a.indexes, index) {
			entry.Failf("the dimension comes twice")
		}
		amount := entry.Resource(a.dimensions[index].name)
		if amount.Value != 0 {
			a.checkUnit(&a.dimensions[index], amount.Unit, entry)
		}
		a.indexes, a.values = append(a.indexes, index), append(a.values, amount.Value)
		a.key = binary.LittleEndian.AppendUint64(append(a.key, byte(index)), math.Float64bits(amount.Value))
	}
	resources, ok := a.shared[string(a.key)]
	if !ok {
		resources = make(cluster.Resources, len(a.indexes))
		for i, index := range a.indexes {
			resources[a.dimensions[index].name] = a.values[i]
		}
		if len(a.shared) < mostShared {
			a.shared[string(a.key)] = resources
		}
	}
	return resources
}

func (a *amounts) find(name string) int {
	return slices.IndexFunc(a.dimensions, func(d dimension) bool { return d.name == name })
}

// indexOf adds a dimension that is new. A VM may need what no host has, and then
// goes unplaced with that reason, but a near miss of what they have is a misspelling.
func (a *amounts) indexOf(name string, at format.Value) int {
	if index := a.find(name); index >= 0 {
		return index
	}
	name = format.Dimension(name)
	if index := a.find(name); index >= 0 {
		return index
	}
	if err := cluster.ValidateName(name); err != nil {
		at.Failf("a dimension's name %w", err)
	} else if meant, ok := cluster.NearMiss(name, a.offered()); ok {
		at.Failf("no host has this dimension: did you mean %q?", meant)
	} else if len(a.dimensions) == MaxDimensions {
		at.Failf("a cluster has at most %d dimensions", MaxDimensions)
	}
	a.dimensions = append(a.dimensions, dimension{name: name})
	return len(a.dimensions) - 1
}

func (a *amounts) checkUnit(d *dimension, unit format.Unit, at format.Value) {
	if !d.first.IsSet() {
		d.first = at
		if unit != format.Plain {
			a.units[d.name] = unit
		}
	} else if first := a.units[d.name]; unit != first {
		at.Failf("%s is %v, but %s at %v is %v: give every amount of %s a unit, or none",
			at.Text(), unit, d.first.Text(), d.first.Position(), first, d.name)
	}
}

// offered returns the dimensions that the hosts have.
func (a *amounts) offered() []string {
	names := make([]string, a.offers)
	for i := range names {
		names[i] = a.dimensions[i].name
	}
	return names
}
