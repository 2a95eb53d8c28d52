package rl

import (
	"math"

	"hyperdrone/internal/memory"
	"hyperdrone/rltools"
)

// minibatch is the steps of one update of PPO, by time and then by sequence.
type minibatch struct {
	sequences []int
	// rows has each step's index in the rollout. Steps that are not used are padding, or were idle.
	rows         []int
	used, begins []bool
	count        int
	batch        *batch
	// x, y and dy have the actor's, then the critic's.
	x     [2][]rltools.Tensor
	y, dy [2]rltools.Tensor
	// perOutput is scratch for the distributions.
	perOutput []float64

	actorLoss, criticLoss, entropy, divergence, clipped float64
}

func (p *ppo) newMinibatch(sequences int) minibatch {
	leading, rows := []int{p.length, sequences}, p.length*sequences
	b := newBatch(p.parts, leading...)
	return minibatch{
		sequences: memory.Aligned[int](sequences), rows: memory.Aligned[int](rows), used: memory.Aligned[bool](rows), begins: memory.Aligned[bool](rows),
		batch: b, x: [2][]rltools.Tensor{b.inputs(p.actorSees), b.inputs(p.criticSees)},
		y:         [2]rltools.Tensor{newTensor(leading, p.outputs()), newTensor(leading, 1)},
		dy:        [2]rltools.Tensor{newTensor(leading, p.outputs()), newTensor(leading, 1)},
		perOutput: memory.Aligned[float64](2 * p.outputs()),
	}
}

func (p *ppo) nextBatch() {
	r, number := &p.rollout, p.at.Batches%p.batches
	if number == 0 {
		for i := range p.order {
			j := p.random.IntN(i + 1)
			p.order[i] = p.order[j]
			p.order[j] = i
		}
	}
	taken := copy(p.sequences, p.order[number*len(p.order)/p.batches:(number+1)*len(p.order)/p.batches])
	clear(p.sequences[taken:])
	p.count = 0
	for s, row := range p.sequences {
		if p.length > 1 {
			row += row / r.envs * r.envs * (p.length - 1)
		}
		for i := s; i < len(p.rows); i, row = i+len(p.sequences), row+r.envs {
			p.rows[i] = min(row, len(r.flags)-1)
			flags := r.flags[p.rows[i]]
			p.begins[i] = flags&stepFirst != 0
			if p.used[i] = s < taken && row < len(r.flags) && flags&stepIdle == 0; p.used[i] {
				p.count++
			}
		}
	}
	p.batch.gather(r.observations, p.rows)
}

// train is an update of the actor, for half 0, or of the critic.
func (p *ppo) train(half int) error {
	if err := p.differentiate(half); err != nil || p.count == 0 {
		return err
	}
	return p.apply(half)
}

func (p *ppo) differentiate(half int) error {
	network, options := [...]learner{p.actor, p.critic}[half], evaluationMode
	if options.State = p.recurrent[half].replay(p.sequences); options.State != nil {
		options.Reset = p.begins
	}
	if err := network.Forward(p.y[half], &options, p.x[half]...); err != nil {
		return err
	}
	clear(p.dy[half].Float32())
	if half == 0 {
		p.surrogate()
	} else {
		p.valueError()
	}
	return network.gradient(p.dy[half])
}

func (p *ppo) apply(half int) error {
	switch {
	case half == 1:
		return p.critic.adam.Step()
	case p.movedTooFar():
		return nil
	}
	if err := p.actor.adam.Step(); err != nil || p.spec.Choices > 0 {
		return err
	}
	return p.logStd.adam.Step()
}

// movedTooFar reports whether the KL limit is exceeded. It never stops the first batch, when only
// the statistics have changed.
func (p *ppo) movedTooFar() bool {
	return p.o.TargetKL > 0 && p.at.Batches > 0 && p.divergence > 1.5*p.o.TargetKL
}

// valueError computes the mean of (V - return)², and writes the gradient of half of it.
func (p *ppo) valueError() {
	r, dy, weight, sum := &p.rollout, p.dy[1].Float32(), 1/float32(max(p.count, 1)), 0.0
	for i, value := range p.y[1].Float32() {
		if row := p.rows[i]; p.used[i] {
			miss := value - r.values[row] - r.advantages[row]
			dy[i] = miss * weight
			sum += float64(miss) * float64(miss)
		}
	}
	p.criticLoss = sum * float64(weight)
}

// surrogate computes the mean of -min(ratio·A, clip(ratio)·A), with A standardised over the batch. It writes the
// gradient of that loss minus the entropy bonus.
func (p *ppo) surrogate() {
	r, y, dy, n := &p.rollout, p.y[0].Float32(), p.dy[0].Float32(), p.outputs()
	weight, discrete := 1/float64(max(p.count, 1)), p.spec.Choices > 0
	mean, precision := p.advantageScale()
	// For continuous actions, first and second are each action's 1/σ and the gradient of its log σ.
	// For discrete ones they are a row's probabilities and their logarithms.
	first, second := p.perOutput[:n], p.perOutput[n:][:n]
	var loss, entropy, divergence, clipped, sumLogStd float64
	for j, logStd := range p.logStd.values {
		first[j], second[j], sumLogStd = math.Exp(-float64(logStd)), -p.o.Entropy, sumLogStd+float64(logStd)
	}
	for i, row := range p.rows {
		if !p.used[i] {
			continue
		}
		output, gradient := y[i*n:][:n], dy[i*n:][:n]
		logProb, rowEntropy := -sumLogStd, sumLogStd+float64(n)*(0.5+halfLogTwoPi)
		if discrete {
			rowEntropy = softmax(output, first, second)
			logProb = second[int(r.actions[row])]
		} else {
			for j, action := range r.actions[row*n:][:n] {
				z := float64(action-output[j]) * first[j]
				logProb -= z * z / 2
			}
		}
		// The limit keeps a far outlier from overflowing the gradient.
		const mostLogRatio = 20
		logRatio := logProb - float64(r.logProbs[row])
		if logRatio > mostLogRatio {
			logRatio = mostLogRatio
		}
		ratio, advantage := math.Exp(logRatio), (float64(r.advantages[row])-mean)*precision
		counted, dLogProb := ratio, -advantage*ratio*weight
		if math.Abs(ratio-1) > p.o.Clip {
			if clipped++; (ratio > 1) == (advantage > 0) {
				counted, dLogProb = 1+math.Copysign(p.o.Clip, ratio-1), 0
			}
		}
		loss, entropy, divergence = loss-counted*advantage, entropy+rowEntropy, divergence+ratio-1-logRatio
		if discrete {
			for j := range gradient {
				gradient[j] = float32(first[j] * (p.o.Entropy*weight*(second[j]+rowEntropy) - dLogProb))
			}
			gradient[int(r.actions[row])] += float32(dLogProb)
			continue
		}
		for j, action := range r.actions[row*n:][:n] {
			z := float64(action-output[j]) * first[j]
			gradient[j] = float32(dLogProb * z * first[j])
			second[j] += dLogProb * (z*z - 1)
		}
	}
	for j := range p.logStd.gradient {
		p.logStd.gradient[j] = float32(second[j])
	}
	p.actorLoss, p.entropy, p.divergence, p.clipped = loss*weight, entropy*weight, divergence*weight, clipped*weight
}

func (p *ppo) advantageScale() (mean, precision float64) {
	if p.count < 2 {
		return 0, 1
	}
	var sum, squares float64
	for i, row := range p.rows {
		if advantage := float64(p.rollout.advantages[row]); p.used[i] {
			sum, squares = sum+advantage, squares+advantage*advantage
		}
	}
	mean = sum / float64(p.count)
	return mean, 1 / (math.Sqrt(max(0, squares-sum*mean)/float64(p.count-1)) + 1e-8)
}
