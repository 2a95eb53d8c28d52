package backend

// Training holds losses, norms and optimizer updates.
type Training interface {
	// SquaredError sets gradient to scale·(prediction - target) and returns the sum of the
	// squared differences, accumulated in float64.
	SquaredError(gradient, prediction, target Buffer, scale float64) float64
	// SumSquares returns Σx², accumulated in float64.
	SumSquares(x Buffer) float64
	Adam(op Adam)
}

// Adam updates a run of parameters θ. With g = GradientScale·Gradients clamped to ±Clamp:
//
//	m ← β₁m + (1-β₁)g   v ← β₂v + (1-β₂)g²
//	θ ← Keep·θ - StepSize·m / (√max(v·VarianceScale, EpsilonSqrt) + Epsilon)
//
// A moment whose magnitude falls below the dtype's smallest normal number may become zero.
type Adam struct {
	Parameters, Gradients, M, V Buffer
	Beta1, Beta2                float64
	GradientScale               float64
	Clamp                       float64 // +Inf for none
	Keep                        float64 // 1 without weight decay
	StepSize                    float64 // lr/(1-β₁ᵗ)
	VarianceScale               float64 // 1/(1-β₂ᵗ)
	Epsilon, EpsilonSqrt        float64
}
