package cpu

import "hyperdrone/rltools/internal/backend"

func (d *device[T]) BlendFactors(y backend.Buffer, a float64, x backend.Buffer, b float64) {
	out := backend.Host[T](y)
	for i, v := range operand[T](x, len(out)) {
		if v != 0 || out[i] != 0 {
			out[i] = T(a)*orOne(v) + T(b)*orOne(out[i])
		}
	}
}
