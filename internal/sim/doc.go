// Package sim is the discrete-event simulator. [Run] plays a scenario against a
// controller, and [Try] plays one plan against recent usage before it is acted on.
//
// It does no I/O, reads no clock and takes a seed, so a simulation repeats exactly.
package sim
