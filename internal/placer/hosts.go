package placer

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/control"
)

func (p *Placer) serveHosts(server *api.Server) {
	api.ListHosts.Serve(server, p.listHosts)
	api.GetHost.Serve(server, p.host)
	api.ListActions.Serve(server, p.listActions)
	serveCommand(p, server, api.Drain, func(c *control.Control, now time.Time, by string, in *api.HostSwitch) error {
		return c.Drain(now, in.Name, in.Body.On, by)
	})
	serveCommand(p, server, api.AllowFence, func(c *control.Control, now time.Time, by string, in *api.HostSwitch) error {
		return c.AllowFence(now, in.Name, in.Body.On, by)
	})
	serveCommand(p, server, api.Fenced, func(c *control.Control, now time.Time, by string, in *api.HostPath) error {
		return c.ConfirmFenced(now, in.Name, by)
	})
	serveCommand(p, server, api.ForgetHost, func(c *control.Control, now time.Time, by string, in *api.HostPath) error {
		return c.Forget(now, in.Name, by)
	})
}

// serveCommand answers a route by one command to the controller.
func serveCommand[In any](p *Placer, server *api.Server, route api.Route[In, api.Done], do func(c *control.Control, now time.Time, by string, in *In) error) {
	route.Serve(server, func(ctx context.Context, caller api.Caller, in *In) (api.Done, error) {
		return api.Done{}, p.command(ctx, func(c *control.Control, now time.Time) error { return do(c, now, caller.User, in) })
	})
}

func (p *Placer) listHosts(_ context.Context, caller api.Caller, in *api.HostQuery) (api.Hosts, error) {
	page := api.Hosts{Hosts: []control.HostStatus{}}
	p.read(func(c *control.Control) {
		names := c.HostNames()
		first, _ := slices.BinarySearch(names, in.Cursor)
		if names = names[first:]; len(names) > in.Limit {
			names, page.Next = names[:in.Limit], names[in.Limit]
		}
		for _, name := range names {
			host, _ := c.Host(name, in.VMs)
			page.Hosts = append(page.Hosts, redact(caller, host))
		}
	})
	return page, nil
}

func (p *Placer) host(_ context.Context, caller api.Caller, in *api.HostPath) (host control.HostStatus, err error) {
	found := false
	p.read(func(c *control.Control) { host, found = c.Host(in.Name, true) })
	if !found {
		return host, api.NotFound("there is no host %q", in.Name)
	}
	return redact(caller, host), nil
}

// redact leaves only the size of each VM that is not the caller's.
func redact(caller api.Caller, host control.HostStatus) control.HostStatus {
	for i, vm := range host.VMs {
		if !caller.Owns(vm.User) {
			host.VMs[i] = control.VMStatus{VM: cluster.VM{Demand: vm.Demand, Host: vm.Host, Kind: vm.Kind}, Use: vm.Use, MovingTo: vm.MovingTo}
		}
	}
	return host
}

func (p *Placer) listActions(_ context.Context, _ api.Caller, in *api.Paging) (page api.Actions, err error) {
	from, err := strconv.ParseUint("0"+in.Cursor, 10, 64)
	if err != nil {
		return page, api.Refuse("%q is not a cursor of this list", in.Cursor)
	}
	var next uint64
	if page.Actions, next, err = p.ledger.Actions(from, in.Limit); next > 0 {
		page.Next = strconv.FormatUint(next, 10)
	}
	return page, err
}
