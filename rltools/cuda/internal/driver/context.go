//go:build cuda && linux

package driver

// #include "shim.h"
import "C"

import (
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"

	"gorgonia.org/cu"
)

// legacyStream is CU_STREAM_LEGACY.
const legacyStream = 1

type context struct {
	name    string
	primary cu.CUContext
	stream  cu.Stream
	broken  atomic.Pointer[error]

	signalling sync.Mutex
	signal     cu.Event

	blas blas
}

// handle returns the driver's handle from one of gorgonia.org/cu's wrappers, whose only field it is.
func handle[H any, W cu.Stream | cu.Event | cu.Function | cu.Graph](wrapper W) H {
	return *(*H)(unsafe.Pointer(&wrapper))
}

func (c *context) start() (err error) {
	if err := c.Enter(); err != nil {
		return err
	}
	defer c.Leave()
	if c.signal, err = cu.MakeEvent(cu.DisableTiming); err == nil {
		c.stream, err = cu.MakeStream(cu.NonBlocking)
	}
	return c.check("creating a stream", err)
}

func (c *context) Enter() error {
	if err := c.Broken(); err != nil {
		return err
	}
	runtime.LockOSThread()
	err := c.check("entering its context", cu.PushCurrentCtx(c.primary))
	if err != nil {
		runtime.UnlockOSThread()
	}
	return err
}

func (c *context) Leave() {
	_, _ = cu.PopCurrentCtx() // It fails only if the driver is shutting down.
	runtime.UnlockOSThread()
}

func (c *context) Stream() uintptr { return handle[uintptr](c.stream) }

func (c *context) Wait() error { return c.check("waiting for its work", c.stream.Synchronize()) }

func (c *context) WaitForAll() error { return c.check("waiting for all work", cu.Synchronize()) }

func (c *context) Signal(stream uintptr) error {
	c.signalling.Lock()
	defer c.signalling.Unlock()
	// A wait captures the event's current state, so the next Record does not affect it.
	err := c.signal.Record(c.stream)
	if err == nil {
		err = status(C.shim_stream_wait(C.uintptr_t(max(stream, legacyStream)), handle[C.CUevent](c.signal)))
	}
	return c.check("signalling another stream", err)
}

type event struct {
	context *context
	event   cu.Event
}

func (c *context) NewEvent() (Event, error) {
	e, err := cu.MakeEvent(cu.DisableTiming)
	if err != nil {
		return nil, c.check("creating an event", err)
	}
	return &event{c, e}, nil
}

func (e *event) Record() error {
	return e.context.check("recording an event", e.event.Record(e.context.stream))
}

func (e *event) Wait() error {
	err := e.event.Query()
	if errors.Is(err, cu.NotReady) {
		err = e.event.Synchronize()
	}
	return e.context.check("waiting for an event", err)
}

func (e *event) Destroy() { _ = e.context.check("destroying an event", cu.DestroyEvent(&e.event)) }
