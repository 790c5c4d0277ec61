package calib

import (
	"maps"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"
)

// Deviations of the logarithm of a speed.
const (
	benchmarkDoubt = 0.2  // between a benchmark and real work
	unknownDoubt   = 1.0  // of a host type that has no benchmark
	programDoubt   = 0.12 // between one program and the next
)

// Timing is how long one run of a program took.
type Timing struct {
	HostType string
	// Inputs are standardised measures of the work that it was given.
	Inputs     []float64
	LogSeconds float64
}

// Comparison is what one program's runs say about the host types that it ran on:
// the normal equations of their log speeds, with the effect of the inputs taken out.
type Comparison struct {
	HostTypes []string  `json:"host_types"`
	Precision []float64 `json:"precision"` // a row for each host type
	Pull      []float64 `json:"pull"`
}

// Valid reports whether the comparison's parts agree in size.
func (c *Comparison) Valid() bool {
	return len(c.Pull) == len(c.HostTypes) && len(c.Precision) == len(c.Pull)*len(c.Pull)
}

// Limits that keep the equations small, should a history name each host as a type of its own.
const (
	maxComparedTypes = 64  // by one program's runs; the rarest are left out
	maxLearnedTypes  = 256 // in all; past it, further programs are left out
)

// Compare weighs the host types against each other on one program's timings. Where
// host types never had similar work, the comparison carries little weight.
func Compare(timings []Timing) Comparison {
	counts := map[string]int{}
	for _, timing := range timings {
		counts[timing.HostType]++
	}
	names := slices.Sorted(maps.Keys(counts))
	slices.SortStableFunc(names, func(a, b string) int { return counts[b] - counts[a] })
	names = names[:min(len(names), maxComparedTypes)]
	timings = slices.DeleteFunc(slices.Clone(timings), func(t Timing) bool { return !slices.Contains(names, t.HostType) })
	if len(names) < 2 {
		return Comparison{}
	}

	// The columns are the host types, the time, and then a quadratic in each input.
	types, terms := len(names), 1+2*len(timings[0].Inputs)
	design := mat.NewDense(len(timings), types+1+terms, nil)
	for i, timing := range timings {
		row := design.RawRowView(i)
		row[slices.Index(names, timing.HostType)] = 1
		row[types], row[types+1] = timings[0].LogSeconds-timing.LogSeconds, 1
		for j, input := range timing.Inputs {
			row[types+2+2*j], row[types+3+2*j] = input, input*input
		}
	}
	var products mat.Dense
	products.Mul(design.T(), design)
	for term := types + terms; term > types; term-- {
		eliminate(&products, term, 1e-6)
	}

	unexplained := mat.DenseCopyOf(&products)
	for hostType := range types {
		eliminate(unexplained, hostType, 1e-6)
	}
	// A few runs fit any curve, so the noise starts from a guess that they must outweigh.
	noise := (max(unexplained.At(types, types), 0) + 0.25) / float64(max(len(timings)-types-terms, 0)+1)

	// However many runs it has, one program speaks for all only as far as programs agree.
	equations := mat.DenseCopyOf(products.Slice(0, types, 0, types+1))
	equations.Scale(1/noise, equations)
	var doubt, softened mat.Dense
	doubt.Scale(programDoubt*programDoubt, equations.Slice(0, types, 0, types))
	for i := range types {
		doubt.Set(i, i, doubt.At(i, i)+1)
	}
	if softened.Solve(&doubt, equations) != nil {
		return Comparison{}
	}
	return Comparison{names, mat.DenseCopyOf(softened.Slice(0, types, 0, types)).RawMatrix().Data, mat.Col(nil, types, &softened)}
}

// eliminate takes one variable out of a matrix of sums of products, as regressing the others on it would.
func eliminate(products *mat.Dense, variable int, ridge float64) {
	pivot := mat.VecDenseCopyOf(products.ColView(variable))
	products.RankOne(products, -1/(max(pivot.AtVec(variable), 0)+ridge), pivot, pivot)
}

// Speeds holds the logarithm of each host type's speed. A typical type, and any that is not listed, has 0.
type Speeds map[string]float64

// LearnSpeeds starts from the scores of the monitors' benchmark, and moves
// away from them as far as the comparisons of real programs demand.
func LearnSpeeds(benchmarks map[string]float64, comparisons []Comparison) Speeds {
	names := slices.Collect(maps.Keys(benchmarks))
	slices.Sort(names)
	var used []Comparison
	for _, comparison := range comparisons {
		if len(names) < maxLearnedTypes && len(comparison.HostTypes) > 0 {
			names, used = slices.Compact(slices.Sorted(slices.Values(append(names, comparison.HostTypes...)))), append(used, comparison)
		}
	}
	if len(names) == 0 {
		return nil
	}

	precision, pull := benchmarkPrior(names, benchmarks)
	for _, comparison := range used {
		for i, name := range comparison.HostTypes {
			row, _ := slices.BinarySearch(names, name)
			pull[row] += comparison.Pull[i]
			for j, other := range comparison.HostTypes {
				column, _ := slices.BinarySearch(names, other)
				precision.RawRowView(row)[column] += comparison.Precision[i*len(comparison.HostTypes)+j]
			}
		}
	}
	var solution mat.VecDense
	if solution.SolveVec(precision, mat.NewVecDense(len(pull), pull)) != nil || floats.HasNaN(solution.RawVector().Data) {
		return nil
	}
	speeds := make(Speeds, len(names))
	for i, name := range names {
		speeds[name] = solution.AtVec(i)
	}
	return speeds
}

func benchmarkPrior(names []string, benchmarks map[string]float64) (precision *mat.Dense, pull []float64) {
	var scores []float64
	for _, name := range names {
		if score := benchmarks[name]; score > 0 {
			scores = append(scores, score)
		}
	}
	precision, pull = mat.NewDense(len(names), len(names), nil), make([]float64, len(names))
	for i, name := range names {
		precision.Set(i, i, 1/(unknownDoubt*unknownDoubt))
		if score := benchmarks[name]; score > 0 {
			precision.Set(i, i, 1/(benchmarkDoubt*benchmarkDoubt))
			pull[i] = precision.At(i, i) * math.Log(score/stat.GeometricMean(scores, nil))
		}
	}
	return precision, pull
}
