package memory

import (
	"math"

	"golang.org/x/sys/unix"
)

// systemAvailable returns all the machine's memory, since macOS swaps other programs out to make room.
func systemAvailable() int {
	bytes, err := unix.SysctlUint64("hw.memsize")
	if err != nil {
		return math.MaxInt
	}
	return int(bytes)
}
