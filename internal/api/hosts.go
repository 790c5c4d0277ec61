package api

import (
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/control"
)

// Routes for hosts.
var (
	ListHosts   = get[HostQuery, Hosts]("/hosts", Viewer, "List hosts by name")
	GetHost     = get[HostPath, control.HostStatus]("/hosts/{name}", Viewer, "Describe a host and its VMs")
	Drain       = post[HostSwitch, Done]("/hosts/{name}/drain", Operator, "Empty a host, or let it take work again")
	AllowFence  = post[HostSwitch, Done]("/hosts/{name}/allow-fence", Operator, "Say whether a host's power may be cut when it is lost")
	Fenced      = post[HostPath, Done]("/hosts/{name}/fenced", Operator, "Confirm that a lost host is off")
	ForgetHost  = post[HostPath, Done]("/hosts/{name}/forget", Operator, "Delete a host that is gone for good")
	ListActions = get[Paging, Actions]("/actions", Operator, "Read the log of actions, newest first")
)

// HostQuery is the input of [ListHosts].
type HostQuery struct {
	Paging
	VMs bool `query:"vms" doc:"List each host's VMs too."`
}

// Hosts is a list of hosts.
type Hosts struct {
	Hosts []control.HostStatus `json:"hosts"`
	Next  string               `json:"next,omitempty"`
}

// HostPath names a host.
type HostPath struct {
	Name string `path:"name"`
}

// HostSwitch turns a setting of a host on or off.
type HostSwitch struct {
	HostPath
	Body Switch
}

// Switch is a setting that is on or off.
type Switch struct {
	On bool `json:"on"`
}

// Done is the reply of a route that has nothing to say.
type Done struct{}

// Actions is a page of the action log.
type Actions struct {
	Actions []cluster.Action `json:"actions"`
	Next    string           `json:"next,omitempty"`
}
