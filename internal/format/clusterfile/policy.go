package clusterfile

import (
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format"
	"github.com/snugvm/snug/internal/sim"
)

// readPolicy reads simulation.policy, which is a name or a mapping, over what policy holds.
func readPolicy(value format.Value, policy *sim.Policy) {
	if !value.IsSet() {
		return
	}
	if policy.Line = value.Position().Line; !value.IsMapping() {
		policy.Name = value.Text()
		return
	}
	entry := struct {
		sim.Policy
		Overload format.Value `json:"overload"`
		Arrivals format.Value `json:"arrivals"`
	}{Policy: *policy}
	value.Decode(&entry)
	*policy = entry.Policy
	if entry.Overload.IsSet() {
		policy.Overload = cluster.Known(readShare(entry.Overload))
	}
	if entry.Arrivals.IsSet() {
		policy.Arrivals = choice(entry.Arrivals, "way to place arrivals", "new", "retry", "replan")
	}
}
