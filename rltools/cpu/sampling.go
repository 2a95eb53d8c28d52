package cpu

import (
	"math"

	"hyperdrone/internal/backend"
)

// Normal hashes each position to a uniform number and inverts the normal distribution function.
func (d *device[T]) Normal(dst backend.Buffer, seed, position uint64) {
	const golden = 0x9e3779b97f4a7c15
	// The seed enters twice so that no stream is a shifted copy of another.
	inner := mix(seed + golden)
	outer := mix(^inner)
	out := backend.Host[T](dst)
	for i := range out {
		d.watch.Poll()
		bits := mix(mix(inner+(position+uint64(i))*golden) ^ outer)
		// An odd multiple of 2⁻⁵³ is strictly inside (-1, 1), and symmetric about 0.
		uniform := float64(int64(bits)>>10|1) * 0x1p-53
		out[i] = T(math.Sqrt2 * math.Erfinv(uniform))
	}
}

// mix is a bijection in which every input bit affects every output bit, with SplitMix64's constants.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
