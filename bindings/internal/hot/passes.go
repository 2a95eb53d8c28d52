package hot

// #include "hot.h"
import "C"

import (
	"slices"

	"hyperdrone/bindings/internal/bridge"
	"hyperdrone/internal/engine"
	"hyperdrone/rltools"
	"hyperdrone/rltools/model"
)

// split cuts a pass's tensors into one for each output, if there are several, the optional one that follows
// them, and the rest. Without the clone, every call's tensors would move to the heap.
func split(m *engine.Model, tensors []rltools.Tensor) (several []rltools.Tensor, optional rltools.Tensor, rest []rltools.Tensor) {
	n := len(m.Graph().Outputs)
	if n > 1 {
		several = slices.Clone(tensors[:n])
	}
	return several, tensors[n], tensors[n+1:]
}

func forward(m *engine.Model, call *C.hd_call, tensors []rltools.Tensor) error {
	outputs, noise, x := split(m, tensors)
	options := engine.PassOptions{Mode: rltools.Mode(call.mode), Reset: mask(call), Noise: noise, Outputs: outputs}
	if call.other != 0 {
		state, err := bridge.Get[*model.State](int64(call.other))
		if err != nil {
			return err
		}
		options.State = (*engine.State)(state)
	}
	switch call.operation {
	case C.HD_EVALUATE:
		return m.Evaluate(tensors[0], &options, x...)
	case C.HD_EVALUATE_STEP:
		return m.EvaluateStep(tensors[0], options.State, &options, x...)
	default:
		return m.Forward(tensors[0], &options, x...)
	}
}

func backward(m *engine.Model, call *C.hd_call, tensors []rltools.Tensor) error {
	dOutputs, dLogProb, dx := split(m, tensors)
	options := engine.BackwardOptions{DLogProb: dLogProb, DOutputs: dOutputs}
	switch call.operation {
	case C.HD_BACKWARD:
		return m.Backward(tensors[0], &options)
	case C.HD_BACKWARD_INPUT:
		return m.BackwardInput(tensors[0], &options, dx...)
	default:
		return m.BackwardFull(tensors[0], &options, dx...)
	}
}

func onUnroll(call *C.hd_call, tensors []rltools.Tensor) error {
	unroll, err := bridge.Get[*model.Unroll](int64(call.target))
	if err != nil {
		return err
	}
	u := (*engine.Unroll)(unroll)
	if call.operation == C.HD_STEP_LOG_PROB {
		return u.LogProb(tensors[0])
	}
	several, optional, rest := split(u.Model(), tensors)
	if call.operation == C.HD_STEP_FORWARD {
		return u.Forward(tensors[0], &engine.PassOptions{Mode: rltools.Mode(call.mode), Reset: mask(call), Noise: optional, Outputs: several}, rest...)
	}
	return u.Backward(tensors[0], &engine.BackwardOptions{DLogProb: optional, DOutputs: several}, rest...)
}
