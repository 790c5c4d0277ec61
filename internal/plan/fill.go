package plan

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/snugvm/snug/internal/knapsack"
)

// group sorts VMs into shapes, whose members can stand in for each other, in order of first appearance.
func (p *problem) group(vms []int) (shapes [][]int) {
	index := make(map[string]int, len(vms)/2)
	var key []byte
	for i, vm := range vms {
		key = append(key[:0], p.wishes(vm)...)
		for _, demands := range p.demands {
			key = appendVector(key, demands.row(vm))
		}
		key = appendVector(key, p.variance.optionalRow(vm))
		if p.singular(vm) {
			key = binary.AppendUvarint(key, uint64(vm))
		}
		if shape, known := index[string(key)]; known {
			shapes[shape] = append(shapes[shape], vm)
		} else {
			index[string(key)], shapes = len(shapes), append(shapes, vms[i:i+1:i+1])
		}
	}
	return shapes
}

func appendVector(key []byte, vector []float64) []byte {
	for _, amount := range vector {
		key = binary.LittleEndian.AppendUint64(key, math.Float64bits(amount))
	}
	return key
}

// wishes is equal for VMs that ask the same of a host.
func (p *problem) wishes(vm int) string {
	if !p.choosy[vm] {
		return ""
	}
	guest := &p.vms[vm]
	var hostTypes []string
	if sizedByTypeOnly(guest) {
		hostTypes = slices.Sorted(maps.Keys(guest.DemandOn))
	}
	return fmt.Sprintf("%q%q%q%q", guest.Requires, guest.Needs, guest.Kind, hostTypes)
}

// singular reports whether more than its size and wishes decides where a VM may go.
func (p *problem) singular(vm int) bool {
	return len(p.rulesOf[vm]) > 0 || p.origin[vm] != Nowhere || p.choosy[vm] && len(p.vms[vm].Barred) > 0
}

// fill fills one host after another by Toyoda's heuristic.
func (p *Packing) fill(vms, hosts []int, gain func(demand []float64) float64, tolerance float64) {
	shapes := p.group(vms)
	items := make([]knapsack.Item, len(shapes))
	for i, shape := range shapes {
		demand := p.least.row(shape[0])
		items[i] = knapsack.Item{Demand: demand, Gain: gain(demand), Count: len(shape)}
	}
	pool := knapsack.NewPool(items)
	pool.Tolerance = tolerance
	onlyRoom := p.plain() && !slices.ContainsFunc(vms, func(vm int) bool { return p.singular(vm) || p.choosy[vm] })
	for _, host := range hosts {
		admitted := func(shape int) bool { return p.Admits(shapes[shape][0], host) }
		if onlyRoom {
			admitted = nil
		}
		for {
			shape, found := pool.Best(p.usable.row(host), p.load.row(host), admitted)
			if !found {
				break
			}
			p.Put(shapes[shape][len(shapes[shape])-pool.Left(shape)], host)
			pool.Take(shape)
		}
	}
}

// buildTolerance lets the first packing take a VM that is nearly the best, which is far quicker to find.
const buildTolerance = 0.1

// build places the waiting VMs for the default algorithm: first those that
// were evicted or go in groups, one by one, then the rest host by host.
func (p *Packing) build(prices []float64) {
	var single []int
	var batches [][]int
	index := map[string]int{}
	for _, vm := range p.waiting() {
		if p.origin[vm] != Nowhere || p.hasMates(vm) || p.weights.Balance != 0 {
			single = append(single, vm)
			continue
		}
		wishes := p.wishes(vm)
		if len(p.rulesOf[vm]) > 0 {
			wishes += "apart"
		}
		if _, known := index[wishes]; !known {
			index[wishes], batches = len(batches), append(batches, nil)
		}
		batches[index[wishes]] = append(batches[index[wishes]], vm)
	}
	p.insertAll(p.runningFirst(p.largestFirst(single, p.least)))

	// Those with the fewest hosts to choose from go first.
	hosts, choices := p.cheapestFirst(prices), make([][]int, len(batches))
	for i, batch := range batches {
		choices[i] = slices.DeleteFunc(slices.Clone(hosts), func(host int) bool {
			kind := p.unsuitable(batch[0], host).kind
			return kind != noObstacle && kind != barred && kind != lacksZone
		})
	}
	for _, i := range sortBy(where(len(batches), always), func(i int) float64 {
		return float64(2*len(choices[i]) - min(len(p.rulesOf[batches[i][0]]), 1))
	}) {
		p.fill(batches[i], p.onFirst(choices[i]), p.size, buildTolerance)
	}
}

func always(int) bool { return true }

func (p *problem) runningFirst(vms []int) []int {
	return passingFirst(vms, func(vm int) bool { return p.origin[vm] != Nowhere })
}

func (p *Packing) onFirst(hosts []int) []int { return passingFirst(hosts, p.On) }

func passingFirst(indices []int, test func(int) bool) []int {
	return sortBy(indices, func(i int) float64 {
		if test(i) {
			return 0
		}
		return 1
	})
}
