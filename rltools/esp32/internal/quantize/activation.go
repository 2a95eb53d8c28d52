package quantize

import (
	"math"

	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32/internal/reference"
)

// activate applies f in place. It leaves values that are not finite, at which the C has already failed.
func (p *Program) activate(y []float32, f rltools.Activation) {
	var function func(float32) float32
	switch f {
	case rltools.Identity:
		return
	case rltools.ReLU:
		function = func(x float32) float32 { return max(x, 0) }
	case rltools.LeakyReLU:
		function = leakyReLU
	case rltools.Softsign:
		function = softsign
	default:
		function = p.Curves[f].at
	}
	for i, x := range y {
		if reference.Finite(x) {
			y[i] = function(x)
		}
	}
}

func leakyReLU(x float32) float32 {
	if math.Signbit(float64(x)) {
		return unpack(x).times(one / 100).pack()
	}
	return x
}

func softsign(x float32) float32 {
	n := unpack(x)
	size, above := uint64(magnitude(n.value)>>7), n.exponent-unitExponent
	divisor := size>>max(-above, 0) + 1<<23>>max(above, 0)
	return number{signed(int32(size<<28/divisor), math.Float32bits(x)), 129 + min(above, 0)}.pack()
}
