package predict

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// formatVersion is that of a saved model. Raise it when older code would misread one.
const formatVersion = 1

// ErrNewerFormat means that a model was saved by a later release.
var ErrNewerFormat = errors.New("the model was saved by a newer version of snug")

type envelope struct {
	Version int `json:"version"`
	saved
}

// Save hands store what has changed since the last Save that succeeded: models, and the
// categories and parameter names of images. A value replaces the last one with its key.
func (p *Predictor) Save(store func(map[string][]byte) error) error {
	p.saving.Lock()
	defer p.saving.Unlock()
	p.mutex.Lock()
	changed, copies := p.unsaved, make([]saved, 0, len(p.unsaved))
	p.unsaved = map[*history]bool{}
	for h := range changed {
		state := h.saved
		state.Params = slices.Clone(state.Params)
		copies = append(copies, state)
	}
	p.mutex.Unlock()
	if len(copies) == 0 {
		return nil
	}
	values, err := marshal(copies)
	if err == nil {
		err = store(values)
	}
	if err != nil {
		p.mutex.Lock()
		defer p.mutex.Unlock()
		maps.Copy(p.unsaved, changed)
	}
	return err
}

func marshal(states []saved) (map[string][]byte, error) {
	values := make(map[string][]byte, len(states))
	for _, state := range states {
		value, err := json.Marshal(envelope{formatVersion, state})
		if err != nil {
			return nil, fmt.Errorf("saving the model of %s: %w", name(state.Scope), err)
		}
		values[string(state.Category)+"/"+state.Image] = value
	}
	return values, nil
}

// Restore takes back one value that [Predictor.Save] gave. Together with the same runs,
// observed in the same order before or after, it gives the same predictions without training.
func (p *Predictor) Restore(data []byte) error {
	var stored envelope
	err := json.Unmarshal(data, &stored)
	if stored.Version > formatVersion {
		return ErrNewerFormat
	}
	if err == nil && (stored.Version < 1 || !stored.valid()) {
		err = errors.New("its parts do not fit together")
	}
	if err != nil {
		return fmt.Errorf("a saved model is damaged: %w", err)
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	h := p.categories[stored.Category]
	if stored.Image != "" {
		if h = p.images[stored.Image]; h == nil {
			h = &history{}
			p.images[stored.Image] = h
		}
	}
	h.saved, h.estimators, p.speedsStale = stored.saved, nil, true
	delete(p.unsaved, h)
	return nil
}

func (s *saved) valid() bool {
	for _, m := range []*model{s.Model, s.Previous} {
		if m != nil && slices.ContainsFunc(m.Fits[:], func(f *fit) bool { return f != nil && !f.valid() }) {
			return false
		}
	}
	return s.Category.Validate() == nil && s.Comparison.Valid() && (s.Model != nil || s.Previous == nil)
}

func (f *fit) valid() bool {
	misshapen := func(n net) bool { return len(n.Weights) != (len(n.Readout)+1)*f.Encoding.width() }
	flat := func(n numberInput) bool { return n.Deviation <= 0 }
	return (len(f.Nets) == 0 || len(f.Nets) == folds) && len(f.Edges) == len(f.Encoding.Numbers) &&
		!slices.ContainsFunc(f.Nets, misshapen) && !slices.ContainsFunc(f.Encoding.Numbers, flat)
}
