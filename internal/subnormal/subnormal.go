// Package subnormal keeps subnormal numbers, which many x86 processors handle a hundred times slower
// than others, out of a pass. Arithmetic then reads them as zeros and writes zeros in their place:
//
//	defer subnormal.Flush().Restore()
package subnormal

// Mode is a thread's floating-point mode, as Flush found it.
type Mode uint32
