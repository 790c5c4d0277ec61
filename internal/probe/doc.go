// Package probe reads the counters of the operating system and the hardware:
// those of the host as a whole, and those of a tree of processes.
//
// A counter that cannot be read is left unknown, never zero. A probe returns
// totals, which only grow until they reset, and levels; a [Meter] makes rates.
package probe
