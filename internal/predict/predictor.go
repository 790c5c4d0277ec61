package predict

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/snugvm/snug/internal/calib"
	"github.com/snugvm/snug/internal/cluster"
)

// Options configure a [Predictor]. The zero value works.
type Options struct {
	// Starter runs let a category answer before the user has run anything in it.
	Starter []cluster.Run
	// Flavours, if any, are the sizes that specs are rounded up to.
	Flavours []Flavour
	Seed     uint64
	// Now stamps a model when it is put to use. No size depends on it.
	Now func() time.Time
}

// Predictor learns from runs and sizes tasks. It is safe for concurrent use.
type Predictor struct {
	flavours []Flavour
	seed     uint64
	now      func() time.Time

	saving sync.Mutex // keeps saves in order

	mutex      sync.RWMutex
	images     map[string]*history
	categories map[cluster.Category]*history
	grown      map[*history]bool // may be due for a refit
	unsaved    map[*history]bool
	benchmarks map[string]float64
	speeds     calib.Speeds // never changed, only replaced
	// speedsStale means that speeds must be learned again before they are used.
	speedsStale bool
}

// New returns a predictor that knows only the starter runs.
func New(options Options) *Predictor {
	p := &Predictor{
		flavours: sortFlavours(options.Flavours), seed: options.Seed, now: options.Now,
		images: map[string]*history{}, categories: map[cluster.Category]*history{},
		grown: map[*history]bool{}, unsaved: map[*history]bool{}, benchmarks: map[string]float64{},
	}
	if p.now == nil {
		p.now = func() time.Time { return time.Time{} }
	}
	for _, category := range cluster.Categories() {
		p.categories[category] = &history{saved: saved{Scope: cluster.Scope{Category: category}}}
	}
	for i := range options.Starter {
		run := &options.Starter[i]
		if general, ok := generalRecord(run); ok && p.categories[run.Category] != nil {
			h := p.categories[run.Category]
			general.fold = uint8(h.starterRuns % folds)
			h.add(&general)
			h.starterRuns++
		}
	}
	return p
}

// generalRecord is what a run teaches its category, which knows only the documented parameters.
func generalRecord(run *cluster.Run) (record, bool) {
	general := *run
	general.Params = cluster.Params{}
	for _, doc := range run.Category.Params() {
		if param, ok := run.Params[doc.Name]; ok {
			general.Params[doc.Name] = param
		}
	}
	return recordOf(&general)
}

// A category learns from each image's first runs and then from a few, so that a busy image does not drown the rest.
const (
	generalFirstRuns = 30
	generalEveryRuns = 50
)

// Observe learns from a finished run. The order matters, as newer runs count for more.
func (p *Predictor) Observe(run cluster.Run) {
	taught, ok := recordOf(&run)
	if run.Category.Validate() != nil || run.Image == "" {
		return
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	image := p.register(&run.Workload)
	if !ok {
		return
	}
	taught.fold = uint8((image.runs + 1) % folds)
	p.learn(image, &taught)
	// Kills stay with their image: one that leaks is killed at any size, and would make every new image that large.
	if !taught.killed && (image.runs <= generalFirstRuns || image.runs%generalEveryRuns == 0) {
		run.Category = image.Category
		general, _ := generalRecord(&run)
		// An image stays in one fold, so that the category's residuals are those on an image new to it.
		general.fold = uint8(nameHash(image.Image) % folds)
		p.learn(p.categories[image.Category], &general)
	}
}

func (p *Predictor) learn(h *history, r *record) {
	h.add(r)
	h.runs++
	p.grown[h] = true
}

// Predict sizes a task for each host type. Where a model is lacking and there
// are runs enough for one, it first trains it.
func (p *Predictor) Predict(question cluster.Question) (cluster.Prediction, error) {
	if err := question.Category.Validate(); err != nil {
		return cluster.Prediction{}, err
	}
	for {
		prediction, unready, err := p.predictIfReady(&question)
		if unready == nil || err != nil {
			return prediction, err
		}
		if err := p.prepare(unready, question.HostTypes); err != nil {
			return cluster.Prediction{}, err
		}
	}
}

// predictIfReady answers a question, or returns a history that must be prepared first.
func (p *Predictor) predictIfReady(question *cluster.Question) (prediction cluster.Prediction, unready *history, err error) {
	p.mutex.RLock()
	defer p.mutex.RUnlock()
	chain := []*history{p.categories[question.Category]}
	var own []*record
	if image := p.images[question.Image]; image != nil {
		if err := image.requireCategory(question.Category); err != nil {
			return prediction, nil, err
		}
		if image.runs > 0 {
			chain, own = []*history{image, chain[0]}, image.records
		}
	}
	if p.speedsStale || slices.ContainsFunc(question.HostTypes, p.isNewBenchmark) {
		return prediction, chain[0], nil
	}
	var sources [quantities]source
	for _, h := range chain {
		if h.untrained() || h.Model != nil && h.estimators == nil {
			return prediction, h, nil
		}
		complete := true
		for q := range quantities {
			if sources[q].estimator == nil {
				sources[q] = h.source(q, p.speeds)
			}
			complete = complete && sources[q].estimator != nil
		}
		if complete {
			break
		}
	}
	// Other programs' run times say nothing of a service.
	if sources[runtime].general() && len(own) > 0 && own[len(own)-1].service {
		sources[runtime] = source{}
	}
	prediction = p.answer(question, sources, own)
	prediction.Model, prediction.Runs = chain[0].kind(), chain[0].runs+chain[0].starterRuns
	return prediction, nil, nil
}

func (p *Predictor) isNewBenchmark(hostType cluster.HostType) bool {
	return hostType.Speed > 0 && p.benchmarks[hostType.Name] == 0
}

// prepare does the writing that a prediction from a history needs.
func (p *Predictor) prepare(h *history, hostTypes []cluster.HostType) error {
	p.mutex.Lock()
	for _, hostType := range hostTypes {
		if p.isNewBenchmark(hostType) {
			p.benchmarks[hostType.Name], p.speedsStale = min(hostType.Speed, 1e30), true
		}
	}
	speeds, untrained := p.currentSpeeds(), h.untrained()
	h.buildEstimators()
	p.mutex.Unlock()
	if !untrained {
		return nil
	}
	_, err := p.refit(context.Background(), h, speeds, (*history).untrained)
	return err
}

// currentSpeeds needs the write lock.
func (p *Predictor) currentSpeeds() calib.Speeds {
	if p.speedsStale {
		var comparisons []calib.Comparison
		for _, name := range slices.Sorted(maps.Keys(p.images)) {
			comparisons = append(comparisons, p.images[name].Comparison)
		}
		p.speeds, p.speedsStale = calib.LearnSpeeds(p.benchmarks, comparisons), false
	}
	return p.speeds
}

// scopes lists the histories that pass a test, in the order of their categories and names.
func scopes(histories []*history, wanted func(*history) bool) []cluster.Scope {
	var found []cluster.Scope
	for _, h := range histories {
		if wanted(h) {
			found = append(found, h.Scope)
		}
	}
	slices.SortFunc(found, compareScopes)
	return found
}

func compareScopes(a, b cluster.Scope) int {
	return cmp.Or(cmp.Compare(a.Category, b.Category), cmp.Compare(a.Image, b.Image))
}

func (p *Predictor) histories() []*history {
	return slices.AppendSeq(slices.Collect(maps.Values(p.images)), maps.Values(p.categories))
}
