package cluster

// LeastMemoryBytes is what a guest of the kind is taken to need just to boot. It is 0 for other kinds.
func (k Kind) LeastMemoryBytes() float64 {
	return map[Kind]float64{KindKVM: 512 << 20, KindLXC: 32 << 20}[k]
}
