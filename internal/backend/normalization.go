package backend

import "hyperdrone/rltools"

// DefaultEpsilon is the Epsilon of a layer that does not choose one.
const DefaultEpsilon = 1e-5

// Normalizations holds batch and layer normalisation.
type Normalizations interface {
	// Normalize writes y, which may be op.X, and optionally pre, the activation's input.
	Normalize(op Normalize, y, pre Buffer)
	NormalizeBackward(op NormalizeBackward)
	MoveStatistics(op MoveStatistics)
}

// MoveStatistics is, for each channel where both results are finite:
//
//	RunningMean ← Keep·RunningMean + MeanShare·Mean   RunningVariance ← Keep·RunningVariance + VarianceShare·Variance
type MoveStatistics struct {
	RunningMean, RunningVariance, Mean, Variance Buffer // [Channels]
	Keep, MeanShare, VarianceShare               float64
}

// Statistics says where a normalisation's mean and variance come from.
type Statistics uint8

const (
	// PerChannel computes them for each channel, over all samples and positions.
	PerChannel Statistics = iota
	// PerSample computes them for each sample, over all its positions and channels.
	PerSample
	// Given reads them, for each channel. They count as constants in the backward pass.
	Given
)

// Normalize is Activation(Gamma·(X - Mean)/√(Variance + Epsilon) + Beta).
// The variance is the biased one, and stays accurate when the mean is far larger than the spread.
type Normalize struct {
	Samples, Positions, Channels int
	Statistics                   Statistics
	Activation                   rltools.Activation
	Epsilon                      float64
	X                            Buffer // [Samples, Positions, Channels]
	Gamma, Beta                  Buffer // [Channels]
	Mean, Variance               Buffer // [Samples] if PerSample, else [Channels]; written unless Given
}

// NormalizeBackward holds the gradients of Normalize, each optional.
type NormalizeBackward struct {
	Normalize            // as the forward pass left it
	DY            Buffer // like X
	Saved         Buffer // like X, as for ActivateBackward; unused for Identity
	DX            Buffer // like X, overwritten
	DGamma, DBeta Buffer // added to
}

// GroupedNormalizations is optional. It splits a normalisation by channel into the sums over the whole batch, and
// the work that a group of samples can do alone. Saved is not used: it is computed again from X.
type GroupedNormalizations interface {
	// Measure writes the Mean and Variance of each channel.
	Measure(op Normalize)
	// SumGradients adds to DGamma and DBeta. It writes correction, [2, Channels] and optional, which is
	// what the gradients of the statistics add to DX.
	SumGradients(op NormalizeBackward, correction Buffer)
	// GroupGradient writes DX for some of the samples. Without a correction the statistics count as constants.
	GroupGradient(op NormalizeBackward, correction Buffer)
}
