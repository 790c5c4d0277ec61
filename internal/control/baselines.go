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

// mmt is THR-MMT and LR-MMT.
type mmt struct {
	*repacker
	cpu             int       // its index among the dimensions, or -1
	cores, measured []float64 // each host's CPU, and the share of it in use as the round began
}

func newMMT(packer *repacker) *mmt {
	r := &mmt{repacker: packer, cpu: slices.Index(packer.Dimensions(), cluster.CPU)}
	for host := range r.s.Hosts {
		r.cores = append(r.cores, r.s.Hosts[host].Capacity[cluster.CPU])
		r.measured = append(r.measured, r.cpuShare(host, r.Load(host)))
	}
	return r
}

// consolidate has hot hosts shed the VMs with the least memory, puts each
// where it adds the least power, and then empties the coolest hosts.
func (r *mmt) consolidate() {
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

func (r *mmt) busiestFirst(vms []int) []int {
	return sortedBy(vms, func(vm int) float64 { return -r.s.VMs[vm].Demand[cluster.CPU] })
}

func (r *mmt) cpuShare(host int, load knapsack.Load) float64 {
	if r.cpu < 0 || load.Mean[r.cpu] == 0 {
		return 0
	}
	return load.Mean[r.cpu] / r.cores[host]
}

// leastPower follows CloudSim: it compares with what a host drew as the round began, and one that is off counts as idle.
func (r *mmt) leastPower(vm int, hosts []int) int {
	best, least := plan.Nowhere, math.Inf(1)
	for _, host := range hosts {
		if r.gave[host] || r.s.closed[host] || !r.Admits(vm, host) {
			continue
		}
		table, share := r.s.Hosts[host].Power, r.cpuShare(host, r.Load(host))+r.cpuShare(host, r.Demand(vm, host))
		if added := table.Watts(share) - table.Watts(r.measured[host]); added < least-1e-9 {
			alone := len(r.VMsOn(host)) == 0
			if r.Packing.Put(vm, host); alone || !r.hot(host) {
				best, least = host, added
			}
			r.Packing.Take(vm)
		}
	}
	return best
}

func (r *mmt) hot(host int) bool {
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
	return regressionSafety*(now+slope) >= r.cores[host]
}
