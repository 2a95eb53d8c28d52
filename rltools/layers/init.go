package layers

import (
	"cmp"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/lapack/lapack64"

	"hyperdrone/internal/graph"
	"hyperdrone/internal/interrupt"
	"hyperdrone/internal/memory"
	"hyperdrone/rltools"
)

// Init selects how a layer's weights and biases are initialised. The zero value is KaimingLegacy.
type Init string

// The initialisers. A layer's Gain multiplies the weights.
const (
	// KaimingLegacy is PyTorch's default: weights and biases uniform in ±1/√in.
	KaimingLegacy Init = "kaiming_legacy"
	// Kaiming makes weights uniform in ±√(6/in) and biases zero.
	Kaiming Init = "kaiming"
	// Orthogonal makes the rows or the columns orthonormal, whichever are fewer, and biases zero.
	Orthogonal Init = "orthogonal"
)

// declareAffine declares "weights" of the given shape, [out, ...], and "biases".
func declareAffine(s *graph.Scope, init Init, gain float64, shape ...int) {
	s.NotNegative("gain", gain)
	gain = cmp.Or(gain, 1)
	in := float64(graph.Count(shape[1:]))
	var weights, biases graph.Initializer
	largest := gain
	switch init {
	case "", KaimingLegacy:
		largest = gain / math.Sqrt(in)
		weights, biases = uniform(largest), uniform(1/math.Sqrt(in))
	case Kaiming:
		largest = gain * math.Sqrt(6/in)
		weights = uniform(largest)
	case Orthogonal:
		weights = orthogonal(graph.Count(shape[1:]), shape[0], gain)
	default:
		s.Fail(rltools.ErrArgument, "unknown init %q; expected one of %s, %s, %s", init, KaimingLegacy, Kaiming, Orthogonal)
	}
	s.Reaches("gain", largest)
	s.Weights("weights", weights, shape...)
	s.Vector("biases", rltools.CategoryBiases, biases, shape[0])
}

func constant(value float64) graph.Initializer {
	return func(*rand.Rand) func() float64 { return func() float64 { return value } }
}

func uniform(bound float64) graph.Initializer {
	return func(random *rand.Rand) func() float64 {
		return func() float64 { return bound * (2*random.Float64() - 1) }
	}
}

// orthogonal streams a matrix [rows, columns] row by row.
func orthogonal(rows, columns int, gain float64) graph.Initializer {
	return func(random *rand.Rand) func() float64 {
		long, short := max(rows, columns), min(rows, columns)
		q := blas64.General{Rows: short, Cols: long, Stride: long, Data: memory.Aligned[float64](short * long)}
		for i := range q.Data {
			interrupt.Poll()
			q.Data[i] = random.NormFloat64()
		}
		tau, signs, work := make([]float64, short), make([]float64, short), make([]float64, 64*short)
		lapack64.Gelqf(q, tau, work, len(work))
		// Without the diagonal's signs the factor would not be uniformly distributed.
		for i := range signs {
			signs[i] = math.Copysign(gain, q.Data[i*long+i])
		}
		lapack64.Orglq(q, tau, work, len(work))
		position := 0
		return func() float64 {
			i, j := position/columns, position%columns
			if position++; rows > columns {
				i, j = j, i
			}
			return signs[i] * q.Data[i*long+j]
		}
	}
}
