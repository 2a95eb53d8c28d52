package cpu

import (
	"math"

	"hyperdrone/internal/backend"
)

func (d *device[T]) FindBadIndex(indices backend.Buffer, limit int) (float64, bool) {
	for _, v := range backend.Host[T](indices) {
		if index := float64(v); !(index >= 0 && index < float64(limit) && index == math.Floor(index)) {
			return index, true
		}
	}
	return 0, false
}
