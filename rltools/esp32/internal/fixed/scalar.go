// Package fixed is the integer arithmetic of an int16 export. It chooses scales, rounds weights so
// that no sum can overflow, and repeats each of kernels/fixed_*.c bit for bit.
//
// An integer q with the exponent e stands for q·2^e. Values between layers are int16. Within a layer
// they are int32 and never exceed ±One.
package fixed

import (
	"math"
	"math/bits"
)

// The exponents that need no calibration.
const (
	// UnitExponent is that of gates and of tanh.
	UnitExponent = -30
	// ArgumentExponent is that of their arguments, and of an LSTM's cell.
	ArgumentExponent = -20
	// HiddenExponent is that of a hidden state.
	HiddenExponent = -27
)

const (
	// One is 1 at UnitExponent.
	One = 1 << -UnitExponent
	// Limit is where Rescale saturates, so that two of its results can be added.
	Limit = One / 2
)

func clamp(v, limit int32) int32 { return max(-limit, min(v, limit)) }

// Rescale returns v·2^-shift, rounded, and within ±Limit.
func Rescale(v int32, shift int) int32 {
	if shift > 0 {
		return (v>>min(shift-1, 31) + 1) >> 1
	}
	up := min(-shift, 29)
	return clamp(v, Limit>>up) << up
}

// Narrow is Rescale, saturated to int16.
func Narrow(v int32, shift int) int16 { return int16(clamp(Rescale(v, shift), math.MaxInt16)) }

// multiply returns v times a factor at UnitExponent.
func multiply(v, factor int32) int32 {
	vHigh, vLow, high, low := v>>15, v&0x7fff, factor>>15, factor&0x7fff
	return vHigh*high + (vHigh*low+vLow*high+0x4000)>>15
}

// FromFloat returns x·2^-exponent - centre, rounded and saturated.
func FromFloat(x float32, exponent int, centre int32) int16 {
	word := math.Float32bits(x)
	magnitude := Rescale(int32(word&0x7fffff|0x800000), exponent+150-int(word>>23&0xff))
	if word>>31 != 0 {
		magnitude = -magnitude
	}
	return int16(clamp(magnitude-centre, math.MaxInt16))
}

// ToFloat returns v·2^exponent, rounded to 24 bits.
func ToFloat(v int32, exponent int) float32 {
	if v == 0 {
		return 0
	}
	magnitude := uint32(max(v, -v))
	zeros := bits.LeadingZeros32(magnitude)
	return math.Float32frombits(uint32(v)&0x80000000 | (uint32(exponent+157-zeros)<<23 + (magnitude<<zeros>>7+1)>>1))
}
