package cpu

import (
	"math"
	"slices"

	"hyperdrone/internal/backend"
)

// functions holds each backend.Function and its gradient. float32 goes through them too, and is rounded once.
var functions = [...]struct {
	value    func(x float64) float64
	gradient func(dy, x float64) float64
}{
	backend.Exp:        {math.Exp, func(dy, x float64) float64 { return dy * math.Exp(x) }},
	backend.Log:        {math.Log, func(dy, x float64) float64 { return dy / x }},
	backend.Sqrt:       {math.Sqrt, func(dy, x float64) float64 { return dy / (2 * math.Sqrt(x)) }},
	backend.Sin:        {math.Sin, func(dy, x float64) float64 { return dy * math.Cos(x) }},
	backend.Cos:        {math.Cos, func(dy, x float64) float64 { return -dy * math.Sin(x) }},
	backend.Abs:        {math.Abs, func(dy, x float64) float64 { return dy * sign(x) }},
	backend.Reciprocal: {func(x float64) float64 { return 1 / x }, func(dy, x float64) float64 { return -dy / x / x }},
	backend.Negate:     {func(x float64) float64 { return -x }, func(dy, _ float64) float64 { return -dy }},
}

// sign returns ±1, or x itself if it is zero or NaN.
func sign(x float64) float64 {
	if x > 0 || x < 0 {
		return math.Copysign(1, x)
	}
	return x
}

// pollAt polls once in pollElements, for a loop over single elements.
func (d *device[T]) pollAt(i int) {
	if i%pollElements == pollElements-1 {
		d.watch.Poll()
	}
}

func (d *device[T]) Math(f backend.Function, y, x backend.Buffer) {
	out, value := backend.Host[T](y), functions[f].value
	for i, v := range operand[T](x, len(out)) {
		d.pollAt(i)
		out[i] = T(value(float64(v)))
	}
}

func (d *device[T]) MathBackward(f backend.Function, dx, dy, x backend.Buffer) {
	out, in, gradient := backend.Host[T](dx), operand[T](x, dx.Len()), functions[f].gradient
	for i, g := range operand[T](dy, len(out)) {
		d.pollAt(i)
		out[i] = T(gradient(float64(g), float64(in[i])))
	}
}

func (d *device[T]) Atan2(y, a, b backend.Buffer) {
	out, across := backend.Host[T](y), operand[T](b, y.Len())
	for i, up := range operand[T](a, len(out)) {
		d.pollAt(i)
		// math.Atan2 loses the sign where the quotient underflows.
		out[i] = T(math.Copysign(math.Atan2(float64(up), float64(across[i])), float64(up)))
	}
}

func (d *device[T]) Atan2Backward(da, db, dy, a, b backend.Buffer) {
	n := dy.Len()
	dUp, dAcross, up, across := optional[T](da, n), optional[T](db, n), operand[T](a, n), operand[T](b, n)
	for i, g := range backend.Host[T](dy) {
		d.pollAt(i)
		length := orOne(math.Hypot(float64(up[i]), float64(across[i])))
		if dUp != nil {
			dUp[i] = T(float64(g) * (float64(across[i]) / length) / length)
		}
		if dAcross != nil {
			dAcross[i] = T(-float64(g) * (float64(up[i]) / length) / length)
		}
	}
}

func (d *device[T]) Reduce(r backend.Reduction, y, x backend.Buffer) {
	out, in, width := backend.Host[T](y), backend.Host[T](x), x.Len()/y.Len()
	for i := range out {
		row, total := in[i*width:][:width], 0.0
		switch r {
		case backend.Sum, backend.Mean:
			for _, v := range row {
				total += float64(v)
			}
			if r == backend.Mean {
				total /= float64(width)
			}
		case backend.Length:
			for _, v := range row {
				total += float64(v) * float64(v)
			}
			total = math.Sqrt(total)
		case backend.Largest:
			total = float64(slices.Max(row))
		}
		out[i] = T(total)
	}
}

func (d *device[T]) ReduceBackward(r backend.Reduction, dx, dy, x, y backend.Buffer) {
	width, in, results := dx.Len()/dy.Len(), backend.Host[T](x), backend.Host[T](y)
	for i, g := range backend.Host[T](dy) {
		out := backend.Host[T](dx)[i*width:][:width]
		switch r {
		case backend.Sum, backend.Mean:
			if r == backend.Mean {
				g /= T(width)
			}
			for j := range out {
				out[j] = g
			}
		case backend.Length:
			for j, v := range in[i*width:][:width] {
				out[j] = g * (v / orOne(results[i]))
			}
		case backend.Largest:
			ties := 0 // none where the result is NaN, which then spreads
			for j, v := range in[i*width:][:width] {
				if out[j] = 0; v == results[i] {
					out[j] = 1
					ties++
				}
			}
			for j := range out {
				out[j] *= g / T(ties)
			}
		}
	}
}
