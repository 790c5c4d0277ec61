//go:build !linux

package cgroup

// OwnLimits returns no limits: only Linux has control groups.
func OwnLimits() (memoryBytes, cores float64) { return 0, 0 }
