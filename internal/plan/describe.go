package plan

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/snugvm/snug/internal/cluster"
)

// Unplaced is a VM without a host, and what keeps it off each.
type Unplaced struct {
	VM      string   `json:"vm"`
	Reasons []string `json:"reasons"`
}

// HostChange is a host before and after a plan.
type HostChange struct {
	Name   string            `json:"name"`
	Usable cluster.Resources `json:"usable"`
	Before HostLoad          `json:"before"`
	After  HostLoad          `json:"after"`
	// KeptOn says why the host is on afterwards. It is empty if the host is not.
	KeptOn string `json:"kept_on,omitempty"`
}

// HostLoad is what a host holds.
type HostLoad struct {
	VMs  int               `json:"vms"`
	Load cluster.Resources `json:"load"`
}

// mostLooks bounds the hosts that reasons look at, in all. Beyond it they say less.
const mostLooks = 3_000_000

// narrator puts an outcome into words.
type narrator struct {
	*outcome
	*problem
	before, after *Packing
	looks         int
}

func describe(start *Packing, best *record, options Options) Plan {
	n := narrator{outcome: best.held, problem: start.problem, before: start, after: best.held.reached.Clone()}
	plan := Plan{
		Algorithm: options.Algorithm, Mode: options.Mode,
		Placement: make(map[string]string, len(n.vms)), Steps: n.steps(n.waves, n.moveReasons()),
		Weights: n.weights, Before: start.figures(0, nil), After: n.figures, LowerBound: best.bound,
		Standby: n.hostNames(n.standby), Unplaced: n.unplaced(), Unmet: n.unmet(options.Mode),
	}
	for vm, host := range n.after.hostOf {
		if host != Nowhere {
			plan.Placement[n.vms[vm].Name] = n.hosts[host].Name
		}
	}
	if options.Mode == Repair || options.Mode == Replan {
		plan.Undrained = n.hostNames(where(len(n.hosts), n.pinsBlockDrain))
	}
	if n.leftOut > 0 {
		plan.LowerBound, _ = start.lowerBound(func(vm int) bool { return n.after.hostOf[vm] != Nowhere })
	}
	// The two may differ by rounding, and a plan that leaves a rule broken may undercut those that do not.
	if over := plan.After.Objective - plan.LowerBound; math.Abs(over) < n.tolerance() || over < 0 && n.breaches > 0 {
		plan.LowerBound = plan.After.Objective
	}
	plan.Gap = Gap(plan.After.Objective, plan.LowerBound)
	if options.Explain {
		plan.Hosts = n.hostChanges()
	}
	return plan
}

func (n *narrator) unplaced() (unplaced []Unplaced) {
	refused := map[int]bool{}
	for _, vm := range n.refused {
		refused[vm] = true
	}
	reasons := map[int][]string{}
	for _, shape := range n.group(n.after.waiting()) {
		why := n.exclusions(shape[0], where(len(n.hosts), always))
		for _, vm := range shape {
			if reasons[vm] = why; refused[vm] {
				reasons[vm] = []string{"it would take the room that is kept for the loss of " + english.Plural(n.limits.SpareHosts, "host", "")}
			}
		}
	}
	for _, vm := range slices.Sorted(maps.Keys(reasons)) {
		unplaced = append(unplaced, Unplaced{n.vms[vm].Name, reasons[vm]})
	}
	return unplaced
}

func (n *narrator) unmet(mode Mode) (unmet []string) {
	if n.fatal != nil {
		unmet = append(unmet, "the other hosts lack room for the VMs of "+list(n.hostNames(n.fatal))+", should that be lost")
	}
	if mode == New || mode == Retry {
		return unmet
	}
	for _, host := range n.after.overloadedHosts() {
		unmet = append(unmet, n.hosts[host].Name+" stays short of "+n.dimensions[n.after.shortage(host, n.after.Z)]+": "+n.whyOverloaded(host))
	}
	for _, vm := range n.after.misplacedVMs() {
		host := n.after.hostOf[vm]
		unmet = append(unmet, fmt.Sprintf("%s stays on %s (%s), and cannot leave (%s)", n.vms[vm].Name, n.hosts[host].Name, n.word(n.after.misplacement(vm), vm, host), n.whyStuck(vm)))
	}
	return unmet
}

func (n *narrator) pinsBlockDrain(host int) bool {
	return n.hosts[host].State == cluster.HostDrain && slices.ContainsFunc(n.after.vmsOn[host], func(vm int) bool { return n.vms[vm].Pinned })
}

func (n *narrator) whyOverloaded(host int) string {
	vm := n.after.bestToEvict(host)
	if vm == Nowhere {
		return "the VMs that take it are pinned"
	}
	return n.vms[vm].Name + " cannot leave (" + n.whyStuck(vm) + ")"
}

// whyStuck says what keeps a VM from every other host.
func (n *narrator) whyStuck(vm int) string {
	if n.fixed[vm] {
		return n.pinned(vm)
	}
	others := where(len(n.hosts), func(host int) bool { return host != n.after.hostOf[vm] })
	return cmp.Or(strings.Join(n.exclusions(vm, others), "; "), "there is no other host")
}

// exclusions says what keeps a VM off which of the hosts.
func (n *narrator) exclusions(vm int, hosts []int) (reasons []string) {
	if n.looks += 10 * len(hosts); n.looks > mostLooks {
		return []string{"no host was found for it"}
	}
	var causes []string
	hostsBy, in := map[string][]int{}, newInserter(n.after, 0)
	for _, host := range hosts {
		found := n.after.obstacle(vm, host)
		if found.kind == noObstacle && n.after.hostOf[vm] == Nowhere && !in.admitsMates(vm, host) {
			found.kind = refusesMates
		}
		cause := n.word(found, vm, host)
		if hostsBy[cause] = append(hostsBy[cause], host); len(hostsBy[cause]) == 1 {
			causes = append(causes, cause)
		}
	}
	for _, cause := range causes {
		reasons = append(reasons, list(n.hostNames(hostsBy[cause]))+": "+cause)
	}
	return reasons
}

// word says what is wrong with a host for a VM.
func (p *problem) word(found obstacle, vm, host int) string {
	guest, machine := &p.vms[vm], &p.hosts[host]
	switch found.kind {
	case unavailable:
		if machine.State == cluster.HostDrain {
			return "draining"
		}
		return string(machine.State)
	case lacksLabel:
		labels := slices.Sorted(maps.Keys(guest.Requires))
		label := labels[max(slices.IndexFunc(labels, func(label string) bool { return machine.Labels[label] != guest.Requires[label] }), 0)]
		return "not labelled " + label + "=" + guest.Requires[label]
	case lacksFeature:
		return "without " + guest.Needs[found.index]
	case lacksDriver:
		return "without a driver for " + string(guest.Kind)
	case lacksDemand:
		return "of a type for which it has no demand_on"
	case barred:
		return cmp.Or(guest.Barred[machine.Name], "barred")
	case lacksZone:
		return "without the label " + p.rules[found.index].by + ", which a rule goes by"
	case breaksRule:
		return "against the rule " + p.ruleText(found.index)
	case lacksRoom:
		if p.demand(vm, host)[found.index] > p.usable.row(host)[found.index] {
			return "too little " + p.dimensions[found.index] + " even when empty"
		}
		return "too little free " + p.dimensions[found.index]
	case refusesMates:
		return "cannot also take the VMs that must stay with it"
	case overBudget:
		return "beyond the budget of " + english.Plural(p.budget, "move", "")
	}
	return "has room, but no safe way there was found"
}

func (p *problem) ruleText(r int) string {
	rule, relation := &p.rules[r], "apart"
	if rule.together {
		relation = "together"
	}
	if rule.by != "" {
		relation += " by " + rule.by
	}
	names := make([]string, len(rule.members))
	for i, vm := range rule.members {
		names[i] = p.vms[vm].Name
	}
	return "that keeps " + list(names) + " " + relation
}

func (p *problem) pinned(vm int) string {
	switch guest := &p.vms[vm]; {
	case p.hosts[p.origin[vm]].State == cluster.HostLost:
		return guest.Name + " is on a lost host"
	case !guest.Pinned:
		return "this mode does not move " + guest.Name
	case guest.PinnedBecause != "":
		return guest.Name + " is pinned: " + guest.PinnedBecause
	default:
		return guest.Name + " is pinned"
	}
}

func (p *problem) hostNames(hosts []int) (names []string) {
	for _, host := range hosts {
		names = append(names, p.hosts[host].Name)
	}
	return names
}

// list joins names, and cuts a long list short.
func list(names []string) string {
	const most = 4
	if len(names) > most {
		names = append(names[:most-1:most-1], humanize.Comma(int64(len(names)-most+1))+" more")
	}
	return english.WordSeries(names, "and")
}
