package predict

import (
	goruntime "runtime"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gorgonia.org/gorgonia"
)

// folds is the number of nets in a model. Each leaves out the runs of its own fold.
const folds = 5

// graph is the gorgonia graph of all the folds' nets, which one run of the
// machine takes from their weights to their losses and gradients.
type graph struct {
	*lesson
	units int
	// active says which nets are still learning. The others are skipped.
	active [folds]bool

	// Each of these holds the folds one after another.
	weights, readout []float64
	hidden, slopes   []float64 // for each unit and then the skip path, a value for each point
	outputs, losses  []float64

	scratch []float64 // a value for each point

	machine   gorgonia.VM
	gradients gorgonia.Nodes // of weights and readout
}

func newGraph(l *lesson, units int) (*graph, error) {
	points, rows := l.points(), folds*(units+1)
	g := &graph{
		lesson: l, units: units,
		weights: make([]float64, rows*len(l.columns)), readout: make([]float64, folds*units),
		hidden: make([]float64, rows*points), slopes: make([]float64, rows*points),
		outputs: make([]float64, folds*points), losses: make([]float64, folds), scratch: make([]float64, points),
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

// close drops the machine's finalizer. The machine refers to itself through
// the kernels, and with a finalizer such a cycle would never be collected.
func (g *graph) close() {
	goruntime.SetFinalizer(g.machine, nil)
	g.machine.Close()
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

// ofPoints returns one row of a vector that has a value for each point in every row.
func (g *graph) ofPoints(values []float64, row int) []float64 { return part(values, row, g.points()) }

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
		sums, slopes := g.ofPoints(hidden, row), g.ofPoints(g.slopes, row)
		clear(sums)
		for input, weight := range part(operands[0], row, len(g.columns)) {
			floats.AddScaled(sums, weight, g.columns[input])
		}
		for point, sum := range sums {
			if unit == g.units {
				slopes[point] = 1
			} else {
				sums[point], slopes[point] = activate(unit, sum)
			}
		}
	})
}

func (g *graph) weightsGradient(gradient []float64, operands [][]float64) {
	ofSums := g.scratch
	g.eachUnit(func(_, _, row int) {
		floats.MulTo(ofSums, g.ofPoints(operands[1], row), g.ofPoints(g.slopes, row))
		for input, column := range g.columns {
			gradient[row*len(g.columns)+input] = floats.Dot(ofSums, column)
		}
	})
}

func (g *graph) outputLayer(outputs []float64, operands [][]float64) {
	clear(outputs)
	g.eachUnit(func(fold, unit, row int) {
		floats.AddScaled(g.ofPoints(outputs, fold), g.share(operands[1], fold, unit), g.ofPoints(operands[0], row))
	})
}

func (g *graph) hiddenGradient(gradient []float64, operands [][]float64) {
	g.eachUnit(func(fold, unit, row int) {
		floats.ScaleTo(g.ofPoints(gradient, row), g.share(operands[1], fold, unit), g.ofPoints(operands[2], fold))
	})
}

func (g *graph) readoutGradient(gradient []float64, operands [][]float64) {
	g.eachUnit(func(fold, unit, row int) {
		if unit < g.units {
			gradient[fold*g.units+unit] = floats.Dot(g.ofPoints(operands[0], row), g.ofPoints(operands[2], fold))
		}
	})
}

// loss is the pseudo-Huber loss of each net.
func (g *graph) loss(losses []float64, operands [][]float64) {
	for fold := range g.activeFolds {
		total := 0.0
		g.eachError(fold, g.ofPoints(operands[0], fold), func(_ int, difference, weight float64) {
			total += (knee*knee+difference*difference)*weight - knee
		})
		losses[fold] = total
	}
}

func (g *graph) outputsGradient(gradient []float64, operands [][]float64) {
	clear(gradient)
	for fold := range g.activeFolds {
		ofFold := g.ofPoints(gradient, fold)
		g.eachError(fold, g.ofPoints(operands[0], fold), func(point int, difference, weight float64) {
			ofFold[point] += operands[1][fold] * difference * weight
		})
	}
}
