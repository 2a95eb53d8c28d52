package quantize

import "hyperdrone/internal/backend"

// From the position far on, a Tail has farBits more than a fraction.
const far, farBits = 8 << 27, 10

// Tail is a sigmoid's distance from its limits, as kernels/fixed_gate.c describes it.
type Tail []int32

func newTail(cell backend.Cell) (t Tail) {
	distance := func(x float64) float64 { return sigmoid(-x) }
	if cell == backend.FastGRU {
		distance = func(x float64) float64 { return (1 - fastTanh(x/2)) / 2 }
	}
	for i := range quartersUntil(func(x float64) bool { return distance(x) < 0x1p-41 }) {
		bits := 30
		if i >= far>>quarterBits {
			bits += farBits
		}
		words := scaled(cubicOf(distance, i), bits)
		t = append(t, words[:]...)
	}
	t[0] += one/2 - cubic(t, 0) // so that tanh(0) is 0
	return t
}

// End returns the position at which the table ends.
func (t Tail) End() uint32 { return uint32(len(t)/4) << quarterBits }

func position(x number) uint64 {
	up := x.exponent - 130
	return uint64(magnitude(x.value)) << min(max(up, 0), 32) >> max(-up, 0)
}

func (t Tail) distance(at uint64) int32 {
	if at >= uint64(t.End()) {
		return 0
	}
	return max(cubic(t[at>>quarterBits*4:], uint32(at)), 0)
}

func (t Tail) gate(x number) int32 {
	at := position(x)
	distance := t.distance(at)
	if at >= far {
		distance = (distance + 1<<(farBits-1)) >> farBits
	}
	if x.value < 0 {
		return distance
	}
	return one - distance
}

func (t Tail) tanh(x number) number {
	gate := t.gate(number{x.value, x.exponent + 1})
	return number{gate - (one - gate), unitExponent}
}

// gru updates h from the projections a of the input and c of h.
func (t Tail) gru(h []float32, a, c []number) {
	for i, units := 0, len(h); i < units; i++ {
		r, z := t.gate(a[i].plus(c[i])), t.gate(a[units+i].plus(c[units+i]))
		n := t.tanh(a[2*units+i].plus(c[2*units+i].times(r)))
		h[i] = unpack(h[i]).times(z).plus(n.times(one - z)).pack()
	}
}

// resetBeforeGRU is gru where c has only r and z. gated is scratch.
func (t Tail) resetBeforeGRU(h, gated []float32, a, c []number, candidate *product) {
	for i := range h {
		gated[i] = unpack(h[i]).times(t.gate(a[i].plus(c[i]))).pack()
	}
	units := len(h)
	for i, recalled := range candidate.apply(gated, 0) {
		z, n := t.gate(a[units+i].plus(c[units+i])), t.tanh(a[2*units+i].plus(recalled))
		h[i] = unpack(h[i]).times(z).plus(n.times(one - z)).pack()
	}
}

// remember returns sigmoid(forget)·c + added.
func (t Tail) remember(c, forget, added number) number {
	at := position(forget)
	if forget.value < 0 || at < far {
		return c.times(t.gate(forget)).plus(added)
	}
	sum := c.plus(number{-high(c.value, t.distance(at)), c.exponent + 2 - farBits}.plus(added))
	if sum.value < 0 {
		sum.value++
	}
	return sum
}

// lstm updates h and the cell.
func (t Tail) lstm(h, cell []float32, a, b []number) {
	for i := range h {
		argument := func(block int) number { return a[block*len(h)+i].plus(b[block*len(h)+i]) }
		sum := t.remember(unpack(cell[i]), argument(1), t.tanh(argument(2)).times(t.gate(argument(0))))
		cell[i], h[i] = sum.pack(), t.tanh(sum).times(t.gate(argument(3))).pack()
	}
}
