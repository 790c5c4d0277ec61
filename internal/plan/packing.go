package plan

import (
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/knapsack"
)

// Packing says which host each VM is on, and keeps the loads that follow. It
// knows hosts and VMs by their index in the cluster. It may hold any placement,
// also one that overloads a host or breaks a rule. The slices that it returns
// are its own, and hold until it changes.
type Packing struct {
	*problem
	// Z is how many deviations of its load a host must have room for when it takes a VM.
	Z float64

	hostOf []int
	vmsOn  [][]int
	slot   []int // of each VM in vmsOn
	moves  int

	load, loadVariance matrix

	// byUse lists the hosts, first the hostsOn that are on, and rank is its inverse.
	byUse, rank []int
	hostsOn     int

	membersIn     map[ruleZone]int
	membersPlaced []int // by rule
}

// NewPacking returns the cluster as it stands. The cluster must not change while the packing is in use.
func NewPacking(c *cluster.Cluster, z float64) (*Packing, error) {
	p, err := newProblem(c)
	if err != nil {
		return nil, err
	}
	return p.packing(p.origin, z), nil
}

func (p *problem) packing(hostOf []int, z float64) *Packing {
	hosts := len(p.hosts)
	packing := &Packing{
		problem: p, Z: z,
		hostOf: make([]int, len(hostOf)), slot: make([]int, len(hostOf)), vmsOn: make([][]int, hosts),
		load: newMatrix(hosts, len(p.dimensions)), byUse: make([]int, hosts), rank: make([]int, hosts),
		membersIn: map[ruleZone]int{}, membersPlaced: make([]int, len(p.rules)),
	}
	if p.variance.cells != nil {
		packing.loadVariance = packing.load.clone()
	}
	counts, shared := make([]int, hosts), make([]int, len(hostOf))
	for _, host := range hostOf {
		if host != Nowhere {
			counts[host]++
		}
	}
	for host, count := range counts {
		packing.vmsOn[host], shared = shared[:0:count], shared[count:]
		packing.byUse[host], packing.rank[host] = host, host
		packing.setOn(host, p.paidFor(host))
	}
	for vm, host := range hostOf {
		packing.hostOf[vm] = Nowhere
		packing.Put(vm, host)
	}
	return packing
}

// Clone returns a packing that changes apart from p.
func (p *Packing) Clone() *Packing { return p.packing(p.hostOf, p.Z) }

// Dimensions names the entries of every vector: all that some VM asks for, sorted.
func (p *Packing) Dimensions() []string { return p.dimensions }

// HostOf returns a VM's host, or [Nowhere].
func (p *Packing) HostOf(vm int) int { return p.hostOf[vm] }

// Origin returns the host that the cluster has the VM on, or [Nowhere].
func (p *Packing) Origin(vm int) int { return p.origin[vm] }

// Movable reports whether a VM is neither pinned nor on a lost host.
func (p *Packing) Movable(vm int) bool { return !p.fixed[vm] }

// VMsOn returns a host's VMs, in no order.
func (p *Packing) VMsOn(host int) []int { return p.vmsOn[host] }

// On reports whether a host holds a VM, or is always on and has no cost that a first VM would add.
func (p *Packing) On(host int) bool { return p.rank[host] < p.hostsOn }

func (p *Packing) awake(host int) bool { return p.On(host) || p.alwaysOn(host) }

// HostsOn returns the hosts that are [Packing.On], in no order.
func (p *Packing) HostsOn() []int { return p.byUse[:p.hostsOn] }

func (p *Packing) hostsOff() []int { return p.byUse[p.hostsOn:] }

// Usable returns what VMs may take of a host, after its reserve and the cluster's limits.
func (p *Packing) Usable(host int) []float64 { return p.usable.row(host) }

// Load returns the sum of the demands on a host.
func (p *Packing) Load(host int) knapsack.Load {
	return knapsack.Load{Mean: p.load.row(host), Variance: p.loadVariance.optionalRow(host)}
}

// Demand returns what a VM takes on a host.
func (p *Packing) Demand(vm, host int) knapsack.Load {
	return knapsack.Load{Mean: p.demand(vm, host), Variance: p.variance.optionalRow(vm)}
}

// Admits reports whether a VM may go on a host that it is not on, under every rule.
func (p *Packing) Admits(vm, host int) bool {
	return p.fits(vm, host) && (!p.fixed[vm] || host == p.origin[vm]) && p.obstacle(vm, host).kind == noObstacle
}

func (p *Packing) fits(vm, host int) bool {
	return knapsack.Fits(p.usable.row(host), p.Load(host), p.Demand(vm, host), p.Z)
}

// Misplaced reports whether a VM is on a host that drains, or where it breaks a rule.
func (p *Packing) Misplaced(vm int) bool { return p.misplacement(vm).kind != noObstacle }

// Overloaded reports whether a host lacks room for its load plus z deviations.
func (p *Packing) Overloaded(host int, z float64) bool { return p.shortage(host, z) >= 0 }

func (p *Packing) shortage(host int, z float64) (dimension int) {
	return knapsack.Shortage(p.usable.row(host), p.Load(host), knapsack.Load{Mean: p.none}, z)
}

// Risk returns a host's load plus z deviations as a share of what is usable, in its fullest dimension.
func (p *Packing) Risk(host int, z float64) (risk float64) {
	load := p.Load(host)
	for d, usable := range p.usable.row(host) {
		peak := load.Mean[d]
		if load.Variance != nil {
			peak = knapsack.Peak(peak, load.Variance[d], z)
		}
		if peak > 0 {
			risk = max(risk, peak/usable)
		}
	}
	return risk
}

// Put moves a VM to a host, or to [Nowhere], without asking whether it may.
func (p *Packing) Put(vm, host int) {
	p.Take(vm)
	if host == Nowhere {
		return
	}
	p.hostOf[vm], p.slot[vm] = host, len(p.vmsOn[host])
	p.vmsOn[host] = append(p.vmsOn[host], vm)
	p.setOn(host, true)
	p.count(vm, host, 1)
}

// Take lifts a VM off its host, if it has one.
func (p *Packing) Take(vm int) {
	host := p.hostOf[vm]
	if host == Nowhere {
		return
	}
	vms := p.vmsOn[host]
	last := vms[len(vms)-1]
	vms[p.slot[vm]], p.slot[last] = last, p.slot[vm]
	p.vmsOn[host], p.hostOf[vm] = vms[:len(vms)-1], Nowhere
	p.setOn(host, len(vms) > 1 || p.paidFor(host))
	p.count(vm, host, -1)
}

// count adds a VM to the sums of a host and of its rules, or with the sign -1 takes it out of them.
func (p *Packing) count(vm, host, sign int) {
	accumulate(p.load.row(host), p.demand(vm, host), float64(sign))
	if p.variance.cells != nil {
		accumulate(p.loadVariance.row(host), p.variance.row(vm), float64(sign))
	}
	for _, r := range p.rulesOf[vm] {
		p.membersIn[p.ruleZone(r, host)] += sign
		p.membersPlaced[r] += sign
	}
	if p.isMove(vm, host) {
		p.moves += sign
	}
}

// accumulate adds a multiple of amounts to sums, and drops what is left of a sum only through rounding.
func accumulate(sums, amounts []float64, factor float64) {
	for d, amount := range amounts {
		if sums[d] += factor * amount; sums[d] < amount*knapsack.Slack {
			sums[d] = 0
		}
	}
}

func (p *Packing) setOn(host int, on bool) {
	if on == p.On(host) {
		return
	}
	border := p.hostsOn
	if on {
		p.hostsOn++
	} else {
		p.hostsOn--
		border--
	}
	other := p.byUse[border]
	p.byUse[border], p.byUse[p.rank[host]] = host, other
	p.rank[host], p.rank[other] = border, p.rank[host]
}

// waiting returns the VMs that want a host and have none.
func (p *Packing) waiting() []int {
	return where(len(p.vms), func(vm int) bool { return p.hostOf[vm] == Nowhere && !p.fixed[vm] })
}
