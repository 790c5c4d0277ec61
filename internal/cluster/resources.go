package cluster

import (
	"maps"
	"slices"
)

// The dimensions that snug measures itself. A file may name any others.
const (
	CPU     = "cpu"     // cores
	Memory  = "memory"  // bytes
	Disk    = "disk"    // bytes
	Network = "network" // bytes a second
	GPU     = "gpu"     // devices
)

// Resources is an amount for each named dimension. One left out is zero.
type Resources map[string]float64

// Dimensions returns the names in r, sorted.
func (r Resources) Dimensions() []string {
	return slices.Sorted(maps.Keys(r))
}

// With returns a copy of r in which the amounts of other replace its own.
func (r Resources) With(other Resources) Resources {
	merged := make(Resources, len(r)+len(other))
	maps.Copy(merged, r)
	maps.Copy(merged, other)
	return merged
}

// Vector returns the amounts in the order of dimensions.
func (r Resources) Vector(dimensions []string) []float64 {
	vector := make([]float64, len(dimensions))
	for i, dimension := range dimensions {
		vector[i] = r[dimension]
	}
	return vector
}
