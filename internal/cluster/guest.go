package cluster

// LeastMemoryBytes is what a guest of the kind is taken to need just to boot. It is 0 for other kinds.
func (k Kind) LeastMemoryBytes() float64 {
	return map[Kind]float64{KindKVM: 512 << 20, KindLXC: 32 << 20}[k]
}

// Image is an entry in a host's catalogue of guests.
type Image struct {
	Kind Kind `json:"kind"`
	// LeastMemoryBytes is what the host gives such a guest, however little is ordered.
	LeastMemoryBytes float64 `json:"least_memory_bytes"`
	// DefaultMemoryBytes is the least for a task that names none, where a guest's need cannot be measured and so learned.
	DefaultMemoryBytes float64 `json:"default_memory_bytes,omitempty"`
}
