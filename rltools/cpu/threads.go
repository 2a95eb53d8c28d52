package cpu

import (
	"hyperdrone/internal/fault"
	"hyperdrone/internal/parallel"
	"hyperdrone/rltools"
)

// SetThreads limits the threads, the caller's included, that share one large operation. It applies to
// the whole process. Long sums are split among the threads, so it can change their rounding.
func SetThreads(n int) error {
	if n < 1 || n > parallel.MaxThreads {
		return fault.New(rltools.ErrArgument, "the number of threads must be from 1 to %d, got %d", parallel.MaxThreads, n)
	}
	parallel.SetThreads(n)
	return nil
}

// Threads returns the limit that SetThreads set, or else the cores that the process may use:
// runtime.GOMAXPROCS(0), within the affinity and the container's quota at the first call.
func Threads() int { return parallel.Threads() }
