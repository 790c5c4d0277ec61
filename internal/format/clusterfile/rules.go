package clusterfile

import (
	"maps"
	"slices"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format"
)

func (r *reader) readRules(list format.Value) {
	labels := map[string]bool{}
	for i := range r.Cluster.Hosts {
		for label := range r.Cluster.Hosts[i].Labels {
			labels[label] = true
		}
	}
	var places []format.Value
	for _, item := range list.Items() {
		var rule cluster.Rule
		item.Decode(&rule)
		switch {
		case (rule.Apart == nil) == (rule.Together == nil):
			item.Failf("a rule has either apart or together")
		case rule.By != "" && !labels[rule.By]:
			item.At("by").Fail(format.Unknown("host label", rule.By, slices.Collect(maps.Keys(labels))))
		case rule.Apart != nil:
			r.checkMembers(item.At("apart"))
		default:
			r.checkMembers(item.At("together"))
		}
		r.Cluster.Rules, places = append(r.Cluster.Rules, rule), append(places, item)
	}
	if list.Err() == nil {
		r.checkContradictions(places)
	}
}

func (r *reader) checkMembers(members format.Value) {
	seen := make(map[string]bool, members.Len())
	for _, member := range members.Items() {
		name := member.Text()
		if _, known := r.vms[name]; !known {
			member.Fail(unknownName("VM", name, r.vms))
		} else if seen[name] {
			member.Failf("%q is named twice", name)
		}
		seen[name] = true
	}
}

// groups joins the VMs that rules keep together, directly or through others.
type groups map[string]string

func (g groups) leader(vm string) string {
	for {
		parent, ok := g[vm]
		if !ok {
			return vm
		}
		if grandparent, ok := g[parent]; ok {
			g[vm] = grandparent
		}
		vm = parent
	}
}

func (g groups) join(vms []string) {
	for _, vm := range vms {
		if own, first := g.leader(vm), g.leader(vms[0]); own != first {
			g[own] = first
		}
	}
}

// checkContradictions refuses rules that no placement can meet, whatever the hosts. A rule
// that only the present placement breaks is no error: repairing that is the planner's job.
func (r *reader) checkContradictions(places []format.Value) {
	// VMs that share a host also share each of its labels.
	onHost, byLabel := groups{}, map[string]groups{}
	for _, rule := range r.Cluster.Rules {
		if rule.By == "" {
			onHost.join(rule.Together)
		} else if byLabel[rule.By] == nil {
			byLabel[rule.By] = groups{}
		}
	}
	leaders := func(vms []string) []string {
		names := make([]string, len(vms))
		for i, vm := range vms {
			names[i] = onHost.leader(vm)
		}
		return names
	}
	for _, rule := range r.Cluster.Rules {
		if rule.By != "" {
			byLabel[rule.By].join(leaders(rule.Together))
		}
	}
	for i, rule := range r.Cluster.Rules {
		taken := make(map[string]string, len(rule.Apart))
		for member, leader := range leaders(rule.Apart) {
			leader = byLabel[rule.By].leader(leader)
			if other, clash := taken[leader]; clash {
				places[i].Failf("%q and %q must be apart, but other rules keep them together", other, rule.Apart[member])
				return
			}
			taken[leader] = rule.Apart[member]
		}
	}
}
