package clusterfile

import (
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format"
)

// Scenario is the part of a cluster file that adds time.
type Scenario struct{}

// scenarioKeys are the top-level keys of a scenario.
type scenarioKeys struct {
	Tasks      format.Value `json:"tasks"`
	Simulation format.Value `json:"simulation"`
}

// scenarioHostKeys are the keys that a scenario adds to a host.
type scenarioHostKeys struct{}

// scenarioVMKeys are the keys that a scenario adds to a VM.
type scenarioVMKeys struct {
	Usage   format.Value `json:"usage"`
	Leaves  format.Value `json:"leaves"`
	Speed   format.Value `json:"speed"`
	Sharing format.Value `json:"sharing"`
}

// readScenarioHosts is given each item's keys, and the hosts that the item stands for.
func (r *reader) readScenarioHosts(*scenarioHostKeys, []cluster.Host) {}

// readScenarioVMs is given each item's keys, and the VMs that the item stands for.
func (r *reader) readScenarioVMs(*scenarioVMKeys, []cluster.VM) {}

// readScenario runs once the rest of the file has been read without error.
func (r *reader) readScenario(*scenarioKeys) {}
