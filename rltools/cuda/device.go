package cuda

import (
	"hyperdrone/rltools/cuda/internal/driver"
)

// device queues one goroutine's operations on a GPU's stream.
type device struct {
	*gpu
	failure error // the first since Finish; while it is set, nothing is queued

	// self releases the graphs once the device is unreachable.
	self *holder
	// busy is set from the first operation until Finish or wait. Meanwhile, freeing on the GPU is deferred.
	busy     bool
	launches []driver.Launch // not yet submitted
	args     []uint64        // backs the launches' Args
	graphs   *graphs

	staging     staging
	work, table block // behind scratch and words
	mailbox     mailbox
	runs        []uint64 // where an optimizer step builds its table
}

func (g *gpu) newDevice() *device {
	d := &device{gpu: g, graphs: &graphs{}}
	d.self = g.hold(d.graphs.destroy)
	return d
}

// ok records err if it is the first failure, and reports whether there has been no failure.
func (d *device) ok(err error) bool {
	if d.failure == nil {
		d.failure = err
	}
	return d.failure == nil
}

func (d *device) Finish() error {
	d.submit(nil)
	d.markIdle()
	d.ok(d.context.Broken())
	err := d.failure
	d.failure = nil
	return err
}

// begin marks the device busy. Call it before queuing a command that refers to GPU memory.
func (d *device) begin() {
	if !d.busy {
		d.busy = true
		d.pin(d.self)
	}
}

// markIdle ends a pass. Call it once all commands have been submitted.
func (d *device) markIdle() {
	d.graphs.restart()
	if d.busy {
		d.busy = false
		d.unpin(d.self)
	}
}

// submit sends the queued launches to the stream. It then calls next, if set, with the context current.
func (d *device) submit(next func() error) {
	if d.failure == nil && (len(d.launches) > 0 || next != nil) {
		d.ok(d.within(func() error {
			if err := d.graphs.run(d.context, d.launches); err != nil {
				return err
			}
			if err := d.staging.seal(); err != nil || next == nil {
				return err
			}
			return next()
		}))
	}
	d.launches, d.args = d.launches[:0], d.args[:0]
}

// wait blocks until the operations so far are done, and reports whether they succeeded.
func (d *device) wait() bool {
	d.submit(func() error { return d.context.Wait() })
	if d.failure == nil {
		d.staging.rewind()
	}
	d.markIdle()
	return d.failure == nil
}

// gemm queues a product for cuBLAS.
func (d *device) gemm(g driver.Gemm) {
	d.begin()
	d.submit(func() error { return d.context.Gemm(g) })
}

// hasBLAS reports whether cuBLAS could be opened.
func (d *device) hasBLAS() bool {
	found, err := d.openBLAS()
	d.ok(err)
	return found
}
