package cuda

import (
	"runtime"
	"unsafe"

	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cuda/internal/driver"
)

// Up to this many floats are moved by a kernel, which can join a graph. More go to the copy engine.
const maxMapped = 64 << 10

func (d *device) Upload(dst backend.Buffer, src rltools.Tensor) {
	if src.DType() == rltools.Float64 {
		upload(d, dst, src.Float64(), backend.Convert)
	} else {
		upload(d, dst, src.Float32(), backend.Convert)
	}
}

func (d *device) UploadMask(dst backend.Buffer, src []bool) { upload(d, dst, src, backend.EncodeMask) }

func (d *device) Download(dst rltools.Tensor, src backend.Buffer) {
	if dst.DType() == rltools.Float64 {
		download(d, dst.Float64(), src)
	} else {
		download(d, dst.Float32(), src)
	}
}

func upload[T any](d *device, dst backend.Buffer, src []T, encode func([]float32, []T)) {
	for done := 0; done < len(src); done += maxPage {
		n := min(len(src)-done, maxPage)
		to := dst.Slice(done, n)
		staged, ok := d.stage(n)
		if !ok {
			return
		}
		encode(staged.Host, src[done:done+n])
		if n <= maxMapped {
			d.Copy(to, backend.Remote(staged.Address, n))
		} else {
			d.submit(func() error { return d.context.Upload(to.Address(), staged) })
		}
	}
}

func download[T rltools.Float](d *device, dst []T, src backend.Buffer) {
	for done := 0; done < len(dst); done += maxPage {
		n := min(len(dst)-done, maxPage)
		from := src.Slice(done, n)
		staged, ok := d.stage(n)
		if !ok {
			return
		}
		if n <= maxMapped {
			d.Copy(backend.Remote(staged.Address, n), from)
		} else {
			d.submit(func() error { return d.context.Download(staged, from.Address()) })
		}
		if d.wait() {
			backend.Convert(dst[done:done+n], staged.Host)
		}
	}
	runtime.KeepAlive(d) // It owns the staged memory.
}

// mailbox is pinned memory in which kernels return numbers to the host.
type mailbox struct {
	driver.Pinned
	holder *holder
	values []float64 // what await returns
}

// results returns where a kernel writes n doubles for await.
func (d *device) results(n int) arg {
	m := &d.mailbox
	m.values = append(m.values[:0], make([]float64, n)...)
	if 2*n > len(m.Host) && d.failure == nil {
		d.retire(m.holder)
		m.Pinned, m.holder = d.allocatePinned(max(2*n, 1024))
	}
	return arg{bits: uint64(m.Address)}
}

// await waits for the operations so far, and returns the last results, or zeros after a failure.
// They are valid until the next call of results.
func (d *device) await() []float64 {
	m := &d.mailbox
	if d.wait() {
		copy(m.values, unsafe.Slice((*float64)(unsafe.Pointer(unsafe.SliceData(m.Host))), len(m.values)))
	}
	return m.values
}
