package plan

import (
	"iter"
	"slices"

	"gonum.org/v1/gonum/stat/combin"
)

// mostLosses is how many sets of lost hosts are tried one by one.
const mostLosses = 500

// Standby returns the empty hosts that must stay on so that the cluster's
// number of spare hosts may be lost with room left for their VMs. If even all
// hosts are too few, fatal is a set of hosts whose loss would be too much.
// Pinned VMs go down with their host, and VMs need not stay apart or together.
func (p *Packing) Standby() (standby, fatal []int) {
	if p.limits.SpareHosts <= 0 {
		return nil, nil
	}
	available := func(on bool) []int {
		return p.largestFirst(where(len(p.hosts), func(host int) bool { return p.available(host) && p.awake(host) == on }), p.usable)
	}
	on, off := available(true), available(false)
	// Each host that joins may itself be lost, so the trials start again.
	for {
		up := slices.Concat(standby, on)
		stranded := Nowhere
		for lost := range p.losses(up) {
			if stranded = p.strandedBy(lost, up); stranded != Nowhere {
				fatal = lost
				break
			}
		}
		if stranded == Nowhere {
			return standby, nil
		}
		i := slices.IndexFunc(off, func(host int) bool { return p.fits(stranded, host) && p.suits(stranded, host) })
		if i < 0 {
			return standby, fatal
		}
		standby, off = append(standby, off[i]), slices.Delete(off, i, i+1)
	}
}

// losses yields every set of hosts that may be lost. Where those are too many,
// it yields each host together with the first, which are the largest or emptiest.
func (p *Packing) losses(up []int) iter.Seq[[]int] {
	count := min(p.limits.SpareHosts, len(up))
	return func(yield func([]int) bool) {
		if count == 0 {
			return
		}
		if combin.GeneralizedBinomial(float64(len(up)), float64(count)) > mostLosses {
			for _, host := range up[count-1:] {
				if !yield(append(slices.Clone(up[:count-1]), host)) {
					return
				}
			}
			return
		}
		for _, lost := range combin.Combinations(len(up), count) {
			for i, position := range lost {
				lost[i] = up[position]
			}
			if !yield(lost) {
				return
			}
		}
	}
}

// strandedBy returns a VM of the lost hosts for which first-fit decreasing finds no room on the others, or Nowhere.
func (p *Packing) strandedBy(lost, up []int) int {
	var vms []int
	for _, host := range lost {
		vms = append(vms, p.vmsOn[host]...)
	}
	for _, vm := range p.largestFirst(vms, p.least) {
		if p.vms[vm].Pinned {
			continue
		}
		i := slices.IndexFunc(up, func(host int) bool { return p.fits(vm, host) && !slices.Contains(lost, host) && p.suits(vm, host) })
		if i < 0 {
			return vm
		}
		p.count(vm, up[i], 1)
		defer p.count(vm, up[i], -1)
	}
	return Nowhere
}
