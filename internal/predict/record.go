package predict

import (
	"encoding/binary"
	"hash/fnv"
	"maps"
	"math"
	"slices"
	"time"
	"unique"

	"github.com/snugvm/snug/internal/cluster"
)

// quantity is one of the things that a model predicts. Saved models keep these numbers.
type quantity int

const (
	memory  quantity = iota // bytes at the peak
	runtime                 // seconds
	cores                   // CPU seconds a second
	disk                    // bytes written
	network                 // bytes a second
	quantities
)

// negligible holds, for each quantity, an amount below which differences do not matter.
var negligible = [quantities]float64{memory: 1 << 20, runtime: 1e-3, cores: 0.01, disk: 1 << 20, network: 1e4}

// absurd caps every amount, so that no size made from it overflows.
const absurd = 1e18

func (q quantity) dependsOnHostType() bool { return q == runtime || q == cores }

// word is interned text, so that a million runs share a few strings.
type word = unique.Handle[string]

// setting is the value of one parameter. A positive number is kept as its
// logarithm, which makes its unit irrelevant. Anything else, zero included, is a level.
type setting struct {
	name  word
	level word // numeric, for a positive number
	log   float64
}

var (
	numeric = unique.Make("\x00number")
	missing = unique.Make("")
)

// configuration is a task's parameters, sorted by name.
type configuration struct {
	settings []setting
	// hash identifies all of it, and shape all but the values of its numbers.
	hash, shape uint64
}

func configurationOf(params cluster.Params) configuration {
	settings := make([]setting, 0, len(params))
	var levels, numbers []byte
	for _, name := range slices.Sorted(maps.Keys(params)) {
		param, next := params[name], setting{name: unique.Make(name), level: numeric}
		if !param.IsText() && param.Number > 0 && param.Number <= math.MaxFloat64 {
			next.log = math.Log(param.Number)
		} else {
			next.level = unique.Make(param.String())
		}
		settings = append(settings, next)
		levels = append(append(append(append(levels, name...), 0), next.level.Value()...), 0)
		numbers = binary.LittleEndian.AppendUint64(numbers, math.Float64bits(next.log))
	}
	hash := fnv.New64a()
	hash.Write(levels)
	shape := hash.Sum64()
	hash.Write(numbers)
	return configuration{settings, hash.Sum64(), shape}
}

func (c configuration) get(name string) setting {
	for _, setting := range c.settings {
		if setting.name.Value() == name {
			return setting
		}
	}
	return setting{level: missing}
}

// record is what a run teaches.
type record struct {
	configuration
	hostType   word
	finishedAt time.Time
	// amounts are logarithms, and NaN where unknown.
	amounts [quantities]float64
	// killed means that the run needed more memory than its amount says.
	killed bool
	// service means that the run worked until its lease ended.
	service bool
	// fold is the net that is never trained on this run.
	fold uint8
}

func (r *record) knows(q quantity) bool { return !math.IsNaN(r.amounts[q]) }

// settles reports whether r shows what a killed run needed: it had the same parameters, and about as much memory or more.
func (r *record) settles(killed *record) bool {
	return !r.killed && r.hash == killed.hash && r.amounts[memory] >= killed.amounts[memory]-0.1
}

// recordOf returns false for a run that teaches nothing: one that failed, was
// cancelled or was lost may have stopped at any point short of its need.
func recordOf(run *cluster.Run) (record, bool) {
	var amounts [quantities]cluster.Maybe
	used, seconds := &run.Used, run.Used.RuntimeSeconds.Or(math.NaN())
	switch run.Outcome {
	case cluster.OutcomeSucceeded, cluster.OutcomeExpired:
		amounts[memory] = positive(used.PeakMemoryBytes.Or(0))
		// Time spent waiting on a busy host is left out, or a starved task would look like a modest one.
		amounts[cores] = cluster.Known(used.CPUSeconds.Or(math.NaN()) / max(seconds-used.CPUWaitSeconds.Or(0), seconds/20))
		amounts[disk] = used.DiskWriteBytes
		amounts[network] = cluster.Known(used.NetworkBytes.Or(math.NaN()) / seconds)
		if run.Outcome == cluster.OutcomeSucceeded {
			amounts[runtime] = positive(seconds)
		} else if mean, ok := amounts[cores].Get(); ok {
			// A service must keep up with bursts, but its peak alone may only be the limit that it was given.
			amounts[cores] = cluster.Known((mean + used.PeakCPU.Or(mean)) / 2)
		}
	case cluster.OutcomeOutOfMemory:
		amounts[memory] = positive(max(used.PeakMemoryBytes.Or(0), run.RequestedMemoryBytes.Or(0)))
	}
	if amounts == [quantities]cluster.Maybe{} {
		return record{}, false
	}
	taught := record{
		configuration: configurationOf(run.Params),
		hostType:      unique.Make(run.HostType),
		finishedAt:    run.FinishedAt,
		killed:        run.Outcome == cluster.OutcomeOutOfMemory,
		service:       run.Outcome == cluster.OutcomeExpired,
	}
	for q, amount := range amounts {
		taught.amounts[q] = math.Log(min(max(amount.Or(math.NaN()), negligible[q]), absurd))
	}
	return taught, true
}

func positive(amount float64) cluster.Maybe {
	if amount > 0 {
		return cluster.Known(amount)
	}
	return cluster.Maybe{}
}

// knowing returns the records that say something of a quantity.
func knowing(records []*record, q quantity) []*record {
	return slices.DeleteFunc(slices.Clone(records), func(r *record) bool { return !r.knows(q) })
}

// last returns the final count items, or all of them if there are fewer.
func last[T any](items []T, count int) []T { return items[max(len(items)-count, 0):] }
