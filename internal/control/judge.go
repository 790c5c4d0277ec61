package control

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/plan"
	"github.com/snugvm/snug/internal/sim"
)

// judge has the simulator play the plan against the VMs' recent use, and describes it.
func (s *snapshot) judge(p *proposal) {
	if len(p.Steps) == 0 {
		return
	}
	touched, identity := map[string]int{}, fnv.New32a()
	p.uuids = map[string]string{}
	for _, wave := range p.Steps {
		for _, move := range wave {
			touched[move.From], touched[move.To], p.uuids[move.VM] = 0, 0, ""
		}
	}
	for host := range s.Hosts {
		if _, is := touched[s.Hosts[host].Name]; is {
			touched[s.Hosts[host].Name] = host
		}
	}
	vmsOn := map[int][]int{}
	for vm := range s.VMs {
		guest := &s.VMs[vm]
		if host, is := touched[guest.Host]; is {
			vmsOn[host] = append(vmsOn[host], vm)
			if _, moves := p.uuids[guest.Name]; moves {
				p.uuids[guest.Name] = guest.UUID
			}
		}
	}
	for _, move := range slices.Concat(p.Steps...) {
		identity.Write([]byte(move.VM + "\n" + p.uuids[move.VM] + "\n" + move.From + "\n" + move.To + "\n"))
	}
	trial := s.trial(slices.Sorted(maps.Values(touched)), func(host int) []int { return vmsOn[host] })
	if trial.Steps = p.Steps; !p.needed && s.moveJoules > 0 {
		trial.Horizon, trial.MoveJoules = s.payback, s.moveJoules
	}
	p.ID, p.Verdict = fmt.Sprintf("%08x", identity.Sum32()), sim.Try(trial)
	if !s.simulated {
		p.Hosts = s.hostChanges(trial.Cluster, p.Steps)
	}
}

// trial returns one that has only these hosts.
func (s *snapshot) trial(hosts []int, vmsOn func(host int) []int) sim.Trial {
	size := 1
	for _, host := range hosts {
		size += len(vmsOn(host))
	}
	trial := sim.Trial{Cluster: &cluster.Cluster{VMs: make([]cluster.VM, 0, size)}, Usage: make(map[string]sim.Recent, size), Overload: s.overload}
	for _, host := range hosts {
		trial.Cluster.Hosts = append(trial.Cluster.Hosts, s.Hosts[host])
		for _, vm := range vmsOn(host) {
			s.addToTrial(&trial, vm, s.Hosts[host].Name)
		}
	}
	return trial
}

func (s *snapshot) addToTrial(trial *sim.Trial, vm int, host string) {
	guest := &s.VMs[vm]
	trial.Cluster.VMs = append(trial.Cluster.VMs, cluster.VM{Name: guest.Name, Demand: guest.Demand, DemandOn: guest.DemandOn, Host: host})
	trial.Usage[guest.Name] = s.usage[vm]
}

func (s *snapshot) hostChanges(touched *cluster.Cluster, steps cluster.Steps) []plan.HostChange {
	goal := map[string]string{}
	for _, move := range slices.Concat(steps...) {
		goal[move.VM] = move.To
	}
	changes, named := make([]plan.HostChange, len(touched.Hosts)), map[string]*plan.HostChange{}
	for i := range touched.Hosts {
		machine, change := &touched.Hosts[i], &changes[i]
		*change = plan.HostChange{Name: machine.Name, Usable: cluster.Resources{}, KeptOn: machine.OnBecause}
		change.Before.Load, change.After.Load, named[machine.Name] = cluster.Resources{}, cluster.Resources{}, change
		for dimension := range machine.Capacity {
			change.Usable[dimension] = s.Limits.Usable(machine, dimension)
		}
	}
	for _, guest := range touched.VMs {
		after := named[cmp.Or(goal[guest.Name], guest.Host)]
		after.KeptOn = cmp.Or(after.KeptOn, "it holds VMs")
		for _, load := range []*plan.HostLoad{&named[guest.Host].Before, &after.After} {
			load.VMs++
			for dimension, amount := range guest.Demand {
				load.Load[dimension] += amount
			}
		}
	}
	return changes
}
