package backend

// Sampling holds the operations of stochastic policies.
type Sampling interface {
	// Normal fills dst with standard normal numbers. Element i depends on seed and position+i
	// alone, so a stream resumes from two integers and can be drawn in any order.
	Normal(dst Buffer, seed, position uint64)
	// Squash writes y [Rows, Units] and, optionally, logProb [Rows].
	Squash(op Squash, y, logProb Buffer)
	// SquashBackward writes dx [Rows, 2·Units]. dLogProb [Rows] is optional.
	// The gradient of ℓ is zero where the clamp changed it.
	SquashBackward(op Squash, dx, dy, dLogProb Buffer)
}

// The limits of Squash's ℓ, and the term that keeps its logarithm finite.
const (
	MinLogStd     = -20
	MaxLogStd     = 2
	SquashEpsilon = 1e-6
)

// Squash is, with each row of X = [μ | ℓ], ℓ clamped and ε = Noise:
//
//	y = tanh(μ + e^ℓ·ε)   logProb = Σ(-½ε² - ℓ - ½ln 2π - ln(1 - y² + SquashEpsilon))
type Squash struct {
	Rows, Units int
	X           Buffer // [Rows, 2·Units]
	Noise       Buffer // [Rows, Units], optional; without it y = tanh μ, whatever ℓ holds
}
