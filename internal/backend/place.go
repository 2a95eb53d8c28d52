package backend

import (
	"strconv"

	"hyperdrone/internal/tensor"
	"hyperdrone/rltools"
)

// Place is an address space: OnHost, or a GPU's index plus one.
type Place uint16

// OnHost is the memory that Go can read.
const OnHost Place = 0

// String returns the name of the device that owns the memory.
func (p Place) String() string {
	if p == OnHost {
		return "cpu"
	}
	return "cuda:" + strconv.Itoa(int(p)-1)
}

// PlaceOf returns where a tensor's elements are.
func PlaceOf(t rltools.Tensor) Place { return Place(tensor.Raw(t).Place()) }

// Borrow views a tensor's memory as a Buffer, for a device at PlaceOf(t).
func Borrow(t rltools.Tensor) Buffer {
	return Buffer{tensor.Raw(t).Data(), t.Len()<<1 | int(t.DType())}
}

// View is the inverse of Borrow.
func View(b Buffer, place Place, shape ...int) rltools.Tensor {
	return rltools.Tensor(tensor.New(b.base, b.Len(), shape, uint8(b.extent&1), uint16(place)))
}

// Fetch makes a caller's elements available to a device whose memory is at home. src is at place,
// which is home or the host. If it has to be copied, it goes to the start of spare.
func Fetch(d Device, home Place, spare, src Buffer, place Place) Buffer {
	if place == home || src.Empty() {
		return src
	}
	spare = spare.Slice(0, src.Len())
	d.Upload(spare, View(src, place))
	return spare
}

// Target returns where a device at home should write a result for dst, which is at place: dst
// itself, or spare. Call Deliver afterwards.
func Target(home Place, spare, dst Buffer, place Place) Buffer {
	if place == home {
		return dst
	}
	return spare.Slice(0, dst.Len())
}

// Deliver copies a device's result to a caller's dst, unless it was written there.
func Deliver(d Device, home Place, result, dst Buffer, place Place) {
	switch {
	case dst.Empty():
	case place != home:
		d.Download(View(dst, place), result)
	case result != dst:
		d.Copy(dst, result)
	}
}
