// Package predict sizes a task from the runs before it.
//
// Each image, and each category, has a history of runs and a model of every
// quantity that a spec holds. A model is five small nets, each trained without
// one fifth of the runs. A net's output for a task, plus its error on a run
// that it never saw, is one scenario of what the task will use. Sizes are
// chosen from those scenarios, with most weight on recent and similar runs.
//
// The package does no I/O and reads no clock. The same calls with the same
// seed give the same answers on any number of cores.
package predict
