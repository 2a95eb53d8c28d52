package loss

import (
	"cmp"
	"sync"

	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu"
	"hyperdrone/rltools/internal/backend"
)

// idle keeps opened devices by dtype, so that a repeated call allocates nothing.
var idle struct {
	sync.Mutex
	devices [rltools.Float64 + 1][]backend.Device
}

func withDevice(dtype rltools.DType, f func(backend.Device) error) (err error) {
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
	err = cmp.Or(f(device), device.Finish())
	idle.Lock()
	idle.devices[dtype] = append(idle.devices[dtype], device)
	idle.Unlock()
	return err
}
