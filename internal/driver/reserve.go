package driver

import "github.com/snugvm/snug/internal/cluster"

// DefaultReserve returns what a hypervisor of that capacity keeps back for itself.
func DefaultReserve(capacity cluster.Resources) cluster.Resources {
	return cluster.Resources{cluster.Memory: min(capacity[cluster.Memory]/16, 4<<30)}
}
