package api

import (
	"time"

	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/cluster"
)

// Routes for what the agent knows. Runs and samples tell of everyone's work, so they are for operators.
var (
	Predict        = post[PredictInput, cluster.Prediction]("/predictions", Viewer, "Size a task for each host type, without submitting it")
	ListCategories = get[None, Categories]("/categories", Viewer, "List the categories and their parameters")
	ListModels     = get[ScopeQuery, bus.Page[cluster.ModelStatus]]("/models", Viewer, "List models")
	GetModel       = get[ScopeQuery, cluster.ModelDetail]("/models/detail", Viewer, "Describe the model of an image or category")
	Train          = post[ScopeInput, bus.Trained]("/models/train", Operator, "Retrain models now")
	RollBack       = post[ScopeInput, cluster.ModelStatus]("/models/rollback", Operator, "Return a model to its previous net")
	ImportRuns     = post[ImportInput, Imported]("/runs", Operator, "Store runs; those already stored are skipped")
	ExportRuns     = get[ScopeQuery, bus.Page[cluster.Run]]("/runs", Operator, "List runs, oldest first")
	GetSeries      = get[SeriesQuery, cluster.SeriesPage]("/samples", Operator, "Read the samples of a host, a VM or everything")
)

// PredictInput is the input of [Predict].
type PredictInput struct{ Body PredictRequest }

// PredictRequest describes a task that is not being submitted.
type PredictRequest struct {
	cluster.Workload
	Kind       cluster.Kind `json:"kind,omitempty" enum:"process,kvm,lxc,router"`
	Repeatable *bool        `json:"repeatable,omitempty"`
}

// Categories gives each category's documented parameters.
type Categories struct {
	Categories []Category `json:"categories"`
}

// Category is one category and its documented parameters.
type Category struct {
	Name   cluster.Category   `json:"name"`
	Params []cluster.ParamDoc `json:"params"`
}

// ScopeQuery selects an image, a category or everything.
type ScopeQuery struct {
	Category cluster.Category `query:"category"`
	Image    string           `query:"image"`
	Cursor   string           `query:"cursor"`
}

// ScopeInput is a [ScopeQuery] as a body.
type ScopeInput struct{ Body cluster.Scope }

// ImportInput is the input of [ImportRuns].
type ImportInput struct{ Body Runs }

// Runs is a list of runs.
type Runs struct {
	Runs []cluster.Run `json:"runs"`
}

// Imported says how many of the runs were new.
type Imported struct {
	New int `json:"new"`
}

// SeriesWindow selects samples in time.
type SeriesWindow struct {
	From    time.Time `query:"from"`
	Until   time.Time `query:"until"`
	Step    float64   `query:"step_s" minimum:"0" doc:"Thin the samples to one point in each such span."`
	Metrics []string  `query:"metrics"`
	Cursor  string    `query:"cursor"`
}

// SeriesQuery is the input of [GetSeries].
type SeriesQuery struct {
	SeriesWindow
	Host string `query:"host"`
	VM   string `query:"vm"`
}
