package hot

// #include "hot.h"
import "C"

import (
	"cmp"
	"unsafe"

	"hyperdrone/bindings/internal/bridge"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cuda"
)

// ordered runs a call that uses other libraries' tensors, and makes their later work wait for it.
// It does so even if the call fails, since that may have queued some work too.
func ordered(call *C.hd_call) error { return cmp.Or(dispatch(call), lead(call.order)) }

func lead(order *C.hd_order) (err error) {
	defer bridge.Guard(&err)
	if err := bridge.UseGPU(); err != nil {
		return err
	}
	for _, stream := range unsafe.Slice(order.streams, order.count) {
		if stream == C.HD_UNKNOWN_STREAM {
			err = cmp.Or(err, cuda.Synchronize(int(order.gpu)))
		} else {
			err = cmp.Or(err, cuda.SignalStream(int(order.gpu), uintptr(stream)))
		}
	}
	return err
}

func gpuTensor(t *C.hd_tensor) (rltools.Tensor, error) {
	if err := bridge.UseGPU(); err != nil {
		return rltools.Tensor{}, err
	}
	return cuda.View(int(t.place)-1, uintptr(t.data), unsafe.Slice((*int)(unsafe.Pointer(t.shape)), t.rank)...)
}

// allocate makes an array of the first tensor's length and place.
func allocate(call *C.hd_call) error {
	if err := bridge.UseGPU(); err != nil {
		return err
	}
	array, err := cuda.NewArray(int(call.tensors.place)-1, int(call.tensors.length))
	if err == nil {
		lend(call, array.Tensor(), bridge.Hold(array))
	}
	return err
}

// lend returns a GPU tensor to the caller, with the handle that keeps its memory alive.
func lend(call *C.hd_call, t rltools.Tensor, handle int64) {
	index, address, _ := cuda.Address(t)
	*(*uintptr)(unsafe.Pointer(&call.tensors.data)) = address
	call.tensors.length, call.tensors.place, call.other = C.intptr_t(t.Len()), C.int(index+1), C.int64_t(handle)
}
