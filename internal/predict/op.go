package predict

import (
	"hash"
	"hash/crc32"

	"github.com/chewxy/hm"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// kernel fills result from the operands of an op.
type kernel func(result []float64, operands [][]float64)

// op is a gorgonia operation on vectors that writes into a buffer of its own.
// Stock operations allocate on every run, which costs more than our small nets do.
type op struct {
	name    string // unique in its graph
	arity   int
	forward kernel
	// backward holds a kernel for the gradient of each operand. It is given the
	// op's operands, and then the gradient of the op's result.
	backward []kernel
	result   []float64
	value    *tensor.Dense
}

// apply adds an op to the graph of its operands. The op writes to result.
func apply(name string, result []float64, forward kernel, backward []kernel, operands ...*gorgonia.Node) (*gorgonia.Node, error) {
	return gorgonia.ApplyOp(&op{name, len(operands), forward, backward, result, vectorOf(result)}, operands...)
}

func vectorOf(values []float64) *tensor.Dense {
	return tensor.New(tensor.WithShape(len(values)), tensor.WithBacking(values))
}

func valuesOf(value gorgonia.Value) []float64 { return value.(*tensor.Dense).Float64s() }

func (o *op) Do(values ...gorgonia.Value) (gorgonia.Value, error) {
	operands := make([][]float64, len(values))
	for i, value := range values {
		operands[i] = valuesOf(value)
	}
	o.forward(o.result, operands)
	return o.value, nil
}

func (o *op) SymDiff(operands gorgonia.Nodes, _, gradient *gorgonia.Node) (gorgonia.Nodes, error) {
	gradients := make(gorgonia.Nodes, len(operands))
	for i, operand := range operands {
		name, result := o.name+"'"+string(rune('0'+i)), make([]float64, operand.Shape().TotalSize())
		var err error
		if gradients[i], err = apply(name, result, o.backward[i], nil, append(operands[:len(operands):len(operands)], gradient)...); err != nil {
			return nil, err
		}
	}
	return gradients, nil
}

func (o *op) DiffWRT(operands int) []bool {
	differentiable := make([]bool, operands)
	for i := range o.backward {
		differentiable[i] = true
	}
	return differentiable
}

func (o *op) Type() hm.Type {
	types := make([]hm.Type, o.arity+1)
	for i := range types {
		types[i] = gorgonia.TensorType{Dims: 1, Of: tensor.Float64}
	}
	return hm.NewFnType(types...)
}

func (o *op) InferShape(...gorgonia.DimSizer) (tensor.Shape, error) {
	return tensor.Shape{len(o.result)}, nil
}

func (o *op) Arity() int            { return o.arity }
func (o *op) ReturnsPtr() bool      { return false }
func (o *op) CallsExtern() bool     { return false }
func (o *op) OverwritesInput() int  { return -1 }
func (o *op) WriteHash(h hash.Hash) { h.Write([]byte(o.name)) }
func (o *op) Hashcode() uint32      { return crc32.ChecksumIEEE([]byte(o.name)) }
func (o *op) String() string        { return o.name }
