package proxmox

import (
	"context"
	"slices"
	"strconv"
	"strings"
)

// highAvailability is what Proxmox's HA manager wants.
type highAvailability struct {
	rules []haRule
	// rebalances means that it spreads its guests by itself, and would undo any packing.
	rebalances  bool
	maintenance []string
}

// haRule is a rule of release 9, or a group of an earlier one with its members.
type haRule struct {
	Name     string `json:"rule"`
	Services text   `json:"resources"`
	Disabled number `json:"disable"`
	// Affinity is positive or negative. A negative rule on nodes lists those to keep off.
	Affinity string `json:"affinity"`
	// Nodes are those of a rule on nodes, each with an optional priority after a colon.
	Nodes  text   `json:"nodes"`
	Strict number `json:"strict"`

	members []string
}

func (d *Driver) readHA(ctx context.Context, s *site) error {
	var options struct {
		// Scheduling is an object, or on older servers a property string.
		Scheduling text `json:"crs"`
	}
	if err := d.api.get(ctx, "/cluster/options", nil, &options); err != nil {
		return err
	}
	plain := strings.NewReplacer(`"`, "", " ", "", "{", "", "}", "", ":", "=").Replace(string(options.Scheduling))
	s.ha.rebalances = slices.Contains([]string{"1", "true"}, text(plain).property("ha-auto-rebalance", false))

	var entries []struct {
		Type   string `json:"type"`
		Node   string `json:"node"`
		Status string `json:"status"`
	}
	if err := d.api.get(ctx, "/cluster/ha/status/current", nil, &entries); err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.Type == "lrm" && strings.Contains(entry.Status, "maintenance mode") {
			s.ha.maintenance = append(s.ha.maintenance, entry.Node)
		}
	}

	// A cluster has groups until its last node is upgraded, and rules from then on.
	var rules []haRule
	rulesErr := d.api.get(ctx, "/cluster/ha/rules", nil, &rules)
	if rulesErr != nil && !says(rulesErr, "not implemented") && !says(rulesErr, "migrated") {
		return rulesErr
	}
	groups, err := d.readGroups(ctx)
	if err != nil && (rulesErr != nil || !isRefusal(err)) {
		return err
	}
	for _, rule := range append(rules, groups...) {
		if rule.members = rule.Services.list(); !rule.Disabled.isSet() {
			s.ha.rules = append(s.ha.rules, rule)
		}
	}
	return nil
}

func (d *Driver) readGroups(ctx context.Context) (rules []haRule, err error) {
	var groups, services []struct {
		Group      string `json:"group"`
		Nodes      text   `json:"nodes"`
		Restricted number `json:"restricted"`
		Service    text   `json:"sid"`
	}
	if err := d.api.get(ctx, "/cluster/ha/groups", nil, &groups); err != nil || len(groups) == 0 {
		return nil, err
	}
	if err := d.api.get(ctx, "/cluster/ha/resources", nil, &services); err != nil {
		return nil, err
	}
	for _, group := range groups {
		rule := haRule{Name: group.Group, Nodes: group.Nodes, Strict: group.Restricted}
		for _, service := range services {
			if service.Group == group.Group {
				rule.Services += service.Service + ","
			}
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

// priorities returns that of each of the nodes that the rule favours.
func (r *haRule) priorities(nodes map[string]*node) map[string]int {
	priorities := map[string]int{}
	for _, entry := range r.Nodes.list() {
		name, priority, _ := strings.Cut(entry, ":")
		priorities[name], _ = strconv.Atoi(priority)
	}
	if r.Affinity != "negative" {
		return priorities
	}
	others := map[string]int{}
	for name := range nodes {
		if _, listed := priorities[name]; !listed {
			others[name] = 0
		}
	}
	return others
}

// obeyHA keeps the guest from moves that the HA manager would refuse, undo or add to.
func (m *mobility) obeyHA() {
	switch {
	case !m.guest.isManaged():
		return
	case m.ha.rebalances:
		m.pin("Proxmox balances its HA guests itself")
	case m.guest.HAState != "started":
		m.pin("its HA state is " + m.guest.HAState)
	}
	for i := range m.ha.rules {
		switch rule := &m.ha.rules[i]; {
		case !slices.Contains(rule.members, m.guest.service()):
		case rule.Nodes != "":
			m.obeyNodeRule(rule)
		case rule.Affinity == "positive":
			m.pin("HA rule " + rule.Name + " would move other guests with it")
		}
	}
}

func (m *mobility) obeyNodeRule(rule *haRule) {
	priorities, highest := rule.priorities(m.nodes), 0
	var favourites []string
	for name, priority := range priorities {
		if n := m.nodes[name]; n == nil || !n.online || priority < highest {
			continue
		} else if priority > highest {
			highest, favourites = priority, nil
		}
		favourites = append(favourites, name)
	}
	// With one favourite it is pinned, not barred, because the other nodes still take it after a failure.
	settled := slices.Equal(favourites, []string{m.guest.Node})
	if settled {
		m.pin("HA rule " + rule.Name + " keeps it on this node")
	}
	m.bar("ruled out by HA rule "+rule.Name, func(n *node) bool {
		if _, listed := priorities[n.Node]; !listed && rule.Strict.isSet() {
			return true
		}
		return !settled && len(favourites) > 0 && !slices.Contains(favourites, n.Node)
	})
}
