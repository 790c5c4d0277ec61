package predict

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gorgonia.org/gorgonia"
)

// folds is the number of nets in a model. Each leaves out the runs of its own fold.
const folds = 5

// lesson is a standardised training set.
type lesson struct {
	columns [][]float64 // an input each, with a value for each run
	targets []float64
	atLeast []bool // the target is only a lower bound
	fold    []uint8
	// knee is the error at which the loss turns from squared to absolute, so that outliers do little harm.
	knee float64
}

// errorOf returns the error of a net's output on a run, and the weight of its square in the loss.
func (l *lesson) errorOf(fold, run int, output float64) (difference, weight float64) {
	difference = output - l.targets[run]
	if int(l.fold[run]) == fold || l.atLeast[run] && difference > 0 {
		return 0, 0
	}
	return difference, 1 / math.Sqrt(l.knee*l.knee+difference*difference)
}

// graph is the gorgonia graph of all the folds' nets, which one run of the
// machine takes from their weights to their losses and gradients.
type graph struct {
	*lesson
	units int
	// active says which nets are still learning. The others are skipped.
	active [folds]bool

	// Each of these holds the folds one after another.
	weights, readout []float64
	hidden, slopes   []float64 // for each unit and then the skip path, a value for each run
	outputs, losses  []float64

	machine   gorgonia.VM
	gradients gorgonia.Nodes // of weights and readout
}

func newGraph(l *lesson, units int) (*graph, error) {
	runs, rows := len(l.targets), folds*(units+1)
	g := &graph{
		lesson: l, units: units,
		weights: make([]float64, rows*len(l.columns)), readout: make([]float64, folds*units),
		hidden: make([]float64, rows*runs), slopes: make([]float64, rows*runs),
		outputs: make([]float64, folds*runs), losses: make([]float64, folds),
	}
	expression := gorgonia.NewGraph()
	variable := func(name string, values []float64) *gorgonia.Node {
		return gorgonia.NodeFromAny(expression, vectorOf(values), gorgonia.WithName(name))
	}
	weights, readout := variable("weights", g.weights), variable("readout", g.readout)
	hidden, err := apply("hidden", g.hidden, g.hiddenLayer, []kernel{g.weightsGradient}, weights)
	if err != nil {
		return nil, err
	}
	outputs, err := apply("outputs", g.outputs, g.outputLayer, []kernel{g.hiddenGradient, g.readoutGradient}, hidden, readout)
	if err != nil {
		return nil, err
	}
	losses, err := apply("losses", g.losses, g.loss, []kernel{g.outputsGradient}, outputs)
	if err != nil {
		return nil, err
	}
	ones := variable("ones", slices.Repeat([]float64{1}, folds))
	if g.gradients, err = gorgonia.Backpropagate(gorgonia.Nodes{losses}, gorgonia.Nodes{ones}, gorgonia.Nodes{weights, readout}); err != nil {
		return nil, err
	}
	g.machine = gorgonia.NewTapeMachine(expression)
	return g, nil
}

func (g *graph) run() error {
	g.machine.Reset()
	return g.machine.RunAll()
}

// netIn returns a fold's part of a pair of vectors that are laid out like weights and readout.
func netIn(weights, readout []float64, fold int) net {
	return net{part(weights, fold, len(weights)/folds), part(readout, fold, len(readout)/folds)}
}

func (g *graph) net(fold int) net { return netIn(g.weights, g.readout, fold) }

func (g *graph) gradient(fold int) net {
	return netIn(valuesOf(g.gradients[0].Value()), valuesOf(g.gradients[1].Value()), fold)
}

func part(values []float64, index, size int) []float64 { return values[index*size : (index+1)*size] }

// ofRuns returns one row of a vector that has a value for each run in every row.
func (g *graph) ofRuns(values []float64, row int) []float64 { return part(values, row, len(g.targets)) }

// activeFolds yields the nets that are still learning.
func (g *graph) activeFolds(yield func(fold int) bool) {
	for fold, active := range g.active {
		if active && !yield(fold) {
			return
		}
	}
}

// eachUnit visits the hidden units and the skip path, whose unit is g.units, of the active nets.
func (g *graph) eachUnit(visit func(fold, unit, row int)) {
	for fold := range g.activeFolds {
		for unit := range g.units + 1 {
			visit(fold, unit, fold*(g.units+1)+unit)
		}
	}
}

// share is the weight of a unit in its net's output.
func (g *graph) share(readout []float64, fold, unit int) float64 {
	if unit == g.units {
		return 1
	}
	return readout[fold*g.units+unit]
}

func (g *graph) hiddenLayer(hidden []float64, operands [][]float64) {
	g.eachUnit(func(_, unit, row int) {
		sums, slopes := g.ofRuns(hidden, row), g.ofRuns(g.slopes, row)
		clear(sums)
		for input, weight := range part(operands[0], row, len(g.columns)) {
			floats.AddScaled(sums, weight, g.columns[input])
		}
		for run, sum := range sums {
			if unit == g.units {
				slopes[run] = 1
			} else {
				sums[run], slopes[run] = activate(unit, sum)
			}
		}
	})
}

func (g *graph) weightsGradient(gradient []float64, operands [][]float64) {
	ofSums := make([]float64, len(g.targets))
	g.eachUnit(func(_, _, row int) {
		floats.MulTo(ofSums, g.ofRuns(operands[1], row), g.ofRuns(g.slopes, row))
		for input, column := range g.columns {
			gradient[row*len(g.columns)+input] = floats.Dot(ofSums, column)
		}
	})
}

func (g *graph) outputLayer(outputs []float64, operands [][]float64) {
	clear(outputs)
	g.eachUnit(func(fold, unit, row int) {
		floats.AddScaled(g.ofRuns(outputs, fold), g.share(operands[1], fold, unit), g.ofRuns(operands[0], row))
	})
}

func (g *graph) hiddenGradient(gradient []float64, operands [][]float64) {
	g.eachUnit(func(fold, unit, row int) {
		floats.ScaleTo(g.ofRuns(gradient, row), g.share(operands[1], fold, unit), g.ofRuns(operands[2], fold))
	})
}

func (g *graph) readoutGradient(gradient []float64, operands [][]float64) {
	g.eachUnit(func(fold, unit, row int) {
		if unit < g.units {
			gradient[fold*g.units+unit] = floats.Dot(g.ofRuns(operands[0], row), g.ofRuns(operands[2], fold))
		}
	})
}

// loss is the pseudo-Huber loss of each net.
func (g *graph) loss(losses []float64, operands [][]float64) {
	for fold := range g.activeFolds {
		losses[fold] = 0
		for run, output := range g.ofRuns(operands[0], fold) {
			if _, weight := g.errorOf(fold, run, output); weight > 0 {
				losses[fold] += 1/weight - g.knee
			}
		}
	}
}

func (g *graph) outputsGradient(gradient []float64, operands [][]float64) {
	for fold := range g.activeFolds {
		ofFold := g.ofRuns(gradient, fold)
		for run, output := range g.ofRuns(operands[0], fold) {
			difference, weight := g.errorOf(fold, run, output)
			ofFold[run] = operands[1][fold] * difference * weight
		}
	}
}
