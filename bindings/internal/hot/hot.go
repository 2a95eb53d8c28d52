// Package hot carries the calls that move arrays or run once per step, for which gopy's wrappers
// are too slow. It reads numpy's memory in place and allocates nothing.
package hot

// #include "hot.h"
import "C"

import (
	"unsafe"

	"hyperdrone/bindings/internal/bridge"
	"hyperdrone/internal/engine"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cuda"
	"hyperdrone/rltools/loss"
	"hyperdrone/rltools/model"
	"hyperdrone/rltools/optim"
)

// usualTensors is how many tensors fit on the stack.
const usualTensors = 4

//export hyperdrone_call
func hyperdrone_call(call *C.hd_call) *C.char { //nolint:revive // a C name
	var err error
	if call.order == nil {
		err = dispatch(call)
	} else {
		err = ordered(call)
	}
	return text(err)
}

//export hyperdrone_evaluate
func hyperdrone_evaluate(call *C.hd_evaluation) { //nolint:revive // a C name
	if err := evaluate(call); err != nil {
		call.error = text(err)
	}
}

func text(err error) *C.char {
	if err != nil {
		return C.CString(err.Error())
	}
	return nil
}

// evaluate passes a nil state for an invalid handle, which the model then refuses.
func evaluate(call *C.hd_evaluation) (err error) {
	defer bridge.Guard(&err)
	m, ok := bridge.Find(int64(call.model)).(*model.Model)
	if !ok {
		return bridge.Unusable[*model.Model](int64(call.model))
	}
	y, x := tensor(&call.y), tensor(&call.x)
	if call.state == 0 {
		return (*engine.Model)(m).Evaluate(y, nil, x)
	}
	state, _ := bridge.Find(int64(call.state)).(*model.State)
	return (*engine.Model)(m).EvaluateStep(y, (*engine.State)(state), nil, x)
}

func dispatch(call *C.hd_call) (err error) {
	defer bridge.Guard(&err)
	var usual [usualTensors]rltools.Tensor
	given, tensors := unsafe.Slice(call.tensors, call.count), usual[:min(call.count, usualTensors)]
	if len(given) > usualTensors {
		tensors = make([]rltools.Tensor, len(given))
	}
	for i := range given {
		if given[i].place != 0 {
			if tensors[i], err = gpuTensor(&given[i]); err != nil {
				return err
			}
		} else if given[i].shape != nil {
			tensors[i] = tensor(&given[i])
		}
	}
	switch target := int64(call.target); call.operation {
	case C.HD_RELEASE, C.HD_RELEASE_LATER, C.HD_ALLOCATE, C.HD_COPY:
		return onMemory(call, tensors)
	case C.HD_MSE:
		return answer(call)(loss.MSE(tensors[0], tensors[1], tensors[2], &loss.Options{Weights: tensors[3]}))
	case C.HD_HUBER:
		return answer(call)(loss.Huber(tensors[0], tensors[1], tensors[2], float64(call.value), &loss.Options{Weights: tensors[3]}))
	case C.HD_CROSS_ENTROPY:
		return answer(call)(loss.CrossEntropy(tensors[0], tensors[1], tensors[2], &loss.Options{Weights: tensors[3]}))
	case C.HD_RESET_STATE:
		state, err := bridge.Get[*model.State](target)
		if err != nil {
			return err
		}
		return state.Reset(mask(call))
	case C.HD_STEP_FORWARD, C.HD_STEP_BACKWARD, C.HD_STEP_LOG_PROB:
		return onUnroll(call, tensors)
	case C.HD_OPTIMIZER_STEP:
		optimizer, err := bridge.Get[*optim.Optimizer](target)
		if err != nil {
			return err
		}
		return optimizer.Step()
	default:
		m, err := bridge.Get[*model.Model](target)
		if err != nil {
			return err
		}
		return onModel(m, call, tensors)
	}
}

func onMemory(call *C.hd_call, tensors []rltools.Tensor) error {
	switch call.operation {
	case C.HD_ALLOCATE:
		return allocate(call)
	case C.HD_COPY:
		return cuda.Copy(tensors[0], tensors[1])
	case C.HD_RELEASE_LATER:
		go bridge.Release(int64(call.target))
	default:
		bridge.Release(int64(call.target))
	}
	return nil
}

// answer passes a scalar result back in the call.
func answer(call *C.hd_call) func(float64, error) error {
	return func(value float64, err error) error {
		call.value = C.double(value)
		return err
	}
}

// verdict is like answer, for a boolean.
func verdict(call *C.hd_call) func(bool, error) error {
	return func(yes bool, err error) error {
		if call.value = 0; yes {
			call.value = 1
		}
		return err
	}
}

func onModel(m *model.Model, call *C.hd_call, tensors []rltools.Tensor) error {
	switch call.operation {
	case C.HD_EVALUATE, C.HD_EVALUATE_STEP, C.HD_FORWARD:
		return forward((*engine.Model)(m), call, tensors)
	case C.HD_BACKWARD, C.HD_BACKWARD_INPUT, C.HD_BACKWARD_FULL:
		return backward((*engine.Model)(m), call, tensors)
	case C.HD_OUTPUT:
		return (*engine.Model)(m).Output(tensors...)
	case C.HD_LOG_PROB:
		return m.LogProb(tensors[0])
	case C.HD_UPDATE_STATISTICS:
		var options model.StatisticsOptions
		if call.value >= 0 {
			options.PriorRows = new(int64(call.value))
		}
		return m.UpdateStatistics(&options, tensors...)
	case C.HD_LOAD_STATE_DICT:
		return loadStateDict(m, tensors)
	case C.HD_READ_PARAMETERS:
		return verdict(call)((*engine.Model)(m).ReadInto(tensors, rltools.CapabilityForward))
	case C.HD_READ_GRADIENTS:
		return verdict(call)((*engine.Model)(m).ReadInto(tensors, rltools.CapabilityGradient))
	case C.HD_MARK_PARTIAL:
		return (*engine.Model)(m).MarkPartial()
	case C.HD_ZERO_GRADIENT:
		return m.ZeroGradient()
	case C.HD_GRADIENT_NORM:
		return answer(call)(m.GradientNorm())
	case C.HD_CLIP_GRADIENT_NORM:
		return answer(call)(m.ClipGradientNorm(float64(call.value)))
	case C.HD_IS_NAN:
		return verdict(call)(m.IsNaN(call.value != 0))
	case C.HD_PIN_PARAMETERS, C.HD_PIN_GRADIENTS:
		pin(m, call)
		return nil
	default:
		other, err := bridge.Get[*model.Model](int64(call.other))
		if err != nil {
			return err
		}
		return onPair(m, other, call)
	}
}

func onPair(m, other *model.Model, call *C.hd_call) error {
	switch call.operation {
	case C.HD_COPY_FROM:
		return m.CopyFrom(other)
	case C.HD_POLYAK_UPDATE:
		return m.PolyakUpdate(other, float64(call.value))
	case C.HD_ADD_GRADIENT:
		return m.AddGradient(other)
	case C.HD_COPY_GRADIENT:
		return m.CopyGradient(other)
	case C.HD_ABS_DIFF:
		return answer(call)(m.AbsDiff(other))
	default:
		return rltools.ErrInternal
	}
}

func loadStateDict(m *model.Model, tensors []rltools.Tensor) error {
	named := map[string]rltools.Tensor{}
	for i, p := range m.Parameters() {
		named[p.Name] = tensors[i]
	}
	if bridge.Large(m) {
		defer bridge.Tidy()
	}
	return m.LoadStateDict(named)
}

// pin hands a flat buffer to numpy under a handle of its own, so that a view outlives the model
// without keeping its working memory. On a GPU, only the model itself keeps the buffer.
func pin(m *model.Model, call *C.hd_call) {
	flat, gradients := m.Flat()
	if call.operation == C.HD_PIN_GRADIENTS {
		flat = gradients
	}
	if _, _, onGPU := cuda.Address(flat); onGPU {
		lend(call, flat, bridge.HoldFor(int64(call.target), nil))
		return
	}
	data := unsafe.Pointer(unsafe.SliceData(flat.Float32()))
	if flat.DType() == rltools.Float64 {
		data, call.tensors.is_double = unsafe.Pointer(unsafe.SliceData(flat.Float64())), 1
	}
	pinner := &bridge.Pin{Bytes: flat.Len() * flat.DType().Size()}
	pinner.Pin(data)
	call.tensors.data, call.tensors.length = data, C.intptr_t(flat.Len())
	call.other = C.int64_t(bridge.Hold(pinner))
}

func tensor(t *C.hd_tensor) rltools.Tensor {
	shape := unsafe.Slice((*int)(unsafe.Pointer(t.shape)), t.rank)
	if t.is_double != 0 {
		return rltools.NewTensor(unsafe.Slice((*float64)(t.data), t.length), shape...)
	}
	return rltools.NewTensor(unsafe.Slice((*float32)(t.data), t.length), shape...)
}

func mask(call *C.hd_call) []bool { return unsafe.Slice((*bool)(call.mask), call.mask_length) }
