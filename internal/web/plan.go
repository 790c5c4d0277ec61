package web

import (
	"strings"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/control"
	"github.com/snugvm/snug/internal/plan"
	"github.com/snugvm/snug/internal/sim"
)

// mostRows bounds each table of a page.
const mostRows = 200

// changeView is a plan as the live page and the reports all show it.
type changeView struct {
	Hosts   excerpt[plan.HostChange]
	Moves   excerpt[waveMove]
	Count   int // of the moves
	Verdict *sim.Verdict
	// amount writes an amount in the unit that its dimension was given in.
	amount func(dimension string, amount float64) string
}

type waveMove struct {
	cluster.Move
	Wave int
}

func newChangeView(hosts []plan.HostChange, steps cluster.Steps, verdict *sim.Verdict, most int) changeView {
	var moves []waveMove
	for i, wave := range steps {
		for _, move := range wave {
			moves = append(moves, waveMove{move, i + 1})
		}
	}
	return changeView{excerptOf(hosts, most), excerptOf(moves, most), len(moves), verdict, cluster.FormatAmount}
}

// Usable writes how much of a dimension the host offers.
func (c changeView) Usable(host plan.HostChange, dimension string) string {
	return c.amount(dimension, host.Usable[dimension]) + " " + dimension
}

// Dimensions are those that the host's VMs take any of, before or after.
func (changeView) Dimensions(host plan.HostChange) (dimensions []string) {
	for _, dimension := range host.Usable.Dimensions() {
		if host.Before.Load[dimension] > 0 || host.After.Load[dimension] > 0 {
			dimensions = append(dimensions, dimension)
		}
	}
	return dimensions
}

type planView struct {
	control.ConsolidationStatus
	Change          changeView
	Blocked, KeptOn excerpt[control.HostReason]
	Actions         []cluster.Action
	Newest, Next    string
}

// Approvable reports whether the plan waits for an operator.
func (p planView) Approvable() bool {
	return p.Plan != nil && p.Plan.ID != "" && p.Plan.Level == control.Approve && p.Plan.Verdict.Accepted && !p.Paused
}

func (v *visit) planPage() (page, error) {
	const actionsPerPage = 20
	status, err := call(v, api.GetConsolidation, api.None{})
	if err != nil {
		return page{}, err
	}
	view := planView{ConsolidationStatus: status}
	if p := status.Plan; p != nil {
		view.Change = newChangeView(p.Hosts, p.Steps, &p.Verdict, mostRows)
		view.Blocked, view.KeptOn = excerptOf(p.Blocked, mostRows), excerptOf(p.KeptOn, mostRows)
	}
	log, err := call(v, api.ListActions, api.Paging{Cursor: v.FormValue("cursor"), Limit: actionsPerPage})
	if view.Actions = log.Actions; log.Next != "" {
		view.Next = v.withQuery("cursor", log.Next) + "#log"
	}
	if v.FormValue("cursor") != "" {
		view.Newest = "/plan#log"
	}
	return page{template: "plan", Title: "Plan", Section: "Plan", Live: true, Data: view}, err
}

func (v *visit) approve() outcome {
	_, err := call(v, api.ApplyPlan, api.PlanPath{ID: v.FormValue("id")})
	return outcome{"/plan", notice{Text: "The plan was approved, and its moves are starting."}, err}
}

func (v *visit) switched() api.Switch { return api.Switch{On: v.FormValue("on") == "true"} }

func (v *visit) pause() outcome {
	_, err := call(v, api.Pause, api.PauseSwitch{Body: v.switched()})
	if v.switched().On {
		return outcome{"/plan", notice{Text: "Paused: no move starts, and no host is switched off."}, err}
	}
	return outcome{"/plan", notice{Text: "Resumed."}, err}
}

func (v *visit) drain() outcome {
	host := strings.TrimSpace(v.FormValue("host"))
	err := cluster.ValidateName(host)
	if err == nil {
		_, err = call(v, api.Drain, api.HostSwitch{HostPath: api.HostPath{Name: host}, Body: v.switched()})
	} else {
		err = &cluster.FieldError{Key: "host", Err: err}
	}
	text := host + " takes work again."
	if v.switched().On {
		text = host + " takes no new work, and the next plan will empty it."
	}
	return outcome{pageOrHome(v.FormValue("next")), notice{Text: text}, err}
}
