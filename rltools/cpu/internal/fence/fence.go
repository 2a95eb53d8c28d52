//go:build unix

// Package fence gives tests operands that expose stray accesses: each is placed between sentinels
// and just before an unreadable page.
package fence

import (
	"math"
	"os"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"hyperdrone/rltools"
)

const (
	margin = 128 // bytes of sentinels before an operand
	// Filled with this byte, a float of either size is a NaN, so reading a sentinel is detected too.
	sentinel = 0xff
)

// Yard holds the operands of one case at a time, and reuses their pages for the next.
type Yard struct {
	// Gap is the number of sentinels between an operand and the unreadable page. At 0 any read
	// beyond the end faults; an odd number misaligns operands of whole vectors.
	Gap int

	t     testing.TB
	plots []plot
	used  int
}

type plot struct {
	mapping       []byte // the last page is unreadable
	before, after []byte
}

// New returns a Yard that lasts as long as the test.
func New(t testing.TB) *Yard {
	y := &Yard{t: t}
	t.Cleanup(func() {
		y.Clear()
		for _, p := range y.plots {
			y.must(unix.Munmap(p.mapping))
		}
	})
	return y
}

// Place returns a fenced copy of values, converted to T.
func Place[T rltools.Float](y *Yard, values []float64) []T {
	size := int(unsafe.Sizeof(T(0)))
	bytes, gap := len(values)*size, y.Gap*size
	p := y.nextPlot(margin + bytes + gap)
	end := len(p.mapping) - os.Getpagesize()
	start := end - gap - bytes
	p.before, p.after = p.mapping[start-margin:start], p.mapping[end-gap:end]
	for _, sentinels := range [][]byte{p.before, p.after} {
		for i := range sentinels {
			sentinels[i] = sentinel
		}
	}
	placed := unsafe.Slice((*T)(unsafe.Pointer(&p.mapping[start])), len(values))
	for i, v := range values {
		placed[i] = T(v)
	}
	return placed
}

// NaNs returns n NaNs, to fill a result before it is written.
func NaNs(n int) []float64 {
	values := make([]float64, n)
	for i := range values {
		values[i] = math.NaN()
	}
	return values
}

// Clear fails the test if a sentinel has changed, and invalidates every operand.
func (y *Yard) Clear() {
	plots := y.plots[:y.used]
	y.used = 0
	for i, p := range plots {
		for _, sentinels := range [][]byte{p.before, p.after} {
			for _, b := range sentinels {
				if b != sentinel {
					y.t.Fatalf("a sentinel beside operand %d was overwritten", i)
				}
			}
		}
	}
}

func (y *Yard) nextPlot(bytes int) *plot {
	if y.used == len(y.plots) {
		y.plots = append(y.plots, plot{})
	}
	p, page := &y.plots[y.used], os.Getpagesize()
	y.used++
	if len(p.mapping) >= bytes+page {
		return p
	}
	if p.mapping != nil {
		y.must(unix.Munmap(p.mapping))
	}
	usable := (2*bytes/page + 1) * page
	var err error
	p.mapping, err = unix.Mmap(-1, 0, usable+page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	y.must(err)
	y.must(unix.Mprotect(p.mapping[usable:], unix.PROT_NONE))
	return p
}

func (y *Yard) must(err error) {
	if err != nil {
		y.t.Fatal(err)
	}
}
