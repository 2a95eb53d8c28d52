//go:build !purego

package subnormal

import (
	"math"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
)

//go:noinline
func product(a, b float32) uint32 { return math.Float32bits(a * b) }

// flushes reports whether subnormal results, and operands, count as zeros.
func flushes() [2]bool { return [2]bool{product(1e-20, 1e-20) == 0, product(1e-40, 1e20) == 0} }

func TestFlushStaysWithItsGoroutine(t *testing.T) {
	on, off := [2]bool{true, true}, [2]bool{}
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			for range 20 {
				outer := Flush()
				runtime.Gosched()
				Flush().Restore()
				inside := flushes()
				outer.Restore()
				assert.Equal(t, on, inside)
				runtime.Gosched()
				assert.Equal(t, off, flushes())
			}
		})
	}
	group.Wait()
}

func BenchmarkFlush(b *testing.B) {
	for b.Loop() {
		m := Flush()
		product(0.1, 0.3)
		m.Restore()
	}
}
