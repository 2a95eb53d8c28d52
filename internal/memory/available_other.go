//go:build !linux && !darwin

package memory

import "math"

// systemAvailable does not ask: only requests beyond a tebibyte are refused.
func systemAvailable() int { return min(1<<40, math.MaxInt) }
