package predict

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

// train fits a net for each fold. gorgonia gives every net's loss and gradient
// in one pass, and each then takes a Levenberg-Marquardt step of its own.
func train(ctx context.Context, l *lesson, units int, random *rand.Rand) ([]net, error) {
	g, err := newGraph(l, units)
	if err != nil {
		return nil, err
	}
	defer g.machine.Close()
	var descents [folds]*descent
	for fold := range descents {
		descents[fold], g.active[fold] = newDescent(g, fold, random), true
	}
	for step := 0; step < int(T("steps", 25)) && slices.Contains(g.active[:], true); step++ {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if err := g.run(); err != nil {
			return nil, err
		}
		for fold := range g.activeFolds {
			g.active[fold] = descents[fold].step()
		}
	}
	nets := make([]net, folds)
	for fold, descent := range descents {
		nets[fold] = descent.netOf(descent.best)
	}
	return nets, nil
}

// descent is the optimiser of one net. Its vectors hold the net's weights and then its readout.
type descent struct {
	graph *graph
	fold  int
	decay []float64
	// sample is the runs that the curvature is estimated from.
	sample   []int
	jacobian *mat.Dense

	best, gradient []float64
	loss           float64
	curvature      *mat.SymDense
	damping        float64

	damped  *mat.SymDense
	factors mat.Cholesky
}

func newDescent(g *graph, fold int, random *rand.Rand) *descent {
	start, inputs := g.net(fold), len(g.columns)
	size := len(start.Weights) + len(start.Readout)
	d := &descent{
		graph: g, fold: fold, decay: slices.Repeat([]float64{T("decay", 0.3)}, size), loss: math.Inf(1), damping: 1,
		curvature: mat.NewSymDense(size, nil), damped: mat.NewSymDense(size, nil),
	}
	for unit := range g.units {
		for input := range inputs {
			start.Weights[unit*inputs+input] = random.NormFloat64() * T("init", 1.5) / math.Sqrt(float64(inputs))
		}
		start.Readout[unit] = 0.1 * random.NormFloat64()
		d.decay[unit*inputs+inputs-1] *= T("bdecay", 1)
	}
	skip := part(d.decay, g.units, inputs)
	floats.Scale(T("sdecay", 0.33), skip)
	skip[inputs-1] = 1e-3
	d.best = slices.Concat(start.Weights, start.Readout)
	d.sample = random.Perm(len(g.targets))[:min(len(g.targets), int(T("sample", 400)))]
	d.jacobian = mat.NewDense(size, len(d.sample), nil)
	return d
}

func (d *descent) netOf(vector []float64) net {
	split := len(vector) - d.graph.units
	return net{vector[:split:split], vector[split:]}
}

// step judges the weights that the graph has just run, and gives it the next to try.
// It returns false once there is little left to gain.
func (d *descent) step() bool {
	tried, slope := d.graph.net(d.fold), d.graph.gradient(d.fold)
	point, gradient := slices.Concat(tried.Weights, tried.Readout), slices.Concat(slope.Weights, slope.Readout)
	loss := d.graph.losses[d.fold]
	for i, weight := range point {
		loss += d.decay[i] * weight * weight / 2
		gradient[i] += d.decay[i] * weight
	}
	if gain := d.loss - loss; gain > 0 {
		d.best, d.gradient, d.loss, d.damping = point, gradient, loss, d.damping/3
		if gain < T("tol", 1e-3)*loss {
			return false
		}
		d.measureCurvature()
	} else {
		d.damping = max(d.damping*8, 0.1)
	}

	d.damped.CopySym(d.curvature)
	for i, decay := range d.decay {
		d.damped.SetSym(i, i, d.curvature.At(i, i)+decay+d.damping*d.graph.dampingScale())
	}
	var move mat.VecDense
	if d.gradient == nil || !d.factors.Factorize(d.damped) || d.factors.SolveVecTo(&move, mat.NewVecDense(len(d.gradient), d.gradient)) != nil {
		return false
	}
	next := d.netOf(floats.SubTo(make([]float64, len(d.best)), d.best, move.RawVector().Data))
	copy(tried.Weights, next.Weights)
	copy(tried.Readout, next.Readout)
	return true
}

func (g *graph) dampingScale() float64 { return float64(len(g.targets)) * T("damp", 0.02) }

// measureCurvature takes the Gauss-Newton estimate of the loss's second derivatives.
func (d *descent) measureCurvature() {
	g := d.graph
	outputs, scales := g.ofRuns(g.outputs, d.fold), make([]float64, len(d.sample))
	for i, run := range d.sample {
		_, weight := g.errorOf(d.fold, run, outputs[run])
		scales[i] = math.Sqrt(weight)
	}
	ofSum := make([]float64, len(d.sample))
	for unit := range g.units + 1 {
		row, share := d.fold*(g.units+1)+unit, g.share(g.readout, d.fold, unit)
		d.gather(ofSum, g.ofRuns(g.slopes, row), scales)
		floats.Scale(share, ofSum)
		for input, column := range g.columns {
			d.gather(d.jacobian.RawRowView(unit*len(g.columns)+input), column, ofSum)
		}
		if unit < g.units {
			d.gather(d.jacobian.RawRowView(len(d.best)-g.units+unit), g.ofRuns(g.hidden, row), scales)
		}
	}
	d.curvature.SymOuterK(float64(len(g.targets))/float64(len(d.sample)), d.jacobian)
}

// gather sets into to the sampled runs' values, each times its scale.
func (d *descent) gather(into, values, scales []float64) {
	for i, run := range d.sample {
		into[i] = values[run] * scales[i]
	}
}
