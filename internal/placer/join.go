package placer

import (
	"context"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/bus/realm"
	"github.com/snugvm/snug/internal/cluster"
)

// Doorway is what a placer needs in order to let new monitors into NATS.
type Doorway struct {
	Issuer *realm.Issuer
	URLs   []string
	CA     []byte
}

func (p *Placer) join(_ context.Context, caller api.Caller, in *api.JoinInput) (api.Membership, error) {
	doorway, name := p.config.Doorway, in.Body.Name
	switch err := cluster.ValidateName(name); {
	case doorway == nil:
		return api.Membership{}, api.Refuse("this placer cannot add hosts: only one set up by snug init can")
	case err != nil:
		return api.Membership{}, api.Refuse("the monitor's name %v", err)
	case name == bus.AgentName || name == bus.PlacerName:
		return api.Membership{}, api.Refuse("%q is the name of a daemon: give the monitor another with --name", name)
	}
	credentials, err := doorway.Issuer.Issue(name)
	p.config.Log.Info("made a monitor's credentials", "monitor", name, "by", caller.User)
	return api.Membership{Name: name, URLs: doorway.URLs, CA: string(doorway.CA), Credentials: string(credentials)}, err
}
