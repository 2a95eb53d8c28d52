package cuda

import (
	"math"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cuda/internal/driver"
)

// A longer pass is submitted in parts, so that the GPU works while the host queues.
const maxQueued = 256

// dim is the extent of a grid or a block. Zeros count as 1.
type dim [3]int

// CUDA's limits, the same for every compute capability that we accept.
var (
	gridLimit  = dim{math.MaxInt32, 65535, 65535}
	blockLimit = dim{1024, 1024, 64}
)

const threadLimit = 1024

// narrow returns the extent as the driver takes it, and whether it is within the limit.
func (d dim) narrow(limit dim) (extent [3]uint32, ok bool) {
	for i, n := range d {
		if n < 0 || n > limit[i] {
			return extent, false
		}
		extent[i] = uint32(max(n, 1))
	}
	return extent, true
}

// arg is a kernel's argument. PTX tells doubles from the rest, but not pointers from integers.
type arg struct {
	bits   uint64
	double bool
}

// ptr passes a pointer, which is NULL for an empty Buffer.
func ptr(b backend.Buffer) arg { return arg{bits: uint64(b.Address())} }

// num passes a long long or an unsigned long long.
func num[T ~int | ~uint8 | ~uint64](n T) arg { return arg{bits: uint64(n)} }

// flag passes a long long that is 0 or 1.
func flag(b bool) arg {
	if b {
		return num(1)
	}
	return num(0)
}

// number passes a double.
func number(x float64) arg { return arg{math.Float64bits(x), true} }

// launch queues a kernel.
func (d *device) launch(kernel string, grid, block dim, args ...arg) {
	if d.failure != nil {
		return
	}
	l, err := d.prepare(kernel, grid, block, args)
	if !d.ok(err) {
		return
	}
	d.begin()
	first := len(d.args)
	for _, a := range args {
		d.args = append(d.args, a.bits)
	}
	l.Args = d.args[first:]
	if d.launches = append(d.launches, l); len(d.launches) == maxQueued {
		d.submit(nil)
	}
}

// prepare checks what the driver would not, or would report without the kernel's name.
func (d *device) prepare(name string, grid, block dim, args []arg) (l driver.Launch, err error) {
	k := catalog()[name]
	if k == nil {
		return l, fault.New(rltools.ErrInternal, "there is no CUDA kernel %s", name)
	}
	if err := k.check(args); err != nil {
		return l, err
	}
	var gridFits, blockFits bool
	l.Grid, gridFits = grid.narrow(gridLimit)
	l.Block, blockFits = block.narrow(blockLimit)
	if !gridFits || !blockFits || l.Block[0]*l.Block[1]*l.Block[2] > threadLimit {
		return l, fault.New(rltools.ErrInternal, "kernel %s: grid %v of blocks %v is beyond CUDA's limits", name, grid, block)
	}
	l.Kernel, err = d.loaded(k)
	return l, err
}
