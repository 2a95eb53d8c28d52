//go:build !purego

package subnormal

import "runtime"

// flushBits are MXCSR's flush-to-zero and denormals-are-zero.
const flushBits = 1<<15 | 1<<6

// SlowProducts reports whether even multiplying subnormal numbers is slow. On AMD's processors it is
// not, and a single row takes too little time to be worth changing the mode.
var SlowProducts = vendor() != 'A'|'u'<<8|'t'<<16|'h'<<24

// Flush takes effect until Restore, which the same goroutine must call. Calls may nest.
func Flush() Mode {
	// The mode belongs to the thread, which must neither lose this goroutine nor run another.
	runtime.LockOSThread()
	m := getMode()
	if m&flushBits != flushBits {
		setMode(m | flushBits)
	}
	return m
}

// Flushing reports whether this goroutine is between Flush and Restore, or its thread flushes anyway.
func Flushing() bool { return getMode()&flushBits == flushBits }

// Restore puts the thread back as it was.
func (m Mode) Restore() {
	if m&flushBits != flushBits {
		setMode(m)
	}
	runtime.UnlockOSThread()
}

// vendor returns the first four letters of the maker's name, as in AuthenticAMD.
func vendor() uint32

func getMode() Mode
func setMode(m Mode)
