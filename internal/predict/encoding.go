package predict

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
)

// Limits on a net's inputs, which keep training quick whatever users send.
// Past them, the rarest parameters and levels are left out.
const (
	maxNumbers = 16
	maxLevels  = 16
	// minLevelRuns keeps a text that differs in every run, such as a sample's name, from becoming an input.
	minLevelRuns = 2
)

// leastDeviation keeps a parameter that has barely varied from being blown up to look as if it had.
const leastDeviation = 0.02

// encoding turns a task's parameters and host type into a net's inputs: the
// numbers, then the levels, then the host types, then a constant 1.
type encoding struct {
	Numbers   []numberInput `json:"numbers"`
	Levels    []levelInput  `json:"levels"`
	HostTypes []levelInput  `json:"host_types"`
}

// numberInput is the standardised logarithm of a parameter, held to the range seen in training.
type numberInput struct {
	Name      string  `json:"name"`
	Mean      float64 `json:"mean"`
	Deviation float64 `json:"deviation"`
	Low       float64 `json:"low"`
	High      float64 `json:"high"`
}

// variation is the deviation that the runs really had, without [leastDeviation].
func (n *numberInput) variation() float64 {
	return math.Sqrt(max(n.Deviation*n.Deviation-leastDeviation*leastDeviation, 0))
}

// levelInput says whether a parameter has one level, less the share of runs that did.
type levelInput struct {
	Name  string  `json:"name,omitempty"`
	Level string  `json:"level"`
	Share float64 `json:"share"`
}

func (l *levelInput) value(level word) float64 {
	if level.Value() == l.Level {
		return 1 - l.Share
	}
	return -l.Share
}

func newEncoding(records []*record, withHostTypes bool) encoding {
	logs, levels, hostTypes := map[string][]float64{}, map[string]map[string]int{}, map[string]int{}
	for _, record := range records {
		hostTypes[record.hostType.Value()]++
		for _, setting := range record.settings {
			name := setting.name.Value()
			if levels[name] == nil {
				levels[name] = map[string]int{}
			}
			levels[name][setting.level.Value()]++
			if setting.level == numeric {
				logs[name] = append(logs[name], setting.log)
			}
		}
	}
	var e encoding
	for _, name := range slices.Sorted(maps.Keys(levels)) {
		absent := len(records)
		for _, count := range levels[name] {
			absent -= count
		}
		levels[name][missing.Value()] = absent
		delete(levels[name], numeric.Value())
		e.Levels = append(e.Levels, levelInputs(name, levels[name], len(records))...)
		if values := logs[name]; len(values) > 0 {
			mean, deviation := stat.PopMeanStdDev(values, nil)
			e.Numbers = append(e.Numbers, numberInput{name, mean, math.Hypot(deviation, leastDeviation), floats.Min(values), floats.Max(values)})
		}
	}
	e.Numbers = commonest(e.Numbers, maxNumbers, func(n numberInput) float64 { return float64(len(logs[n.Name])) })
	share := func(l levelInput) float64 { return l.Share }
	e.Levels = commonest(e.Levels, maxLevels, share)
	if withHostTypes {
		e.HostTypes = commonest(levelInputs("", hostTypes, len(records)), maxLevels, share)
	}
	return e
}

func levelInputs(name string, counts map[string]int, runs int) []levelInput {
	var inputs []levelInput
	for _, level := range slices.Sorted(maps.Keys(counts)) {
		if count := counts[level]; count >= minLevelRuns && count < runs {
			inputs = append(inputs, levelInput{name, level, float64(count) / float64(runs)})
		}
	}
	return inputs
}

func commonest[T any](items []T, limit int, frequency func(T) float64) []T {
	slices.SortStableFunc(items, func(a, b T) int { return cmp.Compare(frequency(b), frequency(a)) })
	return items[:min(len(items), limit)]
}

// params is the number of inputs that come from parameters.
func (e *encoding) params() int { return len(e.Numbers) + len(e.Levels) }

func (e *encoding) width() int { return e.params() + len(e.HostTypes) + 1 }

// encode returns the inputs for an average host type, and by how much the
// logarithm of each number lies outside the range seen in training.
func (e *encoding) encode(c configuration) (inputs, beyond []float64) {
	both := make([]float64, e.width()+len(e.Numbers))
	inputs, beyond = both[:e.width()], both[e.width():]
	for i, number := range e.Numbers {
		if setting := c.get(number.Name); setting.level == numeric {
			held := min(max(setting.log, number.Low), number.High)
			inputs[i], beyond[i] = (held-number.Mean)/number.Deviation, setting.log-held
		}
	}
	for i := range e.Levels {
		level := &e.Levels[i]
		inputs[len(e.Numbers)+i] = level.value(c.get(level.Name).level)
	}
	inputs[len(inputs)-1] = 1
	return inputs, beyond
}

// setHostType puts a host type into inputs. One that has no input stays the average.
func (e *encoding) setHostType(inputs []float64, hostType word) {
	inputs = inputs[e.params():][:len(e.HostTypes)]
	clear(inputs)
	if slices.ContainsFunc(e.HostTypes, func(l levelInput) bool { return l.Level == hostType.Value() }) {
		for i := range e.HostTypes {
			inputs[i] = e.HostTypes[i].value(hostType)
		}
	}
}
