package predict

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/snugvm/snug/internal/calib"
	"github.com/snugvm/snug/internal/cluster"
)

const (
	trialRuns  = 100
	periodRuns = 20
)

// Models describes every category's model and every image's, in the order of their categories and names.
func (p *Predictor) Models() []cluster.ModelStatus {
	p.mutex.RLock()
	all := scopes(p.histories(), func(*history) bool { return true })
	p.mutex.RUnlock()
	statuses := make([]cluster.ModelStatus, len(all))
	for i, scope := range all {
		detail, _ := p.Detail(scope) // a history is never removed
		statuses[i] = detail.ModelStatus
	}
	return statuses
}

// Detail describes a model, and tries it on its recent runs. Each is sized
// from the runs before it, by the one net that was not trained on it.
func (p *Predictor) Detail(scope cluster.Scope) (cluster.ModelDetail, error) {
	p.mutex.Lock()
	h, err := p.historyOf(scope)
	if err != nil {
		p.mutex.Unlock()
		return cluster.ModelDetail{}, err
	}
	detail := cluster.ModelDetail{ModelStatus: cluster.ModelStatus{Scope: h.Scope, Model: h.kind(), Runs: h.runs + h.starterRuns, CanRollBack: h.Previous != nil}}
	records, trained, speeds := h.records, h.Model, p.currentSpeeds()
	p.mutex.Unlock()

	if trained != nil {
		detail.TrainedAt = trained.TrainedAt
		detail.Trials = trained.trials(records, detail.Model, speeds)
	}
	detail.Score = ScoreTrials(detail.Trials)
	for period := range slices.Chunk(detail.Trials, periodRuns) {
		detail.Periods = append(detail.Periods, cluster.Period{Until: period[len(period)-1].FinishedAt, Runs: len(period), Score: ScoreTrials(period)})
	}
	return detail, nil
}

func (m *model) trials(records []*record, kind cluster.Model, speeds calib.Speeds) []cluster.Trial {
	if m.Fits[memory] == nil {
		return nil
	}
	var trials []cluster.Trial
	whole := newEstimator(m.Fits[memory], memory, records)
	for i := max(len(whole.precedents)-trialRuns, MinRuns/2); i < len(whole.precedents); i++ {
		run, blind := whole.precedents[i].record, *whole.fit
		if len(blind.Nets) > 0 {
			blind.Nets = slices.Repeat([]net{blind.Nets[run.fold]}, folds)
		}
		before := source{&estimator{&blind, memory, whole.precedents[:i]}, kind}
		trial := cluster.Trial{
			Run: run.id, FinishedAt: run.finishedAt, Model: kind, Outcome: run.outcome(),
			PredictedMemoryBytes: before.memorySizes(run.configuration, true)[0],
			PeakMemoryBytes:      cluster.Known(math.Round(math.Exp(run.amounts[memory]))),
			RuntimeSeconds:       cluster.Known(math.Exp(run.amounts[runtime])),
		}
		if f := m.Fits[runtime]; f != nil {
			trial.PredictedRuntimeSeconds = cluster.Known(math.Exp(f.precedentOf(run, runtime).expected + f.onHostType(run.hostType.Value(), speeds)))
		}
		trials = append(trials, trial)
	}
	return trials
}

func (r *record) outcome() cluster.Outcome {
	switch {
	case r.killed:
		return cluster.OutcomeOutOfMemory
	case r.service:
		return cluster.OutcomeExpired
	}
	return cluster.OutcomeSucceeded
}

// ScoreTrials sums up how predictions compared with what was used.
func ScoreTrials(trials []cluster.Trial) cluster.Score {
	var memoryErrors, runtimeErrors, failures []float64
	for _, trial := range trials {
		// A run that was killed below the predicted size leaves open whether that would have done.
		killed := trial.Outcome == cluster.OutcomeOutOfMemory
		if peak, ok := trial.PeakMemoryBytes.Get(); ok && peak > trial.PredictedMemoryBytes {
			failures = append(failures, 1)
		} else if ok && !killed {
			failures = append(failures, 0)
		}
		if peak := trial.PeakMemoryBytes.Or(0); peak > 0 && !killed {
			memoryErrors = append(memoryErrors, math.Abs(trial.PredictedMemoryBytes/peak-1))
		}
		if seconds, predicted := trial.RuntimeSeconds.Or(0), trial.PredictedRuntimeSeconds.Or(0); seconds > 0 && predicted > 0 {
			runtimeErrors = append(runtimeErrors, math.Abs(predicted/seconds-1))
		}
	}
	return cluster.Score{MemoryError: median(memoryErrors), RuntimeError: median(runtimeErrors), FailureRate: cluster.Known(stat.Mean(failures, nil))}
}

func median(values []float64) cluster.Maybe {
	if len(values) == 0 {
		return cluster.Maybe{}
	}
	slices.Sort(values)
	return cluster.Known(stat.Quantile(0.5, stat.Empirical, values, nil))
}

// Speeds returns how fast each host type is against a typical one.
func (p *Predictor) Speeds() map[string]float64 {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	speeds := map[string]float64{}
	for name, log := range p.currentSpeeds() {
		speeds[name] = math.Exp(log)
	}
	return speeds
}
