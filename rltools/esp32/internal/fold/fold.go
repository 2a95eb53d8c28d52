// Package fold is the first pass of an export. It precomputes what depends only on the parameters.
package fold

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/fault"
	"hyperdrone/internal/graph"
	"hyperdrone/internal/rounded"
	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32/internal/reference"
)

// Program is a graph whose nodes hold their own constants. Values keep the graph's numbers.
type Program struct {
	// Graph and Parameters are as they were before folding.
	Graph      *graph.Graph
	Parameters map[string][]float32
	Nodes      []Node
	// Readers lists, by value, the nodes that read it, in order.
	Readers [][]int
}

// Node is one of the graph's after folding:
//
//   - A Conv has no batch norm.
//   - A batch norm's gamma is divided by its deviation.
//   - A Standardize's precision has no zeros.
//   - An LSTM's biases_input hold biases_hidden too, which it lacks.
//   - A ResetBeforeGRU has the block n of weights_hidden and biases_hidden in weights_candidate and biases_candidate.
type Node struct {
	graph.Node
	// Tensors holds its parameters in their documented layout, by their names without the path. Nodes share them.
	Tensors map[string][]float32
	// Remarks says how a tensor differs from the parameter of that name.
	Remarks map[string]string
	// Folded marks a layer that has gone into its reader's weights. Its Op is a Reshape.
	Folded bool
}

// New folds in float64, so that each number is rounded once.
func New(g *graph.Graph, parameters map[string][]float32) (*Program, error) {
	p := &Program{Graph: g, Parameters: parameters, Readers: g.Readers()}
	for _, node := range g.Nodes {
		p.Nodes = append(p.Nodes, p.unfolded(node))
	}
	for n := range p.Nodes {
		if err := p.fold(&p.Nodes[n]); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *Program) unfolded(node graph.Node) Node {
	n := Node{Node: node, Tensors: map[string][]float32{}, Remarks: map[string]string{}}
	for _, parameter := range node.Parameters {
		n.Tensors[parameter.Name[strings.LastIndexByte(parameter.Name, '.')+1:]] = p.Parameters[parameter.Name]
	}
	return n
}

func (p *Program) fold(n *Node) error {
	switch op := n.Op.(type) {
	case graph.Conv:
		if op.Norm == graph.BatchNorm {
			op.Norm = graph.NoNorm
			n.Op = op
			return n.foldBatchNorm(op.Epsilon)
		}
	case graph.Normalize:
		if op.Norm == graph.BatchNorm {
			return n.set("gamma", ", over the running deviation", n.batchScales(op.Epsilon))
		}
	case graph.Standardize:
		n.Tensors["precision"] = slices.Clone(n.Tensors["precision"])
		for i, precision := range n.Tensors["precision"] {
			n.Tensors["precision"][i] = cmp.Or(precision, 1) // 0 only subtracts
		}
		if clips := op.Clip > 0 && reference.Finite(float32(op.Clip)); !clips {
			return p.foldStandardize(n)
		}
	case graph.Recurrent:
		return n.foldCell(op)
	case graph.Scan:
		return n.foldCell(op.Cell)
	}
	return nil
}

// Round rounds numbers that were computed from the node's parameters or settings, and refuses any that is not finite.
func (n *Node) Round(name string, values ...float64) (result []float32, err error) {
	result = make([]float32, len(values))
	for i, x := range values {
		if result[i] = rounded.Float32(x); !reference.Finite(float32(x)) && err == nil {
			err = fault.New(rltools.ErrNotFinite, "%s: the exported %s would hold %v in float32; check the layer's parameters", n.Label, name, float32(x))
		}
	}
	return result, err
}

func (n *Node) wide(name string) []float64 { return reference.Widen(n.Tensors[name]) }

func (n *Node) set(name, remark string, values []float64) (err error) {
	n.Remarks[name] += remark
	n.Tensors[name], err = n.Round(name, values...)
	return err
}

// batchScales returns what the node's batch norm multiplies each centred channel by.
func (n *Node) batchScales(epsilon float64) []float64 {
	scales := n.wide("gamma")
	for i, variance := range n.wide("running_var") {
		scales[i] /= math.Sqrt(variance + epsilon)
	}
	return scales
}

func (n *Node) foldBatchNorm(epsilon float64) error {
	const remark = ", with batch norm folded in"
	weights, biases, mean, beta := n.wide("weights"), n.wide("biases"), n.wide("running_mean"), n.wide("beta")
	columns := len(weights) / len(biases)
	for o, scale := range n.batchScales(epsilon) {
		floats.Scale(scale, weights[o*columns:][:columns])
		biases[o] = math.FMA(biases[o]-mean[o], scale, beta[o])
	}
	return cmp.Or(n.set("weights", remark, weights), n.set("biases", remark, biases))
}

func (n *Node) foldCell(op graph.Recurrent) error {
	switch op.Cell {
	case backend.LSTM:
		return n.joinBiases()
	case backend.ResetBeforeGRU:
		for _, name := range []string{"weights", "biases"} {
			whole := n.Tensors[name+"_hidden"]
			cut := len(whole) / 3 * 2
			n.Tensors[name+"_hidden"], n.Tensors[name+"_candidate"] = whole[:cut:cut], whole[cut:]
			n.Remarks[name+"_hidden"], n.Remarks[name+"_candidate"] = ", blocks r and z", ", block n of "+name+"_hidden"
		}
	}
	return nil
}

func (n *Node) joinBiases() error {
	sums := n.wide("biases_input")
	floats.Add(sums, n.wide("biases_hidden"))
	delete(n.Tensors, "biases_hidden")
	return n.set("biases_input", " + biases_hidden", sums)
}

// MultiplyAdds counts those of one step.
func (p *Program) MultiplyAdds() (count int) {
	for i := range p.Nodes {
		count += int(p.Nodes[i].MultiplyAdds)
	}
	return count
}

// InputOffset returns the number of floats before an input.
func (p *Program) InputOffset(id int) (offset int) {
	for _, width := range p.Graph.Widths[:id] {
		offset += width
	}
	return offset
}
