package predict

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/lapack/lapack64"
	"gonum.org/v1/gonum/mat"
)

// Weight decay: on the hidden layer and its readout, and as multiples of that elsewhere.
const (
	weightDecay = 0.5
	biasDecay   = 0.1
	skipDecay   = 0.6
	// hostTypeDecay keeps a host type from bending the curve, as opposed to shifting it, on little evidence.
	hostTypeDecay = 20
)

const (
	// priorMisfit is added to a net's loss, so that a few runs fitted exactly do not make it certain.
	priorMisfit = 1
	// leastGain, in log likelihood for each run, is what a step must bring for another to follow.
	leastGain = 3e-4
	// curvaturePoints is the most points that the curvature is estimated from. The gradient uses all.
	curvaturePoints = 256
)

// train fits a net for each fold. gorgonia gives every net's loss and gradient
// in one pass, and each then takes a Levenberg-Marquardt step of its own.
func train(ctx context.Context, l *lesson, units, steps int, random *rand.Rand) ([]net, error) {
	g, err := newGraph(l, units)
	if err != nil {
		return nil, err
	}
	defer g.close()
	var descents [folds]*descent
	for fold := range descents {
		descents[fold], g.active[fold] = newDescent(g, fold, random), true
	}
	for step := 0; step < steps && slices.Contains(g.active[:], true); step++ {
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
	// sample is the points that the curvature is estimated from.
	sample   []int
	jacobian *mat.Dense

	best, gradient     []float64
	loss               float64
	curvature          *mat.SymDense
	damping, precision float64

	damped blas64.Symmetric
}

func newDescent(g *graph, fold int, random *rand.Rand) *descent {
	start, inputs := g.net(fold), len(g.columns)
	size := len(start.Weights) + len(start.Readout)
	d := &descent{
		graph: g, fold: fold, decay: slices.Repeat([]float64{weightDecay}, size), loss: math.Inf(1), damping: 1e-3,
		curvature: mat.NewSymDense(size, nil), damped: mat.NewSymDense(size, nil).RawSymmetric(),
	}
	for unit := range g.units {
		for input := range inputs {
			start.Weights[unit*inputs+input] = random.NormFloat64() * 1.5 / math.Sqrt(float64(inputs))
		}
		start.Readout[unit] = 0.1 * random.NormFloat64()
		d.decay[unit*inputs+inputs-1] *= biasDecay
	}
	skip := part(d.decay, g.units, inputs)
	floats.Scale(skipDecay, skip)
	skip[inputs-1] = 1e-3 // the overall level is free
	for input := inputs - 1 - g.hostTypes; input < inputs-1; input++ {
		for unit := range g.units {
			d.decay[unit*inputs+input] *= hostTypeDecay
		}
	}
	d.best = slices.Concat(start.Weights, start.Readout)
	d.sample = random.Perm(g.points())[:min(g.points(), curvaturePoints)]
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
	// The loss is a likelihood at its own best scale, so the closer the fit, the less the weights' decay holds it back.
	runs, misfit := float64(len(d.graph.examples))*(folds-1)/folds, d.graph.losses[d.fold]+priorMisfit
	loss, precision := runs*math.Log(misfit), runs/misfit
	floats.Scale(precision, gradient)
	for i, weight := range point {
		loss += d.decay[i] * weight * weight / 2
		gradient[i] += d.decay[i] * weight
	}
	if gain := d.loss - loss; gain > 0 {
		d.best, d.gradient, d.loss, d.damping = point, gradient, loss, d.damping/3
		if gain < leastGain*runs {
			return false
		}
		d.precision = precision
		d.measureCurvature()
	} else {
		d.damping = max(d.damping*8, 1e-4)
	}

	copy(d.damped.Data, d.curvature.RawSymmetric().Data)
	for i, decay := range d.decay {
		d.damped.Data[i*d.damped.Stride+i] += decay + d.damping*d.precision*runs
	}
	factor, ok := lapack64.Potrf(d.damped)
	if !ok || d.gradient == nil {
		return false
	}
	move := blas64.Vector{N: len(d.gradient), Inc: 1, Data: slices.Clone(d.gradient)}
	blas64.Trsv(blas.Trans, factor, move)
	blas64.Trsv(blas.NoTrans, factor, move)
	next := d.netOf(floats.SubTo(make([]float64, len(d.best)), d.best, move.Data))
	copy(tried.Weights, next.Weights)
	copy(tried.Readout, next.Readout)
	return true
}

// measureCurvature takes the Gauss-Newton estimate of the loss's second derivatives.
func (d *descent) measureCurvature() {
	g := d.graph
	weights, scales := g.scratch, make([]float64, len(d.sample))
	clear(weights)
	g.eachError(d.fold, g.ofPoints(g.outputs, d.fold), func(point int, _, weight float64) { weights[point] += weight })
	for i, point := range d.sample {
		scales[i] = math.Sqrt(weights[point])
	}
	ofSum := make([]float64, len(d.sample))
	for unit := range g.units + 1 {
		row, share := d.fold*(g.units+1)+unit, g.share(g.readout, d.fold, unit)
		d.gather(ofSum, g.ofPoints(g.slopes, row), scales)
		floats.Scale(share, ofSum)
		for input, column := range g.columns {
			d.gather(d.jacobian.RawRowView(unit*len(g.columns)+input), column, ofSum)
		}
		if unit < g.units {
			d.gather(d.jacobian.RawRowView(len(d.best)-g.units+unit), g.ofPoints(g.hidden, row), scales)
		}
	}
	d.curvature.SymOuterK(d.precision*float64(g.points())/float64(len(d.sample)), d.jacobian)
}

// gather sets into to the sampled points' values, each times its scale.
func (d *descent) gather(into, values, scales []float64) {
	for i, point := range d.sample {
		into[i] = values[point] * scales[i]
	}
}
