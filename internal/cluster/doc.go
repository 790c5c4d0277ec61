// Package cluster is snug's vocabulary: resources, hosts, VMs, tasks, runs and
// rules, and the events and orders that pass through the controller.
//
// Its maps and slices are shared freely between values, so replace one rather
// than writing to it.
package cluster
