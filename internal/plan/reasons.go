package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/snugvm/snug/internal/cluster"
)

// moveReasons returns a function that says what a move gains.
func (n *narrator) moveReasons() func(move) string {
	arrivals := map[int][]int{}
	for vm, host := range n.after.hostOf {
		if len(n.waves) > 0 && host != n.origin[vm] {
			arrivals[host] = append(arrivals[host], vm)
		}
	}
	return func(m move) string {
		if m.to != n.after.hostOf[m.vm] {
			return "waits on " + n.hosts[m.to].Name + ", so that a cycle of moves can start"
		}
		if reason := cmp.Or(n.necessity(m.vm), n.saving(m.vm)); reason != "" {
			return reason
		}
		source := n.origin[m.vm]
		if waiting := arrivals[source]; len(waiting) > 0 {
			return "makes room on " + n.hosts[source].Name + " for " + n.vms[waiting[0]].Name
		}
		for _, r := range n.rulesOf[m.vm] {
			if n.after.breaks(r, m.vm, source) {
				return "follows the rule " + n.ruleText(r)
			}
		}
		return "gains nothing by itself"
	}
}

// necessity says why a VM could not stay where it was, if it could not.
func (n *narrator) necessity(vm int) string {
	source := n.origin[vm]
	if found := n.before.misplacement(vm); found.kind != noObstacle {
		if found.kind == breaksRule {
			return "mends the rule " + n.ruleText(found.index)
		}
		return n.hosts[source].Name + " is " + n.word(found, vm, source)
	}
	if d := n.before.shortage(source, n.before.Z); d >= 0 {
		return "relieves " + n.hosts[source].Name + ", which is short of " + n.dimensions[d]
	}
	return ""
}

// saving says what the objective gains by a VM's move, if it gains.
func (n *narrator) saving(vm int) string {
	source, target := n.origin[vm], n.after.hostOf[vm]
	if !n.after.On(source) && !slices.Contains(n.standby, source) && n.opening[source] > 0 {
		return "empties " + n.hosts[source].Name + ", which saves " + n.worth(n.opening[source])
	}
	n.after.Take(vm)
	gain := n.after.Added(vm, source) - n.after.Added(vm, target) + n.perMove
	n.after.Put(vm, target)
	switch {
	case gain <= n.tolerance():
		return ""
	case n.weights.Balance != 0:
		return "evens the load, which gains " + n.worth(gain)
	}
	return "saves " + n.worth(gain) + " on " + n.hosts[target].Name
}

// worth words a part of the objective, in watts if it can only be those.
func (p *problem) worth(score float64) string {
	switch w := p.weights; {
	case w.Watts != 0 && w.Cost == 0 && w.Balance == 0:
		return humanize.FtoaWithDigits(score/w.Watts, 1) + " W"
	case w.Cost != 0 && w.Watts == 0 && w.Balance == 0:
		return "a cost of " + humanize.FtoaWithDigits(score/w.Cost, 2)
	}
	return humanize.FtoaWithDigits(score, 2) + " of the objective"
}

func (n *narrator) hostChanges() (changes []HostChange) {
	free := make([]float64, len(n.dimensions))
	for _, host := range n.after.HostsOn() {
		for d, usable := range n.usable.row(host) {
			if n.available(host) {
				free[d] += max(usable-n.after.load.row(host)[d], 0)
			}
		}
	}
	for host := range n.hosts {
		if keptOn := n.keptOn(host, free); keptOn != "" || n.before.On(host) {
			changes = append(changes, HostChange{
				Name: n.hosts[host].Name, Usable: n.resources(n.usable.row(host)), KeptOn: keptOn,
				Before: HostLoad{len(n.before.vmsOn[host]), n.resources(n.before.load.row(host))},
				After:  HostLoad{len(n.after.vmsOn[host]), n.resources(n.after.load.row(host))},
			})
		}
	}
	return changes
}

func (p *problem) resources(vector []float64) cluster.Resources {
	amounts := make(cluster.Resources, len(vector))
	for d, amount := range vector {
		amounts[p.dimensions[d]] = amount
	}
	return amounts
}

// keptOn says why a host is on in the end, given the room on all that are.
func (n *narrator) keptOn(host int, free []float64) string {
	machine, vms := &n.hosts[host], n.after.vmsOn[host]
	fixed := slices.IndexFunc(vms, func(vm int) bool { return n.fixed[vm] })
	switch {
	case slices.Contains(n.standby, host):
		return "it is the room kept for the loss of " + english.Plural(n.limits.SpareHosts, "host", "")
	case !n.after.awake(host):
		return ""
	case machine.State == cluster.HostLost:
		return "it is lost, so its VMs are left alone"
	case fixed >= 0 && machine.State == cluster.HostDrain:
		return "it cannot drain, because " + n.pinned(vms[fixed])
	case n.alwaysOn(host):
		return cmp.Or(machine.OnBecause, "it is always on")
	case fixed >= 0:
		return n.pinned(vms[fixed])
	}
	for d, usable := range n.usable.row(host) {
		if load := n.after.load.row(host)[d]; load > 0 && n.available(host) && usable > free[d] && len(n.demands) == 1 && n.after.hostsOn > 1 {
			return "the other hosts that are on lack " + n.dimensions[d] + " for its VMs"
		}
	}
	return n.tryToEmpty(host)
}

// tryToEmpty moves a host's VMs to the others that are on, says what stands against that, and moves them back.
func (n *narrator) tryToEmpty(host int) string {
	p := n.after
	vms := p.largestFirst(slices.Clone(p.vmsOn[host]), p.least)
	if n.looks > mostLooks {
		return "it holds " + english.Plural(len(vms), "VM", "")
	}
	for _, vm := range vms {
		p.Take(vm)
		defer p.Put(vm, host)
	}
	others := where(len(n.hosts), func(other int) bool { return other != host && p.On(other) })
	n.looks += len(n.hosts)
	for _, vm := range vms {
		i := slices.IndexFunc(others, func(other int) bool { n.looks++; return p.Admits(vm, other) })
		if i < 0 {
			return n.vms[vm].Name + " has nowhere else to go (" + cmp.Or(strings.Join(n.exclusions(vm, others), "; "), "no other host is on") + ")"
		}
		p.Put(vm, others[i])
	}
	switch {
	case n.limits.SpareHosts > 0:
		return "emptying it would not pay, with room kept for the loss of " + english.Plural(n.limits.SpareHosts, "host", "")
	case n.weights.Balance != 0:
		return "it takes its share of the load"
	}
	return fmt.Sprintf("no way was found to move its %s that pays", english.Plural(len(vms), "VM", ""))
}
