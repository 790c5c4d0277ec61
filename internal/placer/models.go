package placer

import (
	"context"
	"time"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/control"
)

const trainTimeout = 2 * time.Hour

func (p *Placer) serveModels(server *api.Server) {
	scope := func(in *api.ScopeQuery) cluster.Scope { return cluster.Scope{Category: in.Category, Image: in.Image} }
	page := func(in *api.ScopeQuery) bus.PageRequest { return bus.PageRequest{Scope: scope(in), Cursor: in.Cursor} }
	body := func(in *api.ScopeInput) cluster.Scope { return in.Body }

	api.ListModels.Serve(server, forward(p, bus.Models, askTimeout, page))
	api.GetModel.Serve(server, forward(p, bus.ModelDetail, askTimeout, scope))
	api.Train.Serve(server, forward(p, bus.Train, trainTimeout, body))
	api.RollBack.Serve(server, forward(p, bus.RollBack, askTimeout, body))
	api.ExportRuns.Serve(server, forward(p, bus.ExportRuns, askTimeout, page))
	api.GetSeries.Serve(server, p.series)
	api.Predict.Serve(server, p.predict)
	api.ImportRuns.Serve(server, p.importRuns)
	api.ListCategories.Serve(server, func(context.Context, api.Caller, *api.None) (list api.Categories, err error) {
		for _, category := range cluster.Categories() {
			list.Categories = append(list.Categories, api.Category{Name: category, Params: category.Params()})
		}
		return list, nil
	})
}

// forward returns a handler that passes a request on to the agent.
func forward[In, M, R any](p *Placer, topic bus.Topic[M, R], timeout time.Duration, message func(*In) M) func(context.Context, api.Caller, *In) (R, error) {
	return func(ctx context.Context, _ api.Caller, in *In) (R, error) {
		return askAgent(ctx, p, topic, timeout, message(in))
	}
}

func askAgent[M, R any](ctx context.Context, p *Placer, topic bus.Topic[M, R], timeout time.Duration, message M) (R, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return topic.Ask(ctx, p.conn, message)
}

func (p *Placer) series(ctx context.Context, _ api.Caller, in *api.SeriesQuery) (cluster.SeriesPage, error) {
	return askAgent(ctx, p, bus.History, askTimeout, cluster.SeriesQuery{
		Host: in.Host, VM: in.VM, From: in.From, Until: in.Until, Step: cluster.Seconds(in.Step), Metrics: in.Metrics, Cursor: in.Cursor,
	})
}

func (p *Placer) predict(ctx context.Context, _ api.Caller, in *api.PredictInput) (cluster.Prediction, error) {
	request := cluster.Request{Workload: in.Body.Workload, Kind: in.Body.Kind, Repeatable: in.Body.Repeatable}
	if err := request.Workload.Validate(); err != nil {
		return cluster.Prediction{}, api.Refuse("%v", err)
	}
	question := cluster.Question{Workload: request.Workload, Repeatable: request.MayRepeat()}
	p.read(func(c *control.Control) { question.HostTypes = c.HostTypes(request.KindOrDefault()) })
	if len(question.HostTypes) == 0 {
		return cluster.Prediction{}, api.Refuse("no host has a driver for tasks of kind %s", request.KindOrDefault())
	}
	answers, err := askAgent(ctx, p, bus.Predict, sizeTimeout, []cluster.Question{question})
	if err != nil {
		return cluster.Prediction{}, err
	}
	if answers[0].Refusal != "" {
		return cluster.Prediction{}, api.Refuse("%s", answers[0].Refusal)
	}
	return answers[0].Prediction, nil
}

func (p *Placer) importRuns(ctx context.Context, _ api.Caller, in *api.ImportInput) (imported api.Imported, err error) {
	for chunk := range bus.Chunks(in.Body.Runs) {
		added, err := askAgent(ctx, p, bus.ImportRuns, askTimeout, chunk)
		if err != nil {
			return imported, err
		}
		imported.New += added
	}
	return imported, nil
}
