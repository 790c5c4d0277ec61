package predict

import (
	"cmp"
	"slices"
)

// Flavour is a size of VM that the operator offers.
type Flavour struct {
	Name        string  `json:"name"`
	CPU         float64 `json:"cpu"`
	MemoryBytes float64 `json:"memory_bytes"`
}

func sortFlavours(flavours []Flavour) []Flavour {
	return slices.SortedStableFunc(slices.Values(flavours), func(a, b Flavour) int {
		return cmp.Or(cmp.Compare(a.MemoryBytes, b.MemoryBytes), cmp.Compare(a.CPU, b.CPU))
	})
}

// roundUp returns the smallest of the sorted flavours that holds a size. If none has
// the cores, memory decides, as it cannot be done without. If none has the memory, the size stays.
func roundUp(flavours []Flavour, cores, bytes float64) (float64, float64) {
	var best *Flavour
	for i := range flavours {
		if f := &flavours[i]; f.MemoryBytes >= bytes && (best == nil || best.CPU < cores && f.CPU > best.CPU) {
			best = f
		}
	}
	if best == nil {
		return cores, bytes
	}
	return best.CPU, best.MemoryBytes
}
