package cluster

// Arrived says that a VM has no host: it is new, or its host has failed. It is
// answered with a [Place], at once or when there is room.
type Arrived struct {
	VM VM `json:"vm"`
}

// Withdrawn says that a VM which had [Arrived] no longer wants a host.
type Withdrawn struct {
	VM string `json:"vm"`
}

// Place starts a VM that has [Arrived]. The host's next [Report] lists it; if
// it could not start there, it arrives again.
type Place struct {
	VM   string `json:"vm"`
	Host string `json:"host"`
}

// IsEvent marks an [Event].
func (Arrived) IsEvent() {}

// IsEvent marks an [Event].
func (Withdrawn) IsEvent() {}

// IsOrder marks an [Order].
func (Place) IsOrder() {}
