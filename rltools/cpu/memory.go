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
	backend.ConvertTensor(backend.View(dst.Slice(0, src.Len()), backend.OnHost), src)
}

func (d *device[T]) Download(dst rltools.Tensor, src backend.Buffer) {
	backend.ConvertTensor(dst, backend.View(src.Slice(0, dst.Len()), backend.OnHost))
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
