package probe

import (
	"errors"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// ChildCacheReferences counts the CPU cache references of the programs that the
// calling thread starts from now on, and of all their descendants.
func ChildCacheReferences() *Events {
	return childEvents(unix.PERF_TYPE_HARDWARE, unix.PERF_COUNT_HW_CACHE_REFERENCES)
}

func childEvents(kind uint32, event uint64) *Events {
	// Leaving out the kernel's share lets an ordinary user count too.
	const bits = unix.PerfBitDisabled | unix.PerfBitEnableOnExec | unix.PerfBitInherit | unix.PerfBitExcludeKernel | unix.PerfBitExcludeHv
	descriptor, err := openEvent(kind, event, bits, 0, -1)
	if err != nil {
		return nil
	}
	return &Events{[]int{descriptor}}
}

func hostCacheReferences() *Events {
	var events Events
	for processor := range runtime.NumCPU() {
		descriptor, err := openEvent(unix.PERF_TYPE_HARDWARE, unix.PERF_COUNT_HW_CACHE_REFERENCES, 0, -1, processor)
		if errors.Is(err, unix.ENODEV) && processor > 0 {
			continue // it is offline
		}
		if err != nil {
			events.Close()
			return nil
		}
		events.descriptors = append(events.descriptors, descriptor)
	}
	return &events
}

func openEvent(kind uint32, event, bits uint64, pid, processor int) (int, error) {
	attributes := unix.PerfEventAttr{
		Type: kind, Config: event, Bits: bits,
		Read_format: unix.PERF_FORMAT_TOTAL_TIME_ENABLED | unix.PERF_FORMAT_TOTAL_TIME_RUNNING,
	}
	attributes.Size = uint32(unsafe.Sizeof(attributes))
	return unix.PerfEventOpen(&attributes, pid, processor, -1, unix.PERF_FLAG_FD_CLOEXEC)
}
