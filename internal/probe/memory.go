package probe

import "github.com/snugvm/snug/internal/cluster"

// Memory is what a workload holds, in bytes.
type Memory struct {
	// Need is what cannot be dropped and read again: anonymous and shared memory.
	Need float64
	// Mapped is the page cache that it has mapped, which counts as resident.
	Mapped float64
	// Footprint is everything, with page cache.
	Footprint float64
}

// SetLevels records the memory's metrics.
func (m Memory) SetLevels(levels *cluster.Values) {
	levels.Set(cluster.MetricMemory, m.Need)
	levels.Set(cluster.MetricFootprint, m.Footprint)
}
