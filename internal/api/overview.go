package api

import (
	"time"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/control"
)

// Routes that the web page needs, besides those of the command line.
var (
	GetOverview  = get[OverviewQuery, Overview]("/overview", Viewer, "Sum up the cluster, and describe some of its hosts")
	EstimateTask = post[EstimateInput, Estimate]("/estimates", User, "Size a task and say when it would start, without submitting it")
	CreateLink   = post[LinkInput, SignInLink]("/links", Viewer, "Make a link that signs one browser in with this token")
)

// OverviewQuery selects and orders hosts, and says which of them to describe in full.
type OverviewQuery struct {
	Search string `query:"search" doc:"Part of the name, in any letter case."`
	State  string `query:"state" enum:"up,drain,off,lost"`
	Order  string `query:"order" enum:"name,fullest,emptiest"`
	Offset int    `query:"offset" minimum:"0"`
	Limit  int    `query:"limit" minimum:"0" maximum:"100"`
}

// Overview is the whole cluster in brief.
type Overview struct {
	Totals  control.Totals       `json:"totals"`
	Saved   control.Savings      `json:"saved"`
	History []control.Totals     `json:"history" doc:"Earlier totals, of up to a day, since the placer started."`
	Glances []control.Glance     `json:"glances" doc:"Every host selected, in order."`
	Hosts   []control.HostStatus `json:"hosts" doc:"Those from offset on, with their VMs."`
}

// EstimateInput is the input of [EstimateTask].
type EstimateInput struct{ Body EstimateRequest }

// EstimateRequest is as much of a task as decides its size and start.
type EstimateRequest struct {
	PredictRequest
	Lease       cluster.Seconds `json:"lease_s,omitempty" minimum:"0"`
	Routers     int             `json:"routers,omitempty" minimum:"0" maximum:"32" doc:"How many a lab has."`
	CPU         float64         `json:"cpu,omitempty" minimum:"0" doc:"In place of the prediction."`
	MemoryBytes float64         `json:"memory_bytes,omitempty" minimum:"0" doc:"In place of the prediction."`
}

// Resources returns the amounts that are given.
func (r *EstimateRequest) Resources() cluster.Resources {
	given := cluster.Resources{}
	for dimension, amount := range (cluster.Resources{cluster.CPU: r.CPU, cluster.Memory: r.MemoryBytes}) {
		if amount > 0 {
			given[dimension] = amount
		}
	}
	return given
}

// Estimate is what would become of a task.
type Estimate struct {
	Prediction cluster.Prediction `json:"prediction"`
	control.Outlook
}

// LinkInput is the input of [CreateLink]. The client fills it in.
type LinkInput struct {
	Authorization string `header:"Authorization" hidden:"true"`
}

// SignInLink works once, and not after it expires.
type SignInLink struct {
	Path      string    `json:"path"`
	ExpiresAt time.Time `json:"expires_at"`
}
