package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/predict"
)

func (a *Agent) predict(_ context.Context, questions []cluster.Question) ([]bus.Answer, error) {
	// A prediction may train a model that was lacking.
	defer a.saves.raise()
	answers := make([]bus.Answer, len(questions))
	for i, question := range questions {
		prediction, err := a.predictor.Predict(question)
		if err != nil {
			answers[i].Refusal = err.Error()
			continue
		}
		answers[i].Prediction = prediction
		a.metrics.predictions.WithLabelValues(string(prediction.Model)).Inc()
	}
	return answers, nil
}

func (a *Agent) admit(_ context.Context, workloads []cluster.Workload) (bus.Nothing, error) {
	if err := a.predictor.Admit(workloads...); err != nil {
		return bus.Nothing{}, bus.Refuse(err)
	}
	return bus.Nothing{}, a.save()
}

// save commits what the predictor has changed, if anything. Saves take
// turns, so one commit serves all who came during the one before.
func (a *Agent) save() error { return a.predictor.Save(a.store.PutModels) }

// refitsAtOnce is how many models are trained between saves, which bounds what a crash loses.
const refitsAtOnce = 32

func (a *Agent) refit(scopes []cluster.Scope) (trainings []cluster.Training, err error) {
	for some := range slices.Chunk(scopes, refitsAtOnce) {
		done, err := a.predictor.Refit(a.ctx, some)
		if err = errors.Join(err, a.save()); err != nil {
			return nil, err
		}
		for _, training := range done {
			a.metrics.trainings.WithLabelValues(strconv.FormatBool(training.Replaced)).Inc()
		}
		trainings = append(trainings, done...)
	}
	return trainings, nil
}

func (a *Agent) refitGrown() error {
	_, err := a.refit(a.predictor.Due())
	return err
}

// trainIfOwed trains every model if a scheduled time has passed since it last did, even while the agent was not running.
func (a *Agent) trainIfOwed(schedule cron.Schedule, now time.Time) error {
	last, err := a.store.LastTraining()
	switch {
	case err != nil:
		return err
	case last.IsZero() || last.After(now):
		// The store is new, or the clock was set back: the schedule counts from here.
		return a.store.SetLastTraining(now)
	case schedule.Next(last).After(now):
		return nil
	}
	trained, err := a.train(a.ctx, cluster.Scope{})
	if err != nil {
		return err
	}
	a.log.Info("trained on schedule", "replaced", trained.Replaced, "kept", trained.Kept)
	return a.store.SetLastTraining(now)
}

func (a *Agent) train(_ context.Context, scope cluster.Scope) (trained bus.Trained, err error) {
	if scope, err = a.find(scope); err != nil {
		return trained, err
	}
	scopes := slices.DeleteFunc(a.predictor.Trainable(), func(model cluster.Scope) bool { return !covers(scope, model) })
	if len(scopes) == 0 && scope != (cluster.Scope{}) {
		return trained, bus.Refuse(fmt.Errorf("there is nothing to train yet: a model needs %d runs", predict.MinRuns))
	}
	trainings, err := a.refit(scopes)
	for _, training := range trainings {
		if training.Replaced {
			trained.Replaced++
		}
	}
	trained.Kept, trained.Models = len(trainings)-trained.Replaced, firstChunk(trainings)
	return trained, err
}

func (a *Agent) models(_ context.Context, request bus.PageRequest) (page bus.Page[cluster.ModelStatus], err error) {
	scope, err := a.find(request.Scope)
	if err != nil {
		return page, err
	}
	passed, err := parseCursor(request.Cursor)
	if err != nil {
		return page, err
	}
	models := slices.DeleteFunc(a.predictor.Models(), func(model cluster.ModelStatus) bool { return !covers(scope, model.Scope) })
	models = models[min(int(passed), len(models)):]
	if page.Items = firstChunk(models); len(page.Items) < len(models) {
		page.Next = strconv.Itoa(int(passed) + len(page.Items))
	}
	return page, nil
}

func (a *Agent) modelDetail(_ context.Context, scope cluster.Scope) (detail cluster.ModelDetail, err error) {
	if scope, err = a.find(scope); err != nil {
		return detail, err
	}
	if detail, err = a.predictor.Detail(scope); err != nil {
		return detail, bus.Refuse(err)
	}
	return detail, nil
}

func (a *Agent) rollBack(ctx context.Context, scope cluster.Scope) (status cluster.ModelStatus, err error) {
	if scope, err = a.find(scope); err != nil {
		return status, err
	}
	if err := a.predictor.Rollback(scope); err != nil {
		return status, bus.Refuse(err)
	}
	detail, err := a.modelDetail(ctx, scope)
	return detail.ModelStatus, errors.Join(err, a.save())
}

// find completes a scope, or refuses one that names nothing. A lone Image may also be a category's name.
func (a *Agent) find(scope cluster.Scope) (found cluster.Scope, err error) {
	found = scope
	if scope.Image != "" {
		found, err = a.predictor.Find(scope.Image)
	} else if scope.Category != "" {
		err = scope.Category.Validate()
	}
	if err == nil && scope.Category != "" && found != scope {
		err = fmt.Errorf("category %s has no image %q", scope.Category, scope.Image)
	}
	if err != nil {
		return found, bus.Refuse(err)
	}
	return found, nil
}

// covers reports whether a scope selects an image's or a category's model or runs.
func covers(scope, other cluster.Scope) bool {
	if scope.Image != "" {
		return scope.Image == other.Image
	}
	return scope.Category == "" || scope.Category == other.Category
}
