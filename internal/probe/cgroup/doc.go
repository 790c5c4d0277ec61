// Package cgroup makes, limits and measures Linux control groups, of version 1,
// version 2 or the hybrid of the two.
package cgroup
