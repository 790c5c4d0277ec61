package web

import (
	"cmp"
	"math"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format/chart"
)

type modelsView struct {
	Images, Categories []cluster.ModelStatus
	Next               string
}

func (v *visit) modelsPage() (page, error) {
	models, err := call(v, api.ListModels, api.ScopeQuery{Cursor: v.FormValue("cursor")})
	var view modelsView
	for _, model := range models.Items {
		if model.Image != "" {
			view.Images = append(view.Images, model)
		} else {
			view.Categories = append(view.Categories, model)
		}
	}
	if models.Next != "" {
		view.Next = v.withQuery("cursor", models.Next)
	}
	return page{template: "models", Title: "Models", Section: "Models", Data: view}, err
}

type modelView struct {
	cluster.ModelDetail
	Charts []chart.Plot
}

func (v *visit) scope() cluster.Scope {
	return cluster.Scope{Category: cluster.Category(v.FormValue("category")), Image: v.FormValue("image")}
}

func (v *visit) modelPage() (page, error) {
	scope := v.scope()
	detail, err := call(v, api.GetModel, api.ScopeQuery{Category: scope.Category, Image: scope.Image})
	view := modelView{detail, slices.Concat(trialCharts(detail.Trials), scoreCharts(detail.Periods))}
	return page{template: "model", Title: cmp.Or(scope.Image, string(scope.Category)), Section: "Models", Data: view}, err
}

const noTrials = "No run has been set beside a prediction yet."

// trialCharts set predicted memory against used: one against the other, and run by run.
func trialCharts(trials []cluster.Trial) []chart.Plot {
	enough := chart.Series{Name: "enough", Tone: chart.Strong, Mark: chart.Dots}
	short := chart.Series{Name: "too little", Tone: chart.Bad, Mark: chart.Dots}
	predicted := chart.Series{Name: "predicted", Tone: chart.Soft, Mark: chart.Dots}
	used := chart.Series{Name: "used", Tone: chart.Strong, Mark: chart.Dots}
	exact := chart.Series{Name: "exact", Tone: chart.Muted, Mark: chart.Dashed}
	least, most := math.Inf(1), 0.0
	for i, trial := range trials {
		against := &enough
		if trial.PredictedMemoryBytes < trial.PeakMemoryBytes {
			against = &short
		}
		size, peak := math.Log2(max(trial.PredictedMemoryBytes, humanize.MiByte)), math.Log2(max(trial.PeakMemoryBytes, humanize.MiByte))
		against.Points = append(against.Points, chart.Point{X: peak, Y: size})
		predicted.Points = append(predicted.Points, chart.Point{X: float64(i + 1), Y: size})
		used.Points = append(used.Points, chart.Point{X: float64(i + 1), Y: peak})
		least, most = min(least, peak), max(most, peak)
		exact.Points = []chart.Point{{X: least, Y: least}, {X: most, Y: most}}
	}
	return []chart.Plot{
		{Title: "Predicted against used", XLabel: "peak memory used", X: chart.Doublings, Y: chart.Doublings, Series: []chart.Series{exact, enough, short}, Empty: noTrials},
		{Title: "Memory, run by run", XLabel: "runs, oldest first", X: chart.Count, Y: chart.Doublings, Series: []chart.Series{predicted, used}, Empty: noTrials},
	}
}

func scoreCharts(periods []cluster.Period) []chart.Plot {
	series := func(name string, tone chart.Tone, share func(cluster.Period) cluster.Maybe) chart.Series {
		runs := 0
		return chart.Series{Name: name, Tone: tone, Mark: chart.Line, Points: chart.Points(periods, func(period cluster.Period) (x, y float64) {
			runs += period.Runs
			return float64(runs), float(share(period))
		})}
	}
	plot := func(title string, series ...chart.Series) chart.Plot {
		return chart.Plot{Title: title, XLabel: "runs, oldest first", X: chart.Count, Y: chart.Share, Series: series, Empty: noTrials}
	}
	return []chart.Plot{
		plot("Median error",
			series("memory, with its margin", chart.Strong, func(p cluster.Period) cluster.Maybe { return p.MemoryError }),
			series("run time", chart.Warn, func(p cluster.Period) cluster.Maybe { return p.RuntimeError })),
		plot("Runs that needed more memory", series("failures", chart.Bad, func(p cluster.Period) cluster.Maybe { return p.FailureRate })),
	}
}

func (v *visit) train() outcome {
	scope := v.scope()
	trained, err := call(v, api.Train, api.ScopeInput{Body: scope})
	text := "There are too few runs to train on."
	if trained.Replaced > 0 {
		text = "The model was retrained."
	} else if trained.Kept > 0 {
		text = "The present model stays: it did better on recent runs than a new one."
	}
	return outcome{modelURL(scope.Category, scope.Image), notice{Text: text}, err}
}

func (v *visit) rollBack() outcome {
	scope := v.scope()
	_, err := call(v, api.RollBack, api.ScopeInput{Body: scope})
	return outcome{modelURL(scope.Category, scope.Image), notice{Text: "The previous model is in use again."}, err}
}
