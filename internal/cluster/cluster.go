package cluster

// Cluster is a placement problem: hosts, VMs, what must hold and what is wanted.
type Cluster struct {
	Hosts  []Host `json:"hosts"`
	VMs    []VM   `json:"vms"`
	Rules  []Rule `json:"rules,omitempty"`
	Limits Limits `json:"limits,omitzero"`
	// Objective is nil where the user leaves the choice to the planner.
	Objective *Objective `json:"objective,omitempty"`
}

// Rule keeps the named VMs apart or together; exactly one of the two lists is set.
type Rule struct {
	Apart    []string `json:"apart,omitempty"`
	Together []string `json:"together,omitempty"`
	// By is the host label that they must differ in or share. Empty means the host itself.
	By string `json:"by,omitempty"`
}

// Limits are hard rules for the whole cluster. The zero value limits nothing.
type Limits struct {
	// Utilisation is the share of each dimension that may be filled.
	Utilisation Resources `json:"utilisation,omitempty"`
	// Overcommit multiplies each dimension's capacity.
	Overcommit Resources `json:"overcommit,omitempty"`
	// Moves is the most moves that one plan may make.
	Moves *int `json:"moves,omitempty"`
	// MovesPerHost is the most moves that a host takes part in at once.
	MovesPerHost int `json:"moves_per_host,omitempty"`
	// SpareHosts is how many hosts may be lost with room left for their VMs.
	SpareHosts int `json:"spare_hosts,omitempty"`
}

// Usable returns how much of a dimension VMs may take on the host.
func (l *Limits) Usable(host *Host, dimension string) float64 {
	usable := max(host.Capacity[dimension]-host.Reserve[dimension], 0)
	if share, ok := l.Utilisation[dimension]; ok {
		usable *= share
	}
	if factor, ok := l.Overcommit[dimension]; ok {
		usable *= factor
	}
	return usable
}

// Objective weighs the terms of what a plan minimises.
type Objective struct {
	Cost    float64 `json:"cost,omitempty"`
	Watts   float64 `json:"watts,omitempty"`
	Moves   float64 `json:"moves,omitempty"`
	Balance float64 `json:"balance,omitempty"`
}

// Move takes a running VM from one host to another.
type Move struct {
	VM     string `json:"vm"`
	From   string `json:"from"`
	To     string `json:"to"`
	Reason string `json:"reason,omitempty"`
}

// Steps are waves of moves. The moves of one wave may run at once, and during
// it each VM takes room at both ends.
type Steps [][]Move
