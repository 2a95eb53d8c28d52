// Package loss computes losses and their gradients.
package loss

import (
	"slices"
	"sync"

	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu"
	"hyperdrone/rltools/internal/backend"
	"hyperdrone/rltools/internal/fault"
	"hyperdrone/rltools/internal/graph"
)

// MSE returns the mean over all elements of (prediction - target)² and writes its gradient with
// respect to prediction. All three tensors have one shape and dtype. The loss of nothing is 0.
func MSE(gradient, prediction, target rltools.Tensor) (value float64, err error) {
	defer fault.Recover(rltools.ErrInternal, &err)
	if err := check("mse", gradient, prediction, target); err != nil || prediction.Len() == 0 {
		return 0, err
	}
	n := float64(prediction.Len())
	err = withDevice(prediction.DType(), func(device backend.Device) {
		value = device.SquaredError(backend.Borrow(gradient), backend.Borrow(prediction), backend.Borrow(target), 2/n) / n
	})
	return value, err
}

func check(loss string, gradient, prediction, target rltools.Tensor) error {
	names := [...]string{"prediction", "target", "gradient"}
	for i, t := range [...]rltools.Tensor{prediction, target, gradient} {
		if !slices.Equal(t.Shape(), prediction.Shape()) || t.DType() != prediction.DType() {
			return fault.New(rltools.ErrShape, "%s: %s: expected the prediction's %s %s, got %s %s", loss, names[i],
				prediction.DType(), graph.Format(prediction.Shape()), t.DType(), graph.Format(t.Shape()))
		}
		if err := graph.CheckLength(t); err != nil {
			return fault.New(rltools.ErrShape, "%s: %s: %w", loss, names[i], err)
		}
	}
	if g := backend.Borrow(gradient); g.Overlaps(backend.Borrow(prediction)) || g.Overlaps(backend.Borrow(target)) {
		return fault.New(rltools.ErrArgument, "%s: the gradient shares memory with the prediction or the target", loss)
	}
	return nil
}

// idle keeps opened devices by dtype, so that a repeated call allocates nothing.
var idle struct {
	sync.Mutex
	devices [rltools.Float64 + 1][]backend.Device
}

func withDevice(dtype rltools.DType, f func(backend.Device)) (err error) {
	var device backend.Device
	idle.Lock()
	if last := len(idle.devices[dtype]) - 1; last >= 0 {
		device, idle.devices[dtype] = idle.devices[dtype][last], idle.devices[dtype][:last]
	}
	idle.Unlock()
	if device == nil {
		if device, err = cpu.New().(backend.Provider).Open(dtype); err != nil {
			return err
		}
	}
	f(device)
	err = device.Finish()
	idle.Lock()
	idle.devices[dtype] = append(idle.devices[dtype], device)
	idle.Unlock()
	return err
}
