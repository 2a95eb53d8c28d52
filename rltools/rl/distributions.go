package rl

import (
	"math"
	"math/rand/v2"
	"slices"
)

const halfLogTwoPi = 0.91893853320467274178

// sampleNormal draws actions around rows of means. Their logProbs lack the distribution's constant.
func sampleNormal(random *rand.Rand, means, logStd, actions, logProbs []float32) {
	clear(logProbs)
	for j, l := range logStd {
		deviation := float32(math.Exp(float64(l)))
		for row := range logProbs {
			z, i := float32(random.NormFloat64()), row*len(logStd)+j
			actions[i] = means[i] + deviation*z
			logProbs[row] -= z*z/2 + l
		}
	}
}

// sampleChoices draws one for each row of logits.
func sampleChoices(random *rand.Rand, logits, actions, logProbs []float32) {
	n := len(logits) / len(actions)
	for row := range actions {
		values := logits[row*n:][:n]
		top, total, choice := slices.Max(values), 0.0, 0
		for j, logit := range values {
			// Each choice takes over with its share of the weight so far.
			weight := math.Exp(float64(logit - top))
			if total += weight; random.Float64()*total < weight {
				choice = j
			}
		}
		actions[row], logProbs[row] = float32(choice), values[choice]-top-float32(math.Log(total))
	}
}

// softmax writes the probabilities and their logarithms, and returns the entropy.
func softmax(logits []float32, probabilities, logarithms []float64) (entropy float64) {
	top, total := slices.Max(logits), 0.0
	for j, logit := range logits {
		logarithms[j] = float64(logit - top)
		probabilities[j] = math.Exp(logarithms[j])
		total += probabilities[j]
	}
	logTotal := math.Log(total)
	for j := range logits {
		probabilities[j] /= total
		logarithms[j] -= logTotal
		entropy -= probabilities[j] * logarithms[j]
	}
	return entropy
}

// SAC's actor gives a row of means μ, then one of ℓ, the logarithms of the deviations. These clamp ℓ.
const leastLogStd, mostLogStd = -20, 2

// squash turns standard normal noise ε into the actions tanh(μ + e^ℓ·ε), and leaves e^ℓ·ε in its place. It writes each row's
//
//	log π = Σ(-½ε² - ℓ - ½ln 2π - ln(1 - action²))
func squash(output, noise, actions, logProbs []float32) {
	n := len(actions) / len(logProbs)
	for row := range logProbs {
		// With e = exp(-2|u|), 1 - tanh²u is 4e/(1 + e)², which keeps its digits where tanh saturates.
		sum, product := 0.0, 1.0
		for j := range n {
			i, logStd := row*n+j, float64(min(max(output[(2*row+1)*n+j], leastLogStd), mostLogStd))
			z := float64(noise[i])
			offset := math.Exp(logStd) * z
			u := float64(output[2*row*n+j]) + offset
			e := math.Exp(-2 * math.Abs(u))
			actions[i], noise[i] = float32(math.Copysign((1-e)/(1+e), u)), float32(offset)
			sum += 2*math.Abs(u) - z*z/2 - logStd - (halfLogTwoPi + 2*math.Ln2)
			if product *= 1 + e; product > 1e300 || j == n-1 {
				sum, product = sum+2*math.Log(product), 1
			}
		}
		logProbs[row] = float32(sum)
	}
}

// squashBackward writes the gradient of the output. offsets is what squash left, and every row has the same dLogProb.
func squashBackward(output, offsets, actions, dActions []float32, dLogProb float32, n int, dOutput []float32) {
	for row := range len(actions) / n {
		for j := range n {
			i, mean, logStd := row*n+j, 2*row*n+j, (2*row+1)*n+j
			dOutput[mean] = dActions[i]*(1-actions[i]*actions[i]) + dLogProb*2*actions[i]
			if dOutput[logStd] = 0; output[logStd] >= leastLogStd && output[logStd] <= mostLogStd {
				dOutput[logStd] = dOutput[mean]*offsets[i] - dLogProb
			}
		}
	}
}

func fillNormal(random *rand.Rand, dst []float32) {
	for i := range dst {
		dst[i] = float32(random.NormFloat64())
	}
}
