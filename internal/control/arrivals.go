package control

import (
	"context"
	"math"
	"slices"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/plan"
)

// arrivals are the VMs that have no host.
type arrivals struct {
	homeless map[string]*arrival
	// line has them in order of arrival, and also some that have since left.
	line        []*arrival
	arrivalsDue bool
	// landing are the places that wait for the moves which make room for them.
	landing []cluster.Place
}

type arrival struct {
	vm
	// refused means that a plan has found no room for it.
	refused bool
}

func (c *consolidator) arrive(described cluster.VM) {
	c.withdraw(described.Name)
	if c.homeless == nil {
		c.homeless = map[string]*arrival{}
	}
	a := &arrival{vm: vm{VM: described}}
	c.homeless[a.Name], c.line, c.arrivalsDue = a, append(c.line, a), true
}

func (c *consolidator) withdraw(name string) {
	delete(c.homeless, name)
	if v := c.vmNamed[name]; v != nil && v.task == nil {
		c.stir(v.host)
		c.removeVM(v)
	}
}

func (c *consolidator) retryArrivals() {
	c.arrivalsDue = c.arrivalsDue || len(c.homeless) > 0 && c.Arrivals != plan.New
}

func (c *consolidator) snapshotArrivals() *snapshot {
	s := c.snapshot(noThought)
	c.line, c.arrivalsDue = slices.DeleteFunc(c.line, func(a *arrival) bool { return c.homeless[a.Name] != a }), false
	asking := func(a *arrival) bool { return a != nil && (!a.refused || c.Arrivals != plan.New) }
	s.deep = false
	for _, a := range c.line {
		if asking(a) {
			s.deep = s.deep || !a.refused
			c.addPlanned(s, &a.vm)
		}
	}
	s.Rules = c.rulesAmong(func(name string) bool { return c.vmNamed[name] != nil || asking(c.homeless[name]) })
	for _, a := range c.line {
		a.refused = true
	}
	// The room that is kept for the loss of a host is there for these very VMs.
	s.Limits.SpareHosts = 0
	return s
}

// house finds hosts for the VMs that have none.
func (s *snapshot) house(ctx context.Context) *proposal {
	p, c := s.newProposal(), s.forPlanner()
	var waiting []int
	for vm := range s.VMs {
		if s.VMs[vm].Host == "" {
			waiting = append(waiting, vm)
		}
	}
	mode := plan.Retry
	if s.Arrivals == plan.Replan && !s.busy {
		mode = plan.Replan
	}
	if mode == plan.Retry && s.Algorithm == "" {
		p.places = s.houseByPolicy(ctx, &c, waiting)
		if len(p.places) == len(waiting) || !s.deep || s.Policy != DefaultPolicy {
			return p
		}
	}
	found := s.solve(ctx, c, plan.Options{Mode: mode, Z: s.admitZ, Steps: stepsPerVM * len(s.VMs)})
	if p.Steps, p.needed, p.places = found.Steps, true, nil; len(p.Steps) > 0 {
		s.judge(p)
	}
	if !p.Verdict.Accepted {
		p.places = s.houseByPolicy(ctx, &c, waiting)
		return p
	}
	for _, vm := range waiting {
		if host, placed := found.Placement[s.VMs[vm].Name]; placed {
			p.places = append(p.places, cluster.Place{VM: s.VMs[vm].Name, Host: host})
		}
	}
	return p
}

func (s *snapshot) houseByPolicy(ctx context.Context, c *cluster.Cluster, waiting []int) (places []cluster.Place) {
	r := newRepacker(s, s.packing(c))
	switch s.Policy {
	case TASC, FFD:
		r.Place(ctx, plan.Algorithm(s.Policy))
	case ThresholdMMT, RegressionMMT:
		baseline := newMMT(r)
		for _, vm := range baseline.busiestFirst(waiting) {
			r.Put(vm, baseline.leastPower(vm, r.targets))
		}
	default:
		for _, vm := range r.largestFirst(waiting) {
			r.Put(vm, r.choose(vm, plan.Nowhere, math.Inf(1), r.withstands))
		}
	}
	for _, vm := range waiting {
		if host := r.HostOf(vm); host != plan.Nowhere {
			places = append(places, cluster.Place{VM: s.VMs[vm].Name, Host: s.Hosts[host].Name})
		}
	}
	return places
}

// land starts the VMs that have been given hosts, and reports whether none is left waiting for moves.
func (c *consolidator) land() bool {
	if len(c.landing) > 0 && c.queued > 0 {
		return false
	}
	c.place(c.landing)
	c.landing = nil
	return true
}

func (c *consolidator) adoptPlaces(p *proposal) {
	if p.hasMoves() {
		c.landing = p.places
	} else {
		c.place(p.places)
	}
}

// place orders the places that still hold. A VM whose place does not is planned again.
func (c *consolidator) place(places []cluster.Place) {
	for _, place := range places {
		a, h := c.homeless[place.VM], c.hostNamed[place.Host]
		switch {
		case a == nil:
		case h == nil || !h.open() && h.state() != cluster.HostOff || c.lacksRoom(h, &a.vm) != "":
			a.refused = false
		default:
			delete(c.homeless, a.Name)
			c.wake(h, a.Name+" needs a host")
			c.addVM(a.VM, h)
			c.order(place)
		}
	}
}
