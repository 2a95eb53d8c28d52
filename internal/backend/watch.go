package backend

import "hyperdrone/internal/interrupt"

// WatchOf returns what d's long operations poll, or nil if they cannot be stopped.
func WatchOf(d Device) *interrupt.Watch {
	if r, ok := d.(*rounding); ok {
		d = r.Device
	}
	if d, ok := d.(interface{ Watch() *interrupt.Watch }); ok {
		return d.Watch()
	}
	return nil
}
