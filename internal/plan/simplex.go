package plan

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// simplex minimises the cost of some columns whose sum must reach a target in
// every row. Unlike a general solver it goes on from its last basis when
// columns are added or the targets change, which is all that column generation does.
type simplex struct {
	columns []*column
	basis   []*column // by row
	amounts []float64 // of the basic columns
	duals   []float64
	inverse matrix // of the basis, transposed
	work    int

	entering, pivotRow []float64
}

// column is a sparse column with its cost.
type column struct {
	entries []entry
	cost    float64

	basic   bool
	reduced float64 // its cost less its worth at the duals
	norm    float64 // the Devex estimate of its squared length in the basis
	inRow   float64 // its entry in the pivot row
}

type entry struct {
	row   int
	value float64
}

const (
	negligible    = 1e-9
	smallestPivot = 1e-6
)

// newSimplex starts with two columns for each row: one takes up any surplus for nothing, and one makes up any shortfall at a price.
func newSimplex(targets []float64, shortfall float64) *simplex {
	rows := len(targets)
	s := &simplex{
		inverse: newMatrix(rows, rows), amounts: make([]float64, rows), duals: make([]float64, rows),
		entering: make([]float64, rows), pivotRow: make([]float64, rows),
	}
	for row, target := range targets {
		start, other := &column{entries: []entry{{row, -1}}}, &column{entries: []entry{{row, 1}}, cost: shortfall}
		if target > 0 {
			start, other = other, start
		}
		sign := start.entries[0].value
		start.basic, s.basis = true, append(s.basis, start)
		s.inverse.row(row)[row], s.amounts[row], s.duals[row] = sign, sign*target, sign*start.cost
		s.columns = append(s.columns, start, other)
	}
	for _, c := range s.columns {
		c.reduced, c.norm = c.cost-c.dot(s.duals), 1
	}
	return s
}

func (c *column) dot(vector []float64) (sum float64) {
	for _, e := range c.entries {
		sum += e.value * vector[e.row]
	}
	return sum
}

func (s *simplex) add(c *column) {
	s.express(c)
	c.reduced, c.norm = c.cost-c.dot(s.duals), 1+floats.Dot(s.entering, s.entering)
	s.columns = append(s.columns, c)
}

// lower takes so many of a column out of the targets.
func (s *simplex) lower(c *column, times float64) {
	s.express(c)
	floats.AddScaled(s.amounts, -times, s.entering)
}

// express writes a column in terms of the basis into s.entering.
func (s *simplex) express(c *column) {
	clear(s.entering)
	for _, e := range c.entries {
		floats.AddScaled(s.entering, e.value, s.inverse.row(e.row))
	}
	s.work += len(c.entries) * len(s.entering) / 16
}

func (s *simplex) objective() (sum float64) {
	for row, c := range s.basis {
		sum += c.cost * s.amounts[row]
	}
	return sum
}

// prune drops the least promising columns, down to about so many. It keeps the first two of each row.
func (s *simplex) prune(keep int) {
	added := s.columns[2*len(s.basis):]
	if len(added) <= 2*keep {
		return
	}
	reduced := make([]float64, len(added))
	for i, c := range added {
		reduced[i] = c.reduced
	}
	slices.Sort(reduced)
	added = slices.DeleteFunc(added, func(c *column) bool { return !c.basic && c.reduced >= reduced[keep] })
	s.columns = s.columns[:2*len(s.basis)+len(added)]
}

// step makes one pivot and reports whether there was one to make.
func (s *simplex) step() bool {
	if row := floats.MinIdx(s.amounts); s.amounts[row] < -smallestPivot {
		return s.dualStep(row)
	}
	var best *column
	steepest := 0.0
	for _, c := range s.columns {
		if c.reduced < -100*negligible && !c.basic && c.reduced*c.reduced > steepest*c.norm {
			best, steepest = c, c.reduced*c.reduced/c.norm
		}
	}
	if best == nil {
		return false
	}
	s.express(best)
	row, least := -1, math.Inf(1)
	for i, value := range s.entering {
		// The small addend breaks ties in favour of large pivots.
		if value > smallestPivot && (max(s.amounts[i], 0)+negligible) < least*value {
			row, least = i, (max(s.amounts[i], 0)+negligible)/value
		}
	}
	if row < 0 {
		return false
	}
	s.amounts[row] = max(s.amounts[row], 0)
	s.readRow(row)
	s.pivot(best, row)
	return true
}

// dualStep drives a negative amount out of the basis.
func (s *simplex) dualStep(row int) bool {
	s.readRow(row)
	var best *column
	least := math.Inf(1)
	for _, c := range s.columns {
		if c.inRow < -smallestPivot && !c.basic {
			if ratio := (max(c.reduced, 0) + 100*negligible) / -c.inRow; ratio < least {
				best, least = c, ratio
			}
		}
	}
	if best == nil {
		return false
	}
	s.express(best)
	s.pivot(best, row)
	return true
}

func (s *simplex) readRow(row int) {
	for i := range s.pivotRow {
		s.pivotRow[i] = s.inverse.row(i)[row]
	}
	for _, c := range s.columns {
		c.inRow = c.dot(s.pivotRow)
	}
	s.work += len(s.columns) + len(s.pivotRow)/2
}

// pivot brings a column, which has been expressed, into the basis at a row, which has been read.
func (s *simplex) pivot(in *column, row int) {
	pivot := s.entering[row]
	shift, norm := in.reduced/pivot, (1+floats.Dot(s.entering, s.entering))/(pivot*pivot)
	floats.AddScaled(s.duals, shift, s.pivotRow)
	for _, c := range s.columns {
		c.reduced -= shift * c.inRow
		if grown := c.inRow * c.inRow * norm; grown > c.norm {
			c.norm = grown
		}
	}
	out := s.basis[row]
	out.basic, out.norm, in.basic, s.basis[row] = false, norm, true, in

	s.entering[row]--
	floats.AddScaled(s.amounts, -s.amounts[row]/pivot, s.entering)
	for i, value := range s.pivotRow {
		if math.Abs(value) > 1e-12 {
			floats.AddScaled(s.inverse.row(i), -value/pivot, s.entering)
			s.work += len(s.entering) / 32
		}
	}
}
