package cluster

import "time"

// Scope selects models or runs: an image's, a category's, or with neither, all.
type Scope struct {
	Category Category `json:"category,omitempty"`
	Image    string   `json:"image,omitempty"`
}

// ModelStatus describes what sizes an image or, without one, the new images of a category.
type ModelStatus struct {
	Scope
	Model Model `json:"model"`
	// Runs is how many runs are stored for it.
	Runs int `json:"runs"`
	// TrainedAt is when its net was put to use; zero if it has none of its own.
	TrainedAt time.Time `json:"trained_at,omitzero"`
	Score
	// CanRollBack reports whether an earlier net is kept.
	CanRollBack bool `json:"can_roll_back"`
}

// Score says how predictions compared with recent runs that they had not seen.
type Score struct {
	// MemoryError is the median of |size - peak| / peak, so it includes the margin.
	MemoryError Maybe `json:"memory_error,omitzero"`
	// RuntimeError is the median of |predicted - actual| / actual.
	RuntimeError Maybe `json:"runtime_error,omitzero"`
	// FailureRate is the share of runs that needed more memory than their first size.
	FailureRate Maybe `json:"failure_rate,omitzero"`
}

// Trial sets one run beside what was predicted for it.
type Trial struct {
	FinishedAt           time.Time `json:"finished_at,omitzero"`
	PredictedMemoryBytes float64   `json:"predicted_memory_bytes"`
	PeakMemoryBytes      float64   `json:"peak_memory_bytes"`
}

// ModelDetail is a model with its record.
type ModelDetail struct {
	ModelStatus
	// Trials are its recent runs, oldest first.
	Trials []Trial `json:"trials"`
	// Periods score the trials in consecutive groups.
	Periods []Period `json:"periods"`
}

// Period is the score of the runs up to a moment.
type Period struct {
	Until time.Time `json:"until,omitzero"`
	Runs  int       `json:"runs"`
	Score
}

// Training is the result of refitting one model.
type Training struct {
	Scope
	Runs int `json:"runs"`
	// Replaced is false if the old model stays, having done better on recent runs.
	Replaced bool `json:"replaced"`
}
