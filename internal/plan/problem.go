package plan

import (
	"fmt"
	"math"
	"slices"

	"github.com/snugvm/snug/internal/cluster"
)

// Nowhere is the host of a VM that has none.
const Nowhere = -1

// problem is a cluster in dense form, shared by every packing of it. Hosts and
// VMs are known by their index in the cluster.
type problem struct {
	hosts  []cluster.Host
	vms    []cluster.VM
	limits cluster.Limits

	dimensions []string // those that some VM asks for
	cpu        int      // its index among them, or -1
	usable     matrix   // by host
	largest    []float64
	none       []float64 // zero in every dimension

	// demands holds the VMs' plain demands, then those on each type of host that some VM names.
	demands   []matrix
	demandsOf []int  // by host
	least     matrix // each VM's smallest demand on any type
	variance  matrix // without cells if all sizes are fixed

	origin []int  // where each VM is now
	fixed  []bool // the VM stays where it is, even if that is nowhere
	choosy []bool // the VM asks more of a host than room
	budget int    // of moves

	rules   []rule
	rulesOf [][]int // by VM
	// groupOf gives each VM that rules hold together with others, directly or through others, all of them.
	groupOf map[int][]int

	goals
}

// matrix holds a vector for each host or VM.
type matrix struct {
	width int
	cells []float64
}

func newMatrix(rows, width int) matrix { return matrix{width, make([]float64, rows*width)} }

func (m matrix) row(i int) []float64 { return m.cells[i*m.width:][:m.width] }

func (m matrix) clone() matrix { return matrix{m.width, slices.Clone(m.cells)} }

// optionalRow is nil in a matrix without cells.
func (m matrix) optionalRow(i int) []float64 {
	if m.cells == nil {
		return nil
	}
	return m.row(i)
}

func newProblem(c *cluster.Cluster) (*problem, error) {
	p := &problem{hosts: c.Hosts, vms: c.VMs, limits: c.Limits, budget: math.MaxInt}
	if c.Limits.Moves != nil {
		p.budget = *c.Limits.Moves
	}
	p.readDimensions()
	p.readCapacities()
	p.readDemands()
	if err := p.readOrigins(); err != nil {
		return nil, err
	}
	if err := p.readRules(c.Rules); err != nil {
		return nil, err
	}
	p.readGoals(c.Objective)
	return p, nil
}

func (p *problem) readDimensions() {
	note := func(demand cluster.Resources) {
		for dimension := range demand {
			if !slices.Contains(p.dimensions, dimension) {
				p.dimensions = append(p.dimensions, dimension)
			}
		}
	}
	for vm := range p.vms {
		note(p.vms[vm].Demand)
		for _, demand := range p.vms[vm].DemandOn {
			note(demand)
		}
	}
	if len(p.dimensions) == 0 {
		p.dimensions = []string{cluster.CPU}
	}
	slices.Sort(p.dimensions)
	p.cpu = slices.Index(p.dimensions, cluster.CPU)
	p.none = make([]float64, len(p.dimensions))
}

func (p *problem) readCapacities() {
	p.usable, p.largest = newMatrix(len(p.hosts), len(p.dimensions)), make([]float64, len(p.dimensions))
	for host := range p.hosts {
		usable := p.usable.row(host)
		for d, dimension := range p.dimensions {
			usable[d] = p.limits.Usable(&p.hosts[host], dimension)
			p.largest[d] = max(p.largest[d], usable[d])
		}
	}
}

func (p *problem) readDemands() {
	plain, named := newMatrix(len(p.vms), len(p.dimensions)), map[string]int{}
	for vm := range p.vms {
		spec := &p.vms[vm]
		p.readVector(plain.row(vm), spec.Demand)
		for hostType := range spec.DemandOn {
			named[hostType] = 0
		}
		if len(spec.Variance) > 0 {
			if p.variance.cells == nil {
				p.variance = newMatrix(len(p.vms), len(p.dimensions))
			}
			p.readVector(p.variance.row(vm), spec.Variance)
		}
	}
	p.demands, p.demandsOf, p.least = []matrix{plain}, make([]int, len(p.hosts)), plain
	for host := range p.hosts {
		hostType := p.hosts[host].Type
		if table, isNamed := named[hostType]; isNamed && table == 0 {
			named[hostType] = len(p.demands)
			p.demands = append(p.demands, p.demandsOn(hostType))
		}
		p.demandsOf[host] = named[hostType]
	}
	if len(p.demands) > 1 {
		p.least = p.demands[p.demandsOf[0]].clone()
		for _, table := range slices.Compact(slices.Sorted(slices.Values(p.demandsOf))) {
			for i, amount := range p.demands[table].cells {
				p.least.cells[i] = min(p.least.cells[i], amount)
			}
		}
	}
}

func (p *problem) demandsOn(hostType string) matrix {
	demands := newMatrix(len(p.vms), len(p.dimensions))
	for vm := range p.vms {
		p.readVector(demands.row(vm), p.vms[vm].DemandFor(hostType))
	}
	return demands
}

func (p *problem) readVector(vector []float64, amounts cluster.Resources) {
	for d, dimension := range p.dimensions {
		vector[d] = amounts[dimension]
	}
}

func (p *problem) readOrigins() error {
	index := make(map[string]int, len(p.hosts))
	for host := range p.hosts {
		index[p.hosts[host].Name] = host
	}
	p.origin, p.fixed, p.choosy = make([]int, len(p.vms)), make([]bool, len(p.vms)), make([]bool, len(p.vms))
	for vm := range p.vms {
		spec := &p.vms[vm]
		p.origin[vm] = Nowhere
		p.choosy[vm] = len(spec.Requires)+len(spec.Needs)+len(spec.Barred) > 0 || spec.Kind != "" || sizedByTypeOnly(spec)
		if spec.Host == "" {
			continue
		}
		host, known := index[spec.Host]
		if !known {
			return fmt.Errorf("VM %s is on the unknown host %s", spec.Name, spec.Host)
		}
		p.origin[vm], p.fixed[vm] = host, spec.Pinned || p.hosts[host].State == cluster.HostLost
	}
	return nil
}

// sizedByTypeOnly reports whether nothing is known of a VM's demand on the types of host that it does not name.
func sizedByTypeOnly(vm *cluster.VM) bool { return vm.Demand == nil && len(vm.DemandOn) > 0 }

func (p *problem) demand(vm, host int) []float64 { return p.demands[p.demandsOf[host]].row(vm) }

// size orders demands and capacities: the sum of their squared shares of the largest host.
func (p *problem) size(amounts []float64) (size float64) {
	for d, amount := range amounts {
		if p.largest[d] > 0 {
			size += amount / p.largest[d] * amount / p.largest[d]
		}
	}
	return size
}

// available reports whether a host takes VMs, if need be after it is woken.
func (p *problem) available(host int) bool {
	state := p.hosts[host].State
	return state == cluster.HostUp || state == cluster.HostOff
}

func (p *problem) alwaysOn(host int) bool {
	return p.hosts[host].AlwaysOn && p.hosts[host].State != cluster.HostOff
}

// isMove reports whether having the VM on the host takes a move.
func (p *problem) isMove(vm, host int) bool {
	return p.origin[vm] != Nowhere && host != Nowhere && host != p.origin[vm]
}

// plain reports whether every VM has one size, whatever its host and its neighbours.
func (p *problem) plain() bool { return len(p.demands) == 1 && p.variance.cells == nil }

// where returns the numbers below n that pass a test.
func where(n int, test func(int) bool) (passed []int) {
	for i := range n {
		if test(i) {
			passed = append(passed, i)
		}
	}
	return passed
}

// sortBy sorts distinct indices by a rising key, which it computes once for each. Equals keep their order.
func sortBy(indices []int, key func(int) float64) []int {
	type keyed struct {
		key         float64
		rank, index int32
	}
	all := make([]keyed, len(indices))
	for rank, index := range indices {
		all[rank] = keyed{key(index), int32(rank), int32(index)}
	}
	slices.SortFunc(all, func(a, b keyed) int {
		switch {
		case a.key < b.key:
			return -1
		case a.key > b.key:
			return 1
		}
		return int(a.rank - b.rank)
	})
	for rank, one := range all {
		indices[rank] = int(one.index)
	}
	return indices
}

func (p *problem) largestFirst(indices []int, amounts matrix) []int {
	return sortBy(indices, func(i int) float64 { return -p.size(amounts.row(i)) })
}
