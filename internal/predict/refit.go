package predict

import (
	"context"
	"fmt"
	"maps"
	"math"
	"reflect"
	goruntime "runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/snugvm/snug/internal/calib"
	"github.com/snugvm/snug/internal/cluster"
)

// Due lists the models whose runs have changed by a tenth since they were last refitted.
func (p *Predictor) Due() []cluster.Scope {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	maps.DeleteFunc(p.grown, func(h *history, _ bool) bool { return !h.due() })
	return scopes(slices.Collect(maps.Keys(p.grown)), (*history).due)
}

// Trainable lists every model that has runs enough to be trained.
func (p *Predictor) Trainable() []cluster.Scope {
	p.mutex.RLock()
	defer p.mutex.RUnlock()
	return scopes(p.histories(), (*history).trainable)
}

// Refit trains new models, and puts each to use if it is no worse than the
// old one on recent runs that neither saw. Predictions go on meanwhile.
func (p *Predictor) Refit(ctx context.Context, scopes []cluster.Scope) ([]cluster.Training, error) {
	histories := make([]*history, len(scopes))
	for i, scope := range scopes {
		var err error
		if histories[i], err = p.compareHostTypes(scope); err != nil {
			return nil, err
		}
	}
	p.mutex.Lock()
	speeds := p.currentSpeeds()
	p.mutex.Unlock()

	trainings := make([]cluster.Training, len(scopes))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(goruntime.GOMAXPROCS(0))
	for i, h := range histories {
		group.Go(func() (err error) {
			trainings[i], err = p.refit(ctx, h, speeds, (*history).trainable)
			return err
		})
	}
	return trainings, group.Wait()
}

// compareHostTypes brings up to date what an image's runs say of the host types' speeds.
func (p *Predictor) compareHostTypes(scope cluster.Scope) (*history, error) {
	p.mutex.RLock()
	h, err := p.historyOf(scope)
	if err != nil || h.Image == "" {
		p.mutex.RUnlock()
		return h, err
	}
	records := knowing(h.records, runtime)
	p.mutex.RUnlock()

	// Only a task that keeps a core busy shows how fast the core is.
	if len(records) == 0 || slowing(records, runtime) < 0.75 {
		return h, nil
	}
	encoding := newEncoding(records, false)
	var timings []calib.Timing
	for _, record := range records {
		if inputs, _ := encoding.encode(record.configuration); record.hostType != missing {
			timings = append(timings, calib.Timing{HostType: record.hostType.Value(), Inputs: inputs[:encoding.params()], LogSeconds: record.amounts[runtime]})
		}
	}
	if comparison := calib.Compare(timings); len(comparison.HostTypes) > 0 {
		p.mutex.Lock()
		defer p.mutex.Unlock()
		h.Comparison, p.speedsStale, p.unsaved[h] = comparison, true, true
	}
	return h, nil
}

// refit trains a history's model if it is still wanted once no one else is training it.
func (p *Predictor) refit(ctx context.Context, h *history, speeds calib.Speeds, wanted func(*history) bool) (cluster.Training, error) {
	h.training.Lock()
	defer h.training.Unlock()
	p.mutex.RLock()
	records, runs, newRuns, old, isWanted := h.records, h.runs, h.runs-h.RefitRuns, h.Model, wanted(h)
	if h.untrained() {
		old = nil
	}
	training := cluster.Training{Scope: h.Scope, Runs: runs + h.starterRuns}
	p.mutex.RUnlock()
	if !isWanted {
		return training, nil
	}

	candidate, err := p.trainModel(ctx, records, speeds)
	if err != nil {
		return training, fmt.Errorf("training the model of %s: %w", name(h.Scope), err)
	}
	training.Replaced = candidate.keepBetterOf(old, last(records, max(newRuns, judgedRuns)), speeds)

	p.mutex.Lock()
	defer p.mutex.Unlock()
	h.RefitRuns, p.unsaved[h] = runs, true
	if training.Replaced {
		candidate.TrainedAt, h.Previous = p.now(), old
		h.use(candidate)
	}
	return training, nil
}

func name(scope cluster.Scope) string {
	if scope.Image != "" {
		return fmt.Sprintf("image %q", scope.Image)
	}
	return "category " + string(scope.Category)
}

func (p *Predictor) trainModel(ctx context.Context, records []*record, speeds calib.Speeds) (*model, error) {
	var trained model
	var group errgroup.Group
	for q := range quantities {
		if known := knowing(records, q); len(known) > 0 {
			group.Go(func() (err error) {
				trained.Fits[q], err = trainedFit(ctx, known, q, speeds, p.seed)
				return err
			})
		}
	}
	return &trained, group.Wait()
}

// judgedRuns is the fewest recent runs that two models are compared on.
const judgedRuns = 30

// keepBetterOf goes back to each of the old model's fits that beats m's on the
// recent runs. It reports whether anything new is left.
func (m *model) keepBetterOf(old *model, recent []*record, speeds calib.Speeds) bool {
	if old == nil {
		return true
	}
	for q := range quantities {
		before, after := old.Fits[q], m.Fits[q]
		if after == nil || reflect.DeepEqual(before, after) ||
			before != nil && len(before.Nets) > 0 && after.errorOn(recent, q, speeds) > before.errorOn(recent, q, speeds) {
			m.Fits[q] = before
		}
	}
	return m.Fits != old.Fits
}

// errorOn adds up the absolute errors on some runs, each by the net that never saw it.
func (f *fit) errorOn(records []*record, q quantity, speeds calib.Speeds) float64 {
	total := 0.0
	for _, record := range knowing(records, q) {
		residual := f.precedentOf(record, q).residual - f.onHostType(record.hostType.Value(), speeds)
		if !record.killed || residual > 0 {
			total += math.Abs(residual)
		}
	}
	return total
}

// Rollback puts the model before the last replacement back to use. Another call undoes that.
func (p *Predictor) Rollback(scope cluster.Scope) error {
	p.mutex.RLock()
	h, err := p.historyOf(scope)
	p.mutex.RUnlock()
	if err != nil {
		return err
	}
	h.training.Lock()
	defer h.training.Unlock()
	p.mutex.Lock()
	defer p.mutex.Unlock()
	earlier := h.Previous
	if earlier == nil {
		return fmt.Errorf("%s has no earlier model", name(h.Scope))
	}
	h.Previous, h.RefitRuns, p.unsaved[h] = h.Model, h.runs, true
	h.use(earlier)
	return nil
}
