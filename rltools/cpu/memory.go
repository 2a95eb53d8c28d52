package cpu

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/memory"
	"hyperdrone/rltools"
)

func (d *device[T]) Alloc(n int) (backend.Allocation, error) {
	block, err := memory.Make[T](n)
	return backend.Allocation{Buffer: backend.Wrap(block)}, err
}

// Free leaves the memory to Go's collector.
func (d *device[T]) Free(backend.Allocation) {}

func (d *device[T]) Upload(dst backend.Buffer, src rltools.Tensor) {
	if to := operand[T](dst, src.Len()); src.DType() == rltools.Float64 {
		backend.Convert(to, src.Float64())
	} else {
		backend.Convert(to, src.Float32())
	}
}

func (d *device[T]) Download(dst rltools.Tensor, src backend.Buffer) {
	if from := operand[T](src, dst.Len()); dst.DType() == rltools.Float64 {
		backend.Convert(dst.Float64(), from)
	} else {
		backend.Convert(dst.Float32(), from)
	}
}

func (d *device[T]) UploadMask(dst backend.Buffer, src []bool) {
	backend.EncodeMask(operand[T](dst, len(src)), src)
}

func (d *device[T]) Copy(dst, src backend.Buffer) {
	to, from := operand[T](dst, src.Len()), backend.Host[T](src)
	if stretches(len(to)) == 1 { // a control step's case
		copyCached(to, from)
		return
	}
	d.flat.each.a = from
	d.spread((*copying[T])(&d.flat), to)
}

func (d *device[T]) Fill(dst backend.Buffer, value float64) {
	data := backend.Host[T](dst)
	if value == 0 {
		d.spread((*clearing[T])(&d.flat), data)
		return
	}
	for i := range data {
		data[i] = T(value)
	}
}
