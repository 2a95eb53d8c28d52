package memory

import (
	"math"

	"golang.org/x/sys/unix"
)

// physical returns the bytes of memory in the machine.
func physical() uint64 {
	bytes, err := unix.SysctlUint64("hw.memsize")
	if err != nil {
		return math.MaxUint64
	}
	return bytes
}
