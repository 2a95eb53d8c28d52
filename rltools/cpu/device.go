package cpu

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/interrupt"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu/internal/gemm"
	"hyperdrone/rltools/cpu/internal/kernel"
)

// device implements backend.Device with one set of kernels.
type device[T rltools.Float] struct {
	kernels   *kernel.Set[T]
	watch     *interrupt.Watch
	driver    gemm.Driver[T]
	channel   channelWork[T]
	rowShares rowShares[T]
	flat      flatPass[T]
	wideRow   wideRow[T]
	zeros     []T
	failure   error // the first since the last Finish

	sequence     sequenceWork[T]
	matMulShares matMulShares[T]

	rearranged arena[T] // operands of a grouped or dynamic convolution, laid out as for an ordinary one
}

func newDevice[T rltools.Float](kernels *kernel.Set[T]) *device[T] {
	watch := new(interrupt.Watch)
	return &device[T]{kernels: kernels, watch: watch, driver: gemm.NewDriver(kernels, watch)}
}

// Watch implements backend.WatchOf. A loop polls it if it can take much longer than a copy of its operands.
func (d *device[T]) Watch() *interrupt.Watch { return d.watch }

// device32 repeats the operations of a control step without a type parameter: an interface reaches
// a generic method through a wrapper that copies the arguments again, which measurably slows a
// batch of 1.
type device32 struct{ device[float32] }

func (d *device32) Affine(op backend.Affine)   { d.affine(&op) }
func (d *device32) GRUCell(op backend.GRUCell) { d.gruCell(&op) }

func (d *device[T]) Finish() error {
	err := d.failure
	d.failure = nil
	return err
}

func (d *device[T]) note(err error) {
	if err != nil && d.failure == nil {
		d.failure = err
	}
}

// operand returns the first n elements of b. It panics if there are fewer: assembly checks no
// bounds, so a caller's mistake must stop here.
func operand[T rltools.Float](b backend.Buffer, n int) []T {
	return backend.Host[T](b)[:n:n]
}

// optional is operand for a buffer that may be left out, which gives nil.
func optional[T rltools.Float](b backend.Buffer, n int) []T {
	if b.Empty() {
		return nil
	}
	return operand[T](b, n)
}
