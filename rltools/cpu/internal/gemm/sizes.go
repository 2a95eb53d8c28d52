package gemm

func ceilDiv(a, b int) int { return (a + b - 1) / b }

func roundUp(a, multiple int) int { return ceilDiv(a, multiple) * multiple }

// evenly returns the length of the fewest nearly equal runs of at most limit that cover total.
func evenly(total, limit int) int { return ceilDiv(total, ceilDiv(total, limit)) }

// cut returns one of parts nearly equal runs of total, each starting on a multiple of unit.
func cut(total, unit, part, parts int) (start, length int) {
	units := ceilDiv(total, unit)
	start = units * part / parts * unit
	return start, min(units*(part+1)/parts*unit, total) - start
}

// OddLines rounds up to an odd number of cache lines, so that rows with that stride spread over all
// the cache sets.
func OddLines(n int) int { return (ceilDiv(n, cacheLine) | 1) * cacheLine }
