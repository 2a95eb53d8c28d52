package core

import (
	"encoding/json"
	"reflect"

	"hyperdrone/bindings/internal/bridge"
	"hyperdrone/internal/engine"
	"hyperdrone/internal/graph"
	"hyperdrone/internal/memory"
	"hyperdrone/rltools"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/model"
)

// placement is a model's device, dtype, matmul precision and capability.
type placement struct {
	DType      *rltools.DType     `json:"dtype"`
	Matmul     rltools.Matmul     `json:"matmul"`
	Capability rltools.Capability `json:"capability"`
	Device     string             `json:"device"`
}

// parsedBytes bounds the memory that a byte of a description takes while it is read and written again.
const parsedBytes = 32

// NewModel builds a model.
func NewModel(into int64, request string) (_ bool, err error) {
	defer bridge.Guard(&err)
	if err := memory.Check[byte](parsedBytes * len(request)); err != nil {
		return false, err
	}
	var r struct {
		placement
		Layers      json.RawMessage `json:"layers"`
		InputShapes [][]int         `json:"input_shapes"`
		Seed        uint64          `json:"seed"`
	}
	if err := decode(request, &r); err != nil {
		return false, err
	}
	layer, err := layers.Unmarshal(r.Layers)
	if err != nil {
		return false, err
	}
	device, err := r.device()
	if err != nil {
		return false, err
	}
	config := model.Config{Seed: r.Seed, DType: *r.DType, Matmul: r.Matmul, Capability: r.Capability, Device: device}
	return hold(into, 0)(model.New(layer, r.InputShapes, config))
}

// ConvertModel copies a model to another placement.
func ConvertModel(into, handle int64, request string) (bool, error) {
	return with(handle, func(m *model.Model) (bool, error) {
		var p placement
		if err := decode(request, &p); err != nil {
			return false, err
		}
		device, err := p.device()
		if err != nil {
			return false, err
		}
		converted, err := m.To(model.Config{DType: *p.DType, Matmul: p.Matmul, Capability: p.Capability, Device: device})
		if bridge.Large(m) {
			bridge.Tidy()
		}
		return hold(into, 0)(converted, err)
	})
}

// SelectOutputs copies a model with only some of its outputs.
func SelectOutputs(into, handle int64, request string) (bool, error) {
	return with(handle, func(m *model.Model) (bool, error) {
		var r struct {
			Outputs []int `json:"outputs"`
			AsTuple bool  `json:"as_tuple"`
		}
		if err := decode(request, &r); err != nil {
			return false, err
		}
		selected, err := (*engine.Model)(m).Select(r.Outputs, r.AsTuple)
		return hold(into, 0)((*model.Model)(selected), err)
	})
}

// workPerOutput is what an activation costs, in multiply-adds. A pass's work decides when it releases
// the GIL and when Ctrl-C can stop it, so overestimating does less harm than underestimating.
const workPerOutput = 16

// DescribeModel returns all that Python needs to know of a model.
func DescribeModel(handle int64) (string, error) {
	return with(handle, func(m *model.Model) (string, error) {
		var summary []map[string]any
		for _, row := range m.Summary() {
			summary = append(summary, map[string]any{
				"path": row.Path, "layer": marshal(row.Layer), "inputs": row.Inputs,
				"output_shape": row.OutputShape, "parameters": row.ParameterCount,
			})
		}
		var parameters []map[string]any
		for _, p := range m.Parameters() {
			parameters = append(parameters, map[string]any{
				"name": p.Name, "shape": p.Shape, "offset": p.Offset, "strides": p.Strides,
				"group": p.Group, "category": p.Category, "tags": p.Tags, "frozen": p.Frozen,
			})
		}
		config := m.Config()
		return encode(map[string]any{
			"layers": marshal(m.Layer()), "input_shapes": m.InputShapes(), "output_shape": m.OutputShape(), "output_shapes": m.OutputShapes(),
			"dtype": config.DType, "matmul": config.Matmul, "capability": config.Capability, "device": config.Device.Name(),
			"recurrent": m.Recurrent(), "summary": summary, "parameters": parameters,
			"work": (*engine.Model)(m).Graph().Work(workPerOutput),
		})
	})
}

// DescribeGraph returns a model's nodes, each with its operation's type name and fields, and the numbers of
// its outputs. With pruned, it describes the graph that an export uses.
func DescribeGraph(handle int64, pruned bool) (string, error) {
	return with(handle, func(m *model.Model) (string, error) {
		g := (*engine.Model)(m).Graph()
		if pruned {
			g = graph.Prune(g)
		}
		var nodes []map[string]any
		for _, node := range g.Nodes {
			nodes = append(nodes, map[string]any{
				"path": node.Path, "label": node.Label, "type": reflect.TypeOf(node.Op).Name(), "op": node.Op,
				"inputs": numbers(node.Inputs), "shape": node.Output.Shape, "multiply_adds": node.MultiplyAdds,
			})
		}
		return encode(map[string]any{"nodes": nodes, "outputs": numbers(g.Outputs)})
	})
}

func numbers(values []graph.Value) []int {
	ids := []int{}
	for _, v := range values {
		ids = append(ids, v.ID)
	}
	return ids
}

// marshal encodes a layer that came from a model, which cannot fail.
func marshal(layer rltools.Layer) json.RawMessage {
	text, _ := layers.Marshal(layer)
	return text
}

// Metadata returns a model's metadata.
func Metadata(handle int64) (string, error) {
	return with(handle, func(m *model.Model) (string, error) { return encode(m.Metadata()) })
}

// SetMetadata replaces a model's metadata.
func SetMetadata(handle int64, request string) (bool, error) {
	return with(handle, func(m *model.Model) (bool, error) {
		var metadata rltools.Metadata
		if err := decode(request, &metadata); err != nil {
			return false, err
		}
		return true, m.SetMetadata(metadata)
	})
}

// InitWeights initialises a model again.
func InitWeights(handle int64, seed uint64) (bool, error) {
	return with(handle, func(m *model.Model) (bool, error) {
		if bridge.Large(m) {
			defer bridge.Tidy()
		}
		return true, m.InitWeights(seed)
	})
}

// BranchNoise moves a model to a new stream of noise.
func BranchNoise(handle int64, n uint64) (bool, error) {
	return with(handle, func(m *model.Model) (bool, error) { return true, m.BranchNoise(n) })
}

// NoiseSeed returns the seed of a model's stream of noise, or 0 if it draws none.
func NoiseSeed(handle int64) (uint64, error) {
	return with(handle, func(m *model.Model) (uint64, error) {
		return (*engine.Model)(m).Noise(false).Seed, nil
	})
}

// CountPickle returns a number that no other copy of the model has, or 0 if it draws no noise.
func CountPickle(handle int64) (uint64, error) {
	return with(handle, func(m *model.Model) (uint64, error) {
		return (*engine.Model)(m).Noise(true).Copies, nil
	})
}

// Unpickled gives a model that came out of a pickle a stream of noise of its own.
func Unpickled(handle int64, copies, loads uint64) (bool, error) {
	return with(handle, func(m *model.Model) (bool, error) {
		(*engine.Model)(m).Unpickled(copies, loads)
		return true, nil
	})
}

// ResetForwardState drops a model's working memory.
func ResetForwardState(handle int64) (bool, error) {
	return with(handle, func(m *model.Model) (bool, error) {
		if bridge.Large(m) {
			defer bridge.Tidy()
		}
		return true, m.ResetForwardState()
	})
}

// InitialState makes a recurrent state.
func InitialState(into, handle, batch int64) (bool, error) {
	return with(handle, func(m *model.Model) (bool, error) { return hold(into, handle)(m.InitialState(int(batch))) })
}

// CloneState copies a recurrent state.
func CloneState(into, handle int64) (bool, error) {
	return with(handle, func(s *model.State) (bool, error) { return hold(into, handle)(s.Clone()) })
}
