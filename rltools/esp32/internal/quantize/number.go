package quantize

import (
	"math"
	"math/bits"
)

const (
	signBit = 1 << 31
	// one is 1 as a fraction, which is a number at unitExponent.
	one          = 1 << 30
	unitExponent = 127
	// exponentOffset lets a float keep its exponent field as a number.
	exponentOffset = 157
)

// number is value·2^(exponent - exponentOffset). Each function here repeats the kernel fixed_NAME.c.
type number struct{ value, exponent int32 }

func field(bits uint32) int32 { return int32(bits << 1 >> 24) }

// mantissa has its leading one in the top bit.
func mantissa(bits uint32) uint32 { return bits<<8 | signBit }

func signed(size int32, bits uint32) int32 {
	if bits&signBit != 0 {
		return -size
	}
	return size
}

func magnitude(x int32) uint32 { return uint32(max(x, -x)) }

func unpack(x float32) number {
	bits := math.Float32bits(x)
	if field(bits) == 0 {
		return number{}
	}
	return number{signed(int32(mantissa(bits)>>1), bits), field(bits)}
}

// pack gives infinity where the C fails.
func (x number) pack() float32 {
	size := magnitude(x.value)
	zeros := bits.LeadingZeros32(size)
	switch field := x.exponent - int32(zeros); {
	case size == 0 || field < 0:
		return 0
	case field >= 253:
		return float32(math.Inf(1))
	default:
		return math.Float32frombits(uint32(x.value)&signBit + uint32(field)<<23 + (size<<zeros>>7+1)>>1)
	}
}

func (x number) plus(y number) number {
	if x.exponent < y.exponent {
		x, y = y, x
	}
	return number{x.value>>1 + y.value>>(x.exponent+1-y.exponent), x.exponent + 1}
}

func (x number) times(fraction int32) number {
	return number{int32(int64(x.value) * int64(fraction) >> 30), x.exponent}
}

func high(a, b int32) int32 { return int32(int64(a) * int64(b) >> 32) }

func add(y, a, b []float32) {
	for i := range y {
		u, v := unpack(a[i]), unpack(b[i])
		if y[i] = a[i]; v.exponent > max(u.exponent-30, 0) {
			y[i] = u.plus(v).pack()
		}
	}
}
