package control

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/knapsack"
	"github.com/snugvm/snug/internal/plan"
)

// The parameters of Beloglazov and Buyya (2012), as in CloudSim's examples.
const (
	cpuThreshold       = 0.8
	regressionSamples  = 10
	regressionSafety   = 1.2
	regressionFallback = 0.7 // the threshold until there are enough samples
)

// repackAll is TASC and FFD, which pack every VM afresh by its last sample.
func (r *repacker) repackAll(ctx context.Context) {
	for vm := range r.s.VMs {
		if r.Movable(vm) {
			r.Take(vm)
		}
	}
	r.Place(ctx, plan.Algorithm(r.s.Policy))
}

// minimumMigrationTime is THR-MMT and LR-MMT. Hot hosts shed the VMs with the least memory,
// each VM goes where it adds the least power, and then the coolest hosts are emptied.
func (r *repacker) minimumMigrationTime() {
	var evicted []int
	hosts := slices.Sorted(slices.Values(r.HostsOn()))
	for _, host := range hosts {
		draining := r.s.Hosts[host].State == cluster.HostDrain
		for _, vm := range sortedBy(r.movableOn(host), func(vm int) float64 { return r.s.VMs[vm].Demand[cluster.Memory] }) {
			if !draining && !r.hot(host) {
				break
			}
			r.Take(vm)
			evicted, r.gave[host] = append(evicted, vm), true
		}
	}
	for _, vm := range r.busiestFirst(evicted) {
		if host := r.leastPower(vm, r.targets); host != plan.Nowhere {
			r.Put(vm, host)
			r.took[host] = true
		} else {
			r.Put(vm, r.Origin(vm))
		}
	}
	for _, host := range sortedBy(slices.Clone(hosts), func(host int) float64 { return r.cpuShare(host, r.Load(host)) }) {
		vms := r.busiestFirst(r.movableOn(host))
		if r.gave[host] || r.took[host] || len(vms) < len(r.VMsOn(host)) {
			continue
		}
		r.gave[host] = true
		stranded := slices.ContainsFunc(vms, func(vm int) bool {
			r.Take(vm)
			r.Put(vm, r.leastPower(vm, hosts))
			return r.HostOf(vm) == plan.Nowhere
		})
		for _, vm := range vms {
			if stranded {
				r.Put(vm, host)
			} else {
				r.took[r.HostOf(vm)] = true
			}
		}
	}
}

func (r *repacker) busiestFirst(vms []int) []int {
	return sortedBy(vms, func(vm int) float64 { return -r.s.VMs[vm].Demand[cluster.CPU] })
}

func (r *repacker) cpuShare(host int, load knapsack.Load) float64 {
	cpu := slices.Index(r.Dimensions(), cluster.CPU)
	if cpu < 0 || load.Mean[cpu] == 0 {
		return 0
	}
	return load.Mean[cpu] / r.s.Hosts[host].Capacity[cluster.CPU]
}

// leastPower follows CloudSim in leaving out the idle power of a host that would have to be woken.
func (r *repacker) leastPower(vm int, hosts []int) int {
	best, least := plan.Nowhere, math.Inf(1)
	for _, host := range hosts {
		if r.gave[host] || r.s.closed[host] || !r.Admits(vm, host) {
			continue
		}
		table, share := r.s.Hosts[host].Power, r.cpuShare(host, r.Load(host))
		if added := table.Watts(share+r.cpuShare(host, r.Demand(vm, host))) - table.Watts(share); added < least-1e-9 {
			alone := len(r.VMsOn(host)) == 0
			if r.Put(vm, host); alone || !r.hot(host) {
				best, least = host, added
			}
			r.Take(vm)
		}
	}
	return best
}

func (r *repacker) hot(host int) bool {
	share := r.cpuShare(host, r.Load(host))
	if r.Overloaded(host, 0) || r.s.Policy == ThresholdMMT {
		return r.Overloaded(host, 0) || share > cpuThreshold
	}
	var rounds, loads [regressionSamples]float64
	longest := 0
	for _, vm := range r.VMsOn(host) {
		history := r.s.usage[vm][cluster.CPU]
		longest = max(longest, len(history))
		for back := range min(len(history), regressionSamples) {
			rounds[back] = -float64(back)
			loads[back] += history[len(history)-1-back]
		}
	}
	if longest < regressionSamples {
		return share > regressionFallback
	}
	now, slope := stat.LinearRegression(rounds[:], loads[:], nil, false)
	return regressionSafety*(now+slope) >= r.s.Hosts[host].Capacity[cluster.CPU]
}
