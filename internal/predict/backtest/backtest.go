// Package backtest replays a history of runs through the predictor: it
// predicts each run, then reveals it, and adds up what the sizes wasted.
package backtest

import (
	"context"
	"fmt"
	"slices"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/predict"
)

// Options configure a [Replay].
type Options struct {
	Predictor predict.Options
	// History is known from the start.
	History []cluster.Run
	// Batch is how many of an image's outcomes are revealed at a time, after its
	// first [predict.MinRuns], which come one by one. With 0, none is revealed.
	Batch int
	// Progress, if set, is called after each run.
	Progress func()
}

// Result is the outcome of a replay.
type Result struct {
	// Runs holds a prediction for each run, in order.
	Runs []Prediction `json:"runs"`
	// Images are in the order of their first runs.
	Images []Summary `json:"images"`
	Total  Summary   `json:"total"`
}

// Prediction is what was said of one run before its outcome was known. It holds nothing of that outcome.
type Prediction struct {
	Model cluster.Model `json:"model"`
	// MemoryBytes holds the first size, and then the retry sizes.
	MemoryBytes []float64 `json:"memory_bytes"`
	// Runtime is the median on the run's host type; 0 is unknown.
	Runtime cluster.Seconds `json:"runtime_s"`
}

// Replay predicts the runs in order. Models are refitted by the agent's rule, [predict.Predictor.Due].
func Replay(ctx context.Context, runs []cluster.Run, options Options) (*Result, error) {
	r := replay{predictor: predict.New(options.Predictor), images: map[string]*image{}, seen: map[string]bool{}}
	if err := r.reveal(ctx, slices.DeleteFunc(slices.Clone(options.History), r.repeats)); err != nil {
		return nil, err
	}
	result := &Result{Runs: make([]Prediction, len(runs))}
	for i, run := range runs {
		prediction, err := r.predict(&run)
		if err != nil {
			return nil, fmt.Errorf("run %d: %w", i+1, err)
		}
		result.Runs[i] = prediction
		image := r.image(run.Image)
		if !r.repeats(run) {
			r.score(image, &run, prediction)
			if options.Batch > 0 {
				image.waiting = append(image.waiting, run)
			}
		}
		if image.revealed < predict.MinRuns || len(image.waiting) >= options.Batch {
			if err := r.reveal(ctx, image.waiting); err != nil {
				return nil, err
			}
			image.waiting = image.waiting[:0]
		}
		if options.Progress != nil {
			options.Progress()
		}
	}
	result.Images, result.Total = r.summaries()
	return result, nil
}

type replay struct {
	predictor *predict.Predictor
	images    map[string]*image
	tallies   []*tally // in the order of the images' first runs
	seen      map[string]bool
}

// repeats notes a run, and reports whether it came before. The agent would store it
// once, and to judge it again would be to predict an outcome that is already known.
func (r *replay) repeats(run cluster.Run) bool {
	repeated := r.seen[run.ID]
	r.seen[run.ID] = run.ID != ""
	return repeated
}

type image struct {
	waiting  []cluster.Run // predicted, and not yet revealed
	revealed int
	// largest is the highest peak that has been revealed.
	largest float64
	tally   *tally
}

func (r *replay) image(name string) *image {
	if r.images[name] == nil {
		r.images[name] = &image{}
	}
	return r.images[name]
}

func (r *replay) predict(run *cluster.Run) (Prediction, error) {
	question := cluster.Question{Workload: run.Workload, Repeatable: true, HostTypes: []cluster.HostType{{Name: run.HostType}}}
	answer, err := r.predictor.Predict(question)
	spec := answer.Specs[run.HostType]
	return Prediction{answer.Model, append([]float64{spec.MemoryBytes}, answer.RetryMemoryBytes...), spec.Runtime}, err
}

func (r *replay) reveal(ctx context.Context, runs []cluster.Run) error {
	for _, run := range runs {
		// Each quantity has nets of its own, so leaving out those that are not reported changes no answer.
		// A run without a peak keeps them, so that it is counted as the agent counts it.
		if run.Used.PeakMemoryBytes.Or(0) > 0 {
			run.Used.DiskWriteBytes, run.Used.NetworkBytes = cluster.Maybe{}, cluster.Maybe{}
		}
		r.predictor.Observe(run)
		image := r.image(run.Image)
		image.revealed++
		image.largest = max(image.largest, run.Used.PeakMemoryBytes.Or(0))
	}
	if due := r.predictor.Due(); len(due) > 0 {
		_, err := r.predictor.Refit(ctx, due)
		return err
	}
	return ctx.Err()
}
