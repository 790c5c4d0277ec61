package predict

import (
	"math"
	"slices"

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
	histories := p.histories()
	p.mutex.RUnlock()
	statuses := make([]cluster.ModelStatus, len(histories))
	for i, h := range histories {
		statuses[i] = p.detailOf(h).ModelStatus
	}
	slices.SortFunc(statuses, func(a, b cluster.ModelStatus) int { return compareScopes(a.Scope, b.Scope) })
	return statuses
}

// Detail describes a model, and tries it on its recent runs. Each is sized
// from the runs before it, by the one net that was not trained on it.
func (p *Predictor) Detail(scope cluster.Scope) (cluster.ModelDetail, error) {
	p.mutex.RLock()
	h, err := p.historyOf(scope)
	p.mutex.RUnlock()
	if err != nil {
		return cluster.ModelDetail{}, err
	}
	detail := p.detailOf(h)
	detail.Trials, detail.Periods = slices.Clone(detail.Trials), slices.Clone(detail.Periods)
	return detail, nil
}

// description is a model's detail, which holds until the model or its runs change.
type description struct {
	cluster.ModelDetail
	of *model
}

func (p *Predictor) detailOf(h *history) cluster.ModelDetail {
	p.mutex.Lock()
	status := cluster.ModelStatus{Scope: h.Scope, Model: h.kind(), Runs: h.runs + h.starterRuns, CanRollBack: h.Previous != nil}
	records, trained, speeds := h.records, h.Model, p.currentSpeeds()
	p.mutex.Unlock()
	detail := cluster.ModelDetail{ModelStatus: status}
	if trained == nil {
		return detail
	}
	if known := h.described.Load(); known != nil && known.of == trained && known.Runs == status.Runs {
		return known.ModelDetail
	}

	trials := trained.trials(records, detail.Model, speeds)
	detail.TrainedAt, detail.Score = trained.TrainedAt, score(trials)
	for _, trial := range trials {
		if trial.PeakMemoryBytes > 0 {
			detail.Trials = append(detail.Trials, trial.Trial)
		}
	}
	for period := range slices.Chunk(trials, periodRuns) {
		detail.Periods = append(detail.Periods, cluster.Period{Until: period[len(period)-1].FinishedAt, Runs: len(period), Score: score(period)})
	}
	h.described.Store(&description{detail, trained})
	return detail
}

type trial struct {
	cluster.Trial // without a peak, if that is unknown
	runtimeError  cluster.Maybe
}

func (m *model) trials(records []*record, kind cluster.Model, speeds calib.Speeds) []trial {
	var whole *estimator
	if f := m.Fits[memory]; f != nil {
		whole = newEstimator(f, memory, records)
	}
	recent := last(records[min(MinRuns/2, len(records)):], trialRuns)
	trials := make([]trial, len(recent))
	for i, run := range recent {
		trials[i].FinishedAt = run.finishedAt
		if f := m.Fits[runtime]; f != nil {
			trials[i].runtimeError = cluster.Known(math.Abs(math.Expm1(f.onHostType(run.hostType.Value(), speeds) - f.precedentOf(run, runtime).residual)))
		}
		if whole == nil || !run.knows(memory) {
			continue
		}
		size, peak := source{whole.before(run), kind}.memorySizes(run.configuration, true, 0)[0], math.Round(math.Exp(run.amounts[memory]))
		// A run that was killed below the predicted size leaves open whether that would have done.
		if !run.killed || peak > size {
			trials[i].PredictedMemoryBytes, trials[i].PeakMemoryBytes = size, peak
		}
	}
	return trials
}

// before returns an estimator that knows neither the run nor any after it, or nil if that leaves no precedent.
func (e *estimator) before(run *record) *estimator {
	earlier := slices.IndexFunc(e.precedents, func(p precedent) bool { return p.record == run })
	blind := *e.fit
	if len(blind.Nets) > 0 {
		blind.Nets = slices.Repeat([]net{blind.Nets[run.fold]}, folds)
	}
	if before := (&estimator{&blind, e.quantity, e.precedents[:max(earlier, 0)]}); before.measured() {
		return before
	}
	return nil
}

func score(trials []trial) cluster.Score {
	var memoryErrors, runtimeErrors []float64
	failures := 0.0
	for _, trial := range trials {
		if trial.PeakMemoryBytes > 0 {
			memoryErrors = append(memoryErrors, math.Abs(trial.PredictedMemoryBytes/trial.PeakMemoryBytes-1))
		}
		if trial.PeakMemoryBytes > trial.PredictedMemoryBytes {
			failures++
		}
		if runtimeError, ok := trial.runtimeError.Get(); ok {
			runtimeErrors = append(runtimeErrors, runtimeError)
		}
	}
	return cluster.Score{MemoryError: Median(memoryErrors), RuntimeError: Median(runtimeErrors), FailureRate: cluster.Known(failures / float64(len(memoryErrors)))}
}

// Median sorts values and returns the middle one, which is unknown if there are none.
func Median(values []float64) cluster.Maybe {
	if len(values) == 0 {
		return cluster.Maybe{}
	}
	slices.Sort(values)
	return cluster.Known(values[len(values)/2])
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
