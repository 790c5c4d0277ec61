package plan

import (
	"context"
	"errors"
	"slices"

	"github.com/snugvm/snug/internal/knapsack"
)

// Place gives the VMs that have no host one by a constructive algorithm: [TASC],
// [FFD], [FirstFit], [WeakestFit] or [CheapestInsertion]. It leaves out those
// that no host admits. VMs that must stay together go first, by cheapest insertion.
// It outlasts a deadline, but first fit stops when ctx is cancelled.
func (p *Packing) Place(ctx context.Context, algorithm Algorithm) {
	p.insertAll(p.largestFirst(slices.DeleteFunc(p.waiting(), func(vm int) bool { return !p.hasMates(vm) }), p.least))
	vms, hosts := slices.DeleteFunc(p.waiting(), p.hasMates), where(len(p.hosts), p.available)
	switch algorithm {
	case TASC:
		p.fill(p.largestFirst(vms, p.least), p.largestFirst(hosts, p.usable), func(demand []float64) float64 {
			return knapsack.LargestShare(demand, p.largest)
		}, 0)
	case FFD:
		p.firstFit(ctx, p.largestFirst(vms, p.least), p.largestFirst(hosts, p.usable))
	case FirstFit:
		p.firstFit(ctx, vms, hosts)
	case WeakestFit:
		p.firstFit(ctx, vms, sortBy(hosts, func(host int) float64 { return p.size(p.usable.row(host)) }))
	case CheapestInsertion:
		p.insertAll(p.largestFirst(vms, p.least))
	default:
		panic("not a constructive algorithm: " + algorithm)
	}
}

func (p *Packing) firstFit(ctx context.Context, vms, hosts []int) {
	// Hosts only fill up, so a VM need not try those that refused another of its shape.
	shapeOf := make([]int, len(p.vms))
	shapes := p.group(vms)
	for shape, members := range shapes {
		for _, vm := range members {
			shapeOf[vm] = shape
		}
	}
	refusals := make([]int, len(shapes))
	for _, vm := range vms {
		if errors.Is(ctx.Err(), context.Canceled) {
			return
		}
		untried := hosts[refusals[shapeOf[vm]]:]
		first := slices.IndexFunc(untried, func(host int) bool { return p.Admits(vm, host) })
		if first < 0 {
			refusals[shapeOf[vm]] = len(hosts)
			continue
		}
		refusals[shapeOf[vm]] += first
		p.Put(vm, untried[first])
	}
}
