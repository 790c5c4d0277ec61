package cluster

// Event is something that happened, told to the controller. Events may be
// lost, late or repeated: a [Report] always puts the books right again.
type Event interface{ IsEvent() }

// Report is a host's heartbeat: everything that is on it now.
type Report struct {
	// Monitor is filled in by the bus from the sender's subject, and so can be trusted.
	Monitor string `json:"-"`
	// Incarnation and Counter order one monitor's reports.
	Incarnation uint64 `json:"incarnation"`
	Counter     uint64 `json:"counter"`

	Host Host `json:"host"`
	// VMs includes those that have ended until the placer has taken their exit.
	VMs []VM `json:"vms,omitempty"`
	// Partial means that a driver could not see everything: a VM that is missing may still be there.
	Partial bool `json:"partial,omitempty"`
	// Rules are those that the hypervisor's own configuration lays on these VMs.
	Rules []Rule `json:"rules,omitempty"`
	// Use is what the host as a whole used since the last report, and Watts what it drew.
	Use   Resources `json:"use,omitempty"`
	Watts Maybe     `json:"watts,omitzero"`
	// VMUse is the same for each of VMs, by index. What is not known is left out.
	VMUse []Resources `json:"vm_use,omitempty"`
}

// Started says that an attempt is running.
type Started struct {
	Attempt Attempt `json:"attempt"`
	Host    string  `json:"host"`
}

// Squeezed says that an attempt has reached its memory limit and is held
// there. It is answered with a [Resize] or a [Stop].
type Squeezed struct {
	Attempt     Attempt `json:"attempt"`
	Host        string  `json:"host"`
	MemoryBytes float64 `json:"memory_bytes"` // the limit that it reached
}

// Result is how an action on a hypervisor or a BMC ended.
type Result string

// The results of an action.
const (
	ResultDone    Result = "done"
	ResultFailed  Result = "failed"  // certainly did not happen
	ResultUnknown Result = "unknown" // to be settled by looking
)

// Moved answers a [Migrate].
type Moved struct {
	Move   Move   `json:"move"`
	Result Result `json:"result"`
	Detail string `json:"detail,omitempty"`
}

// Powered answers a [Power].
type Powered struct {
	Host   string      `json:"host"`
	Action PowerAction `json:"action"`
	Result Result      `json:"result"`
	Detail string      `json:"detail,omitempty"`
}

// IsEvent marks an [Event].
func (Report) IsEvent() {}

// IsEvent marks an [Event].
func (Started) IsEvent() {}

// IsEvent marks an [Event].
func (Squeezed) IsEvent() {}

// IsEvent marks an [Event].
func (Exit) IsEvent() {}

// IsEvent marks an [Event].
func (Moved) IsEvent() {}

// IsEvent marks an [Event].
func (Powered) IsEvent() {}
