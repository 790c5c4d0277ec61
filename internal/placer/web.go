package placer

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/control"
	"github.com/snugvm/snug/internal/driver/demo"
	"github.com/snugvm/snug/internal/web"
)

// serveWeb adds the routes that only the web page needs, and returns the page.
func (p *Placer) serveWeb(routes *api.Server) http.Handler {
	site, history := web.NewSite(routes, p.config.Log, p.simulated), &history{step: 2 * time.Second}
	p.running.Go(func() { p.keepHistory(history) })
	api.EstimateTask.Serve(routes, p.estimate)
	api.GetOverview.Serve(routes, func(_ context.Context, caller api.Caller, in *api.OverviewQuery) (api.Overview, error) {
		return p.overview(caller, in, history), nil
	})
	api.CreateLink.Serve(routes, func(_ context.Context, _ api.Caller, in *api.LinkInput) (api.SignInLink, error) {
		return site.Link(strings.TrimPrefix(in.Authorization, "Bearer ")), nil
	})
	return site
}

// simulated reports whether the hosts are those of a demonstration.
func (p *Placer) simulated() bool {
	for _, first := range p.switches {
		_, simulated := first.(*demo.Host)
		return simulated
	}
	return false
}

// Simulate makes the simulated hosts their own power switches, which has every page say that they
// are simulated. Call it before their monitor starts, and before the token is handed out.
func (p *Placer) Simulate(hosts []*demo.Host) {
	p.read(func(*control.Control) {
		for _, host := range hosts {
			p.switches[host.Name] = host
		}
	})
}

// overview selects and orders the hosts outside the lock, since every open Cluster page asks for it again and again.
func (p *Placer) overview(caller api.Caller, in *api.OverviewQuery, history *history) (overview api.Overview) {
	p.read(func(c *control.Control) {
		overview.Totals, overview.Glances = c.Overview()
		overview.Saved, overview.History = c.Consolidation().Saved, slices.Clone(history.totals)
	})
	search := strings.ToLower(in.Search)
	overview.Glances = slices.DeleteFunc(overview.Glances, func(host control.Glance) bool {
		return in.State != "" && in.State != cmp.Or(string(host.State), "up") || !strings.Contains(strings.ToLower(host.Name), search)
	})
	sign := map[string]int{"fullest": -1, "emptiest": 1}[in.Order]
	slices.SortFunc(overview.Glances, func(a, b control.Glance) int {
		return cmp.Or(sign*cmp.Compare(a.Full, b.Full), strings.Compare(a.Name, b.Name))
	})
	rest := overview.Glances[min(in.Offset, len(overview.Glances)):]
	p.read(func(c *control.Control) {
		for _, glance := range rest[:min(in.Limit, len(rest))] {
			if host, known := c.Host(glance.Name, true); known {
				overview.Hosts = append(overview.Hosts, redact(caller, host))
			}
		}
	})
	return overview
}

// history holds the cluster's totals, ever further apart until they span a day. The placer's lock guards it.
type history struct {
	totals []control.Totals
	step   time.Duration
}

func (h *history) add(totals control.Totals) {
	const most, span = 240, 24 * time.Hour
	h.totals = append(h.totals, totals)
	switch {
	case len(h.totals) <= most:
	case most*h.step >= span:
		h.totals = slices.Delete(h.totals, 0, 1)
	default:
		for i := range most/2 + 1 {
			h.totals[i] = h.totals[2*i]
		}
		h.totals, h.step = h.totals[:most/2+1], min(2*h.step, span/most)
	}
}

func (p *Placer) keepHistory(h *history) {
	for {
		select {
		case <-p.alive.Done():
			return
		case <-time.After(h.step):
		}
		p.read(func(c *control.Control) {
			if totals, _ := c.Overview(); totals.HostsOn > 0 || len(h.totals) > 0 {
				h.add(totals)
			}
		})
	}
}

func (p *Placer) estimate(ctx context.Context, caller api.Caller, in *api.EstimateInput) (estimate api.Estimate, err error) {
	if estimate.Prediction, err = p.predict(ctx, caller, &api.PredictInput{Body: in.Body.PredictRequest}); err != nil {
		return estimate, err
	}
	request := cluster.Request{
		Name: in.Body.Image, Workload: in.Body.Workload, Kind: in.Body.Kind, Repeatable: in.Body.Repeatable,
		Lease: in.Body.Lease, Resources: in.Body.Resources(),
	}
	if request.Kind == cluster.KindRouter {
		request.Lab = &cluster.Lab{Routers: make([]cluster.Router, in.Body.Routers)}
	}
	p.read(func(c *control.Control) {
		if err = c.Check(caller.User, []cluster.Request{request}); err == nil {
			estimate.Outlook = c.Outlook(caller.User, request, estimate.Prediction)
		}
	})
	return estimate, err
}
