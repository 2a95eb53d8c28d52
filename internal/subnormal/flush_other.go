//go:build !amd64 || purego

package subnormal

// SlowProducts reports whether Flush would speed up a single row.
const SlowProducts = false

// Flush does nothing here: 64-bit Arm processors take subnormal numbers at full speed.
func Flush() Mode { return 0 }

// Restore does nothing.
func (Mode) Restore() {}

// Flushing is always false here.
func Flushing() bool { return false }
