package predict

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/snugvm/snug/internal/calib"
	"github.com/snugvm/snug/internal/cluster"
)

const (
	// MinRuns is how many runs an image or a category needs for nets of its own.
	MinRuns = 10
	// keptRuns bounds a history: models are trained on the newest runs only.
	keptRuns = 1500
)

// model is a fit for each quantity that had been measured when it was trained.
type model struct {
	TrainedAt time.Time        `json:"trained_at,omitzero"`
	Fits      [quantities]*fit `json:"fits"`
}

// saved is the part of a history that cannot be had again from its runs.
type saved struct {
	cluster.Scope
	// Params are the names that the image uses.
	Params   []string `json:"params,omitempty"`
	Model    *model   `json:"model,omitempty"`
	Previous *model   `json:"previous,omitempty"`
	// RefitRuns is how many runs there were at the last refit, whether or not its model was kept.
	RefitRuns  int              `json:"refit_runs"`
	Comparison calib.Comparison `json:"comparison,omitzero"`
}

// history is all that is known of one image or one category. The predictor's lock guards it.
type history struct {
	saved
	records []*record // oldest first
	// runs counts all of the user's runs that taught it something, and starterRuns the others.
	runs, starterRuns int
	// estimators belong to Model. They are built when first needed, so that loading runs is quick.
	estimators *[quantities]*estimator
	described  atomic.Pointer[description]
	// training is held throughout a refit, without the predictor's lock.
	training sync.Mutex
}

func (h *history) add(r *record) {
	h.records = last(append(h.records, r), keptRuns)
	if h.estimators != nil {
		for _, e := range h.estimators {
			if e != nil {
				e.observe(r)
			}
		}
	}
}

func (h *history) use(m *model) { h.Model, h.estimators = m, nil }

func (h *history) buildEstimators() {
	if h.Model == nil || h.estimators != nil {
		return
	}
	h.estimators = new([quantities]*estimator)
	for q, f := range h.Model.Fits {
		if f != nil {
			h.estimators[q] = newEstimator(f, quantity(q), h.records)
		}
	}
}

func (h *history) trainable() bool { return h.runs >= MinRuns || h.starterRuns > 0 }

// untrained reports whether a prediction must wait for a refit.
func (h *history) untrained() bool {
	return h.trainable() && (h.Model == nil || h.runs >= MinRuns && h.RefitRuns < MinRuns)
}

// due reports whether the runs that a model would be trained on have changed by a tenth.
func (h *history) due() bool {
	return h.runs >= MinRuns && (h.untrained() || 10*(h.runs-h.RefitRuns) >= min(h.RefitRuns+h.starterRuns, keptRuns))
}

// kind names the model that the history gives.
func (h *history) kind() cluster.Model {
	switch enough := h.runs >= MinRuns; {
	case h.Image != "" && enough:
		return cluster.ModelImage
	case h.Image != "":
		return cluster.ModelHistory
	case enough:
		return cluster.ModelCategory
	}
	return cluster.ModelStarter
}

// source returns the history's best knowledge of a quantity.
func (h *history) source(q quantity, speeds calib.Speeds) source {
	if h.estimators != nil && h.estimators[q] != nil && h.estimators[q].measured() && h.trainable() {
		return source{h.estimators[q], h.kind()}
	}
	// A quantity that the model lacks can only have been measured lately.
	if records := knowing(last(h.records, 2*MinRuns), q); len(records) > 0 && h.Image != "" {
		if e := newEstimator(plainFit(records, q, speeds), q, records); e.measured() {
			return source{e, cluster.ModelHistory}
		}
	}
	return source{}
}
