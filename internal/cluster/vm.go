package cluster

// VM is whatever takes room on a host: a guest, a container or a task's process.
type VM struct {
	// Name is unique in the cluster. A VM that snug started is named after its Attempt.
	Name   string    `json:"name"`
	Demand Resources `json:"demand"`
	// DemandOn replaces Demand on hosts of the named types.
	DemandOn map[string]Resources `json:"demand_on,omitempty"`
	// Variance is that of a forecast Demand, for each dimension.
	Variance Resources `json:"variance,omitempty"`

	Host   string `json:"host,omitempty"` // empty until it is placed
	Pinned bool   `json:"pinned,omitempty"`
	// PinnedBecause says why a VM is Pinned, such as "has a PCI device".
	PinnedBecause string `json:"pinned_because,omitempty"`
	// Requires are labels that its host must have.
	Requires map[string]string `json:"requires,omitempty"`
	// Needs are features that its host must have.
	Needs []string `json:"needs,omitempty"`
	// Barred gives the hosts that it may not move to, each with the reason.
	Barred map[string]string `json:"barred,omitempty"`

	Kind Kind `json:"kind,omitempty"`
	// Attempt is zero for a VM that snug did not start.
	Attempt Attempt `json:"attempt,omitzero"`
	// UUID tells a guest from a later one of the same name.
	UUID string `json:"uuid,omitempty"`
	// SharedDisk means that another host can boot it from its disk.
	SharedDisk bool `json:"shared_disk,omitempty"`
	// SelfHealing means that its hypervisor restarts it after a host failure, so snug must not.
	SelfHealing bool `json:"self_healing,omitempty"`
	// Connect tells its user how to reach it, such as "ssh debian@192.0.2.7".
	Connect string `json:"connect,omitempty"`
}

// DemandFor returns the VM's demand on a host of the type.
func (v *VM) DemandFor(hostType string) Resources {
	if demand, ok := v.DemandOn[hostType]; ok {
		return demand
	}
	return v.Demand
}
