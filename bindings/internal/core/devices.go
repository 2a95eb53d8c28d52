package core

import (
	"regexp"
	"strconv"

	"hyperdrone/bindings/internal/bridge"
	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu"
	"hyperdrone/rltools/cuda"
)

func (p placement) device() (rltools.Device, error) {
	switch p.Device {
	case "cpu":
		return cpu.New(), nil
	case "cuda":
		return cuda.New(0), bridge.UseGPU()
	}
	if match := regexp.MustCompile(`^cuda:(0|[1-9][0-9]{0,8})$`).FindStringSubmatch(p.Device); match != nil {
		index, _ := strconv.Atoi(match[1]) // nine digits at most
		return cuda.New(index), bridge.UseGPU()
	}
	return nil, fault.New(rltools.ErrDevice, `unknown device %q; expected "cpu", "cuda" or a numbered GPU such as "cuda:1"`, p.Device)
}

// GPUs lists the GPUs. The error says why there are none.
func GPUs() (_ string, err error) {
	defer bridge.Guard(&err)
	if err := bridge.UseGPU(); err != nil {
		return "", err
	}
	found, err := cuda.Devices()
	if err != nil {
		return "", err
	}
	rows := []map[string]any{}
	for _, gpu := range found {
		rows = append(rows, map[string]any{"name": gpu.Name, "model": gpu.Model, "memory_bytes": gpu.MemoryBytes})
	}
	return encode(rows)
}

// Stream returns our stream on a GPU.
func Stream(index int64) (_ uint64, err error) {
	defer bridge.Guard(&err)
	if err := bridge.UseGPU(); err != nil {
		return 0, err
	}
	stream, err := cuda.Stream(int(index))
	return uint64(stream), err
}

// Signal makes another stream wait for our work so far.
func Signal(index int64, stream uint64) (_ bool, err error) {
	defer bridge.Guard(&err)
	if err := bridge.UseGPU(); err != nil {
		return false, err
	}
	return true, cuda.SignalStream(int(index), uintptr(stream))
}
