package probe

import (
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/snugvm/snug/internal/cluster"
)

// Events counts one kind of perf event. It is nil where the kernel or the hardware does not.
type Events struct{ descriptors []int }

// Count returns how many events there have been.
func (e *Events) Count() cluster.Maybe {
	if e == nil {
		return cluster.Maybe{}
	}
	var total float64
	for _, descriptor := range e.descriptors {
		var fields [24]byte
		if size, err := unix.Read(descriptor, fields[:]); err != nil || size < len(fields) {
			return cluster.Maybe{}
		}
		field := func(i int) float64 { return float64(binary.NativeEndian.Uint64(fields[8*i:])) }
		// Events take turns on the hardware's few counters, so scale by the share of time counted.
		count, enabled, running := field(0), field(1), field(2)
		if running == 0 {
			return cluster.Maybe{}
		}
		total += count * enabled / running
	}
	return cluster.Known(total)
}

// Close stops counting.
func (e *Events) Close() {
	if e == nil {
		return
	}
	for _, descriptor := range e.descriptors {
		_ = unix.Close(descriptor)
	}
	e.descriptors = nil
}
