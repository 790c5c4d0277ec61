package plan

import (
	"fmt"
	"slices"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/knapsack"
)

// rule keeps its members apart or together. It compares zones: a zone is a
// host, or all the hosts that have one value of a label.
type rule struct {
	members  []int
	together bool
	by       string
	zones    []int // by host, Nowhere for one without the label; nil if each host is a zone
}

func (r *rule) zone(host int) int {
	if r.zones == nil || host == Nowhere {
		return host
	}
	return r.zones[host]
}

// ruleZone is the key under which a packing counts the members of a rule in a zone.
type ruleZone struct{ rule, zone int32 }

func (p *problem) ruleZone(rule, host int) ruleZone {
	return ruleZone{int32(rule), int32(p.rules[rule].zone(host))}
}

func (p *problem) readRules(rules []cluster.Rule) error {
	p.rulesOf = make([][]int, len(p.vms))
	if len(rules) == 0 {
		return nil
	}
	index := make(map[string]int, len(p.vms))
	for vm := range p.vms {
		index[p.vms[vm].Name] = vm
	}
	zonesBy := map[string][]int{"": nil}
	for i, given := range rules {
		if _, known := zonesBy[given.By]; !known {
			zonesBy[given.By] = p.zonesBy(given.By)
		}
		read := rule{together: len(given.Together) > 0, by: given.By, zones: zonesBy[given.By]}
		for _, name := range slices.Concat(given.Apart, given.Together) {
			vm, known := index[name]
			if !known {
				return fmt.Errorf("a rule names the unknown VM %s", name)
			}
			if !slices.Contains(p.rulesOf[vm], i) {
				read.members, p.rulesOf[vm] = append(read.members, vm), append(p.rulesOf[vm], i)
			}
		}
		p.rules = append(p.rules, read)
	}
	p.findGroups()
	return nil
}

func (p *problem) zonesBy(label string) []int {
	zones, first := make([]int, len(p.hosts)), map[string]int{}
	for host := range p.hosts {
		value, has := p.hosts[host].Labels[label]
		if _, seen := first[value]; has && !seen {
			first[value] = host
		}
		if zones[host] = first[value]; !has {
			zones[host] = Nowhere
		}
	}
	return zones
}

func (p *problem) findGroups() {
	p.groupOf = map[int][]int{}
	followed, joined := make([]bool, len(p.rules)), make([]bool, len(p.vms))
	for _, first := range where(len(p.vms), p.hasMates) {
		if joined[first] {
			continue
		}
		group := []int{first}
		joined[first] = true
		for i := 0; i < len(group); i++ {
			for _, r := range p.rulesOf[group[i]] {
				if followed[r] || !p.rules[r].together {
					continue
				}
				followed[r] = true
				for _, mate := range p.rules[r].members {
					if !joined[mate] {
						group, joined[mate] = append(group, mate), true
					}
				}
			}
		}
		for _, vm := range group {
			p.groupOf[vm] = group
		}
	}
}

// withMates appends to vms the VM and then the rest of its group.
func (p *problem) withMates(vms []int, vm int) []int {
	vms = append(vms, vm)
	for _, mate := range p.groupOf[vm] {
		if mate != vm {
			vms = append(vms, mate)
		}
	}
	return vms
}

func (p *problem) hasMates(vm int) bool {
	return slices.ContainsFunc(p.rulesOf[vm], func(r int) bool { return p.rules[r].together })
}

// obstacle is what keeps a VM off a host. The zero value is nothing.
type obstacle struct {
	kind  obstacleKind
	index int // of the rule, dimension or feature
}

type obstacleKind int

const (
	noObstacle obstacleKind = iota
	unavailable
	lacksLabel
	lacksFeature
	lacksDriver
	lacksDemand
	barred
	lacksZone
	breaksRule
	lacksRoom
	refusesMates
	overBudget
)

// unsuitable returns what keeps a VM off a host wherever the other VMs are.
func (p *problem) unsuitable(vm, host int) obstacle {
	if !p.available(host) {
		return obstacle{kind: unavailable}
	}
	for _, r := range p.rulesOf[vm] {
		if p.rules[r].zone(host) == Nowhere {
			return obstacle{lacksZone, r}
		}
	}
	if !p.choosy[vm] {
		return obstacle{}
	}
	guest, machine := &p.vms[vm], &p.hosts[host]
	for label, value := range guest.Requires {
		if has, ok := machine.Labels[label]; !ok || has != value {
			return obstacle{kind: lacksLabel}
		}
	}
	if host == p.origin[vm] { // it runs there, so it has what it needs
		return obstacle{}
	}
	for i, feature := range guest.Needs {
		if !slices.Contains(machine.Features, feature) {
			return obstacle{lacksFeature, i}
		}
	}
	if guest.Kind != "" && len(machine.Kinds) > 0 && !machine.Runs(guest.Kind) {
		return obstacle{kind: lacksDriver}
	}
	if _, named := guest.DemandOn[machine.Type]; !named && sizedByTypeOnly(guest) {
		return obstacle{kind: lacksDemand}
	}
	if _, isBarred := guest.Barred[machine.Name]; isBarred {
		return obstacle{kind: barred}
	}
	return obstacle{}
}

func (p *problem) suits(vm, host int) bool { return p.unsuitable(vm, host).kind == noObstacle }

// breaks reports whether having the VM on the host breaks a rule, given where its other members are.
func (p *Packing) breaks(r, vm, host int) bool {
	zone := p.ruleZone(r, host)
	here, placed := p.membersIn[zone], p.membersPlaced[r]
	if at := p.hostOf[vm]; at != Nowhere {
		placed--
		if p.ruleZone(r, at) == zone {
			here--
		}
	}
	if p.rules[r].together {
		return here < placed
	}
	return here > 0
}

// forbidden returns what, other than room and the budget of moves, keeps a VM off a host.
func (p *Packing) forbidden(vm, host int) obstacle {
	if found := p.unsuitable(vm, host); found.kind != noObstacle {
		return found
	}
	return p.brokenRule(vm, host)
}

func (p *Packing) brokenRule(vm, host int) obstacle {
	for _, r := range p.rulesOf[vm] {
		if p.breaks(r, vm, host) {
			return obstacle{breaksRule, r}
		}
	}
	return obstacle{}
}

// misplacement returns what is wrong with where a VM is. One that cannot leave may stay on a host that takes no VMs.
func (p *Packing) misplacement(vm int) obstacle {
	switch host := p.hostOf[vm]; {
	case host == Nowhere:
		return obstacle{}
	case p.fixed[vm] && !p.available(host):
		return p.brokenRule(vm, host)
	default:
		return p.forbidden(vm, host)
	}
}

// obstacle returns the first thing that keeps a VM off a host that it is not on.
func (p *Packing) obstacle(vm, host int) obstacle {
	if found := p.forbidden(vm, host); found.kind != noObstacle {
		return found
	}
	if d := knapsack.Shortage(p.usable.row(host), p.Load(host), p.Demand(vm, host), p.Z); d >= 0 {
		return obstacle{lacksRoom, d}
	}
	if p.moves >= p.budget && p.isMove(vm, host) && !p.isMove(vm, p.hostOf[vm]) {
		return obstacle{kind: overBudget}
	}
	return obstacle{}
}
