package rl

import (
	"math"
	"math/rand/v2"
	"slices"
)

const halfLogTwoPi = 0.91893853320467274178

// sampleNormal draws actions around rows of means. logProbs leaves out the distribution's constant term.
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

// sampleChoices draws one discrete action for each row of logits.
func sampleChoices(random *rand.Rand, logits, actions, logProbs []float32) {
	n := len(logits) / len(actions)
	for row := range actions {
		values := logits[row*n:][:n]
		top, total, choice := slices.Max(values), 0.0, 0
		for j, logit := range values {
			// Each choice replaces the previous one with a probability of its share of the weight so far.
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
