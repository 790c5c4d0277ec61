package predict

import (
	"fmt"
	"hash/crc32"
	"maps"
	"slices"

	"github.com/snugvm/snug/internal/cluster"
)

// maxParamNames is how many of an image's parameter names are remembered for catching misspellings.
const maxParamNames = 4 * cluster.MaxParams

// Admit ties each workload's image to its category and its parameters' names. It refuses them all if
// one puts an image in a second category, or has a near miss of a name that the image already uses.
func (p *Predictor) Admit(workloads ...cluster.Workload) error {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	drafts := map[string]*saved{}
	for i := range workloads {
		workload := &workloads[i]
		if err := workload.Validate(); err != nil {
			return err
		}
		draft := drafts[workload.Image]
		if draft == nil {
			draft = &saved{Scope: cluster.Scope{Category: workload.Category, Image: workload.Image}}
			if known := p.images[workload.Image]; known != nil {
				draft.Scope, draft.Params = known.Scope, slices.Clone(known.Params)
			}
			drafts[workload.Image] = draft
		}
		if err := draft.admit(workload); err != nil {
			return err
		}
		draft.addParams(workload.Params)
	}
	for i := range workloads {
		p.register(&workloads[i])
	}
	return nil
}

func (s *saved) admit(workload *cluster.Workload) error {
	if err := s.requireCategory(workload.Category); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(workload.Params)) {
		if slices.Contains(s.Params, name) {
			continue
		}
		// A name given beside the one that it resembles, as size2 beside size1, is meant.
		others := slices.DeleteFunc(slices.Clone(s.Params), func(known string) bool { _, given := workload.Params[known]; return given })
		if meant, ok := cluster.NearMiss(name, others); ok {
			return &cluster.FieldError{Key: "params", Err: fmt.Errorf("image %q has no parameter %q: did you mean %q?", s.Image, name, meant)}
		}
	}
	return nil
}

func (s *saved) requireCategory(category cluster.Category) error {
	if category == s.Category {
		return nil
	}
	return &cluster.FieldError{Key: "category", Err: fmt.Errorf("image %q is in category %s, so it cannot also be in %s", s.Image, s.Category, category)}
}

// addParams reports whether any name was new.
func (s *saved) addParams(params cluster.Params) bool {
	before := len(s.Params)
	for name := range params {
		if before < maxParamNames && !slices.Contains(s.Params, name) {
			s.Params = append(s.Params, name)
		}
	}
	if len(s.Params) > before {
		slices.Sort(s.Params)
	}
	return len(s.Params) > before
}

// register returns the history of a workload's image, which it starts if need be.
func (p *Predictor) register(workload *cluster.Workload) *history {
	h := p.images[workload.Image]
	if h == nil {
		h = &history{saved: saved{Scope: cluster.Scope{Category: workload.Category, Image: workload.Image}}}
		p.images[workload.Image], p.unsaved[h] = h, true
	}
	if h.addParams(workload.Params) {
		p.unsaved[h] = true
	}
	return h
}

// Find returns the scope of the image with a name, or else of the category.
func (p *Predictor) Find(name string) (cluster.Scope, error) {
	p.mutex.RLock()
	defer p.mutex.RUnlock()
	if h := p.categories[cluster.Category(name)]; h != nil && p.images[name] == nil {
		return h.Scope, nil
	}
	h, err := p.historyOf(cluster.Scope{Image: name})
	if err != nil {
		return cluster.Scope{}, err
	}
	return h.Scope, nil
}

func (p *Predictor) historyOf(scope cluster.Scope) (*history, error) {
	if scope.Image == "" {
		return p.categories[scope.Category], scope.Category.Validate()
	}
	if h := p.images[scope.Image]; h != nil {
		return h, nil
	}
	if meant, ok := cluster.NearMiss(scope.Image, slices.Sorted(maps.Keys(p.images))); ok {
		return nil, fmt.Errorf("no image is named %q: did you mean %q?", scope.Image, meant)
	}
	return nil, fmt.Errorf("no image is named %q", scope.Image)
}

func nameHash(name string) uint32 { return crc32.ChecksumIEEE([]byte(name)) }
