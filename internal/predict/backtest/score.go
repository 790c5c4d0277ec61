package backtest

import (
	"math"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/predict"
)

// Summary compares three ways to size the runs of one image, or of all.
type Summary struct {
	Image string `json:"image,omitempty"`
	Runs  int    `json:"runs"`

	Snug Waste `json:"snug"`
	// Requested covers only the runs whose request is known.
	Requested Waste `json:"requested"`
	// Largest is the rule "the largest peak so far, plus 15%".
	Largest Waste `json:"largest_plus_15"`

	// RuntimeError is the median of |predicted - actual| / actual.
	RuntimeError cluster.Maybe `json:"runtime_error"`
}

// Waste is the memory given and not used. An attempt that runs out wastes all of its size for
// the whole run time; past the listed sizes, retries double. A run of unknown length counts as an hour.
type Waste struct {
	// Scored is how many runs were judged: those that ended normally with a known peak or were killed at a
	// known limit, after the first [predict.MinRuns] of their image, which are history for every method.
	Scored    int     `json:"scored"`
	ByteHours float64 `json:"wasted_byte_hours"`
	// Failures counts the first attempts that ran out of memory.
	Failures int `json:"failures"`
}

const largestHeadroom = 1.15

func (w *Waste) add(sizes []float64, peak, hours float64) {
	given, size := 0.0, 0.0
	for attempt := 0; size < peak; attempt++ {
		size *= 2
		if attempt < len(sizes) {
			size = max(sizes[attempt], 1<<20)
		}
		if attempt == 1 {
			w.Failures++
		}
		given += size
	}
	w.Scored++
	w.ByteHours += (given - peak) * hours
}

// addKilled judges a run that needed more than its limit. No larger size is known to
// fail or to waste anything: that is for the row of its rerun to show.
func (w *Waste) addKilled(size, limit, hours float64) {
	w.Scored++
	if size <= limit {
		w.Failures++
		w.ByteHours += size * hours
	}
}

func (w *Waste) merge(other Waste) {
	w.Scored += other.Scored
	w.ByteHours += other.ByteHours
	w.Failures += other.Failures
}

// tally is a summary in the making.
type tally struct {
	Summary
	runtimeErrors []float64
}

func (r *replay) score(image *image, run *cluster.Run, prediction Prediction) {
	if image.tally == nil {
		image.tally = &tally{Summary: Summary{Image: run.Image}}
		r.tallies = append(r.tallies, image.tally)
	}
	t := image.tally
	t.Runs++
	if image.revealed < predict.MinRuns {
		return
	}
	if seconds := run.Used.RuntimeSeconds.Or(0); seconds > 0 && prediction.Runtime > 0 && run.Outcome == cluster.OutcomeSucceeded {
		t.runtimeErrors = append(t.runtimeErrors, math.Abs(float64(prediction.Runtime)/seconds-1))
	}
	// Until a peak is known, the largest so far is no method to compare with.
	if image.largest > 0 {
		t.scoreMemory(run, prediction.MemoryBytes, image.largest*largestHeadroom)
	}
}

func (s *Summary) scoreMemory(run *cluster.Run, sizes []float64, largest float64) {
	peak, requested := run.Used.PeakMemoryBytes.Or(0), run.RequestedMemoryBytes.Or(0)
	switch {
	case run.Outcome == cluster.OutcomeOutOfMemory && requested > 0:
		hours := run.Used.RuntimeSeconds.Or(0) / 3600
		s.Snug.addKilled(sizes[0], requested, hours)
		s.Largest.addKilled(largest, requested, hours)
		s.Requested.addKilled(requested, requested, hours)
	case peak > 0 && (run.Outcome == cluster.OutcomeSucceeded || run.Outcome == cluster.OutcomeExpired):
		hours := max(run.Used.RuntimeSeconds.Or(3600), 1) / 3600
		s.Snug.add(sizes, peak, hours)
		s.Largest.add([]float64{largest}, peak, hours)
		if requested > 0 {
			s.Requested.add([]float64{requested}, peak, hours)
		}
	}
}

func (r *replay) summaries() (images []Summary, total Summary) {
	var runtimeErrors []float64
	for _, t := range r.tallies {
		t.RuntimeError = predict.Median(t.runtimeErrors)
		images, runtimeErrors = append(images, t.Summary), append(runtimeErrors, t.runtimeErrors...)
		total.Runs += t.Runs
		total.Snug.merge(t.Snug)
		total.Requested.merge(t.Requested)
		total.Largest.merge(t.Largest)
	}
	total.RuntimeError = predict.Median(runtimeErrors)
	return images, total
}
