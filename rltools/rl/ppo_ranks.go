package rl

import "hyperdrone/internal/memory"

// Ranks stay identical by summing two things: a rollout's statistics, and each batch's gradients.

func (p *ppo) statistics() [][]float64 {
	all := [][]float64{p.spread.pending}
	for _, part := range p.parts {
		if part.moments != nil {
			all = append(all, part.moments.pending)
		}
	}
	return all
}

func (p *ppo) gradients() [][]float32 {
	_, actor := p.actor.Flat()
	_, critic := p.critic.Flat()
	return [][]float32{actor.Float32(), critic.Float32(), p.logStd.gradient}
}

// share fills p.shared with the numbers, followed by the arrays.
func share[T float32 | float64](p *ppo, arrays [][]T, numbers ...float64) {
	size := len(numbers)
	for _, array := range arrays {
		size += len(array)
	}
	if size > len(p.sharedRoom) {
		p.sharedRoom = memory.Aligned[float64](size)
	}
	p.shared = append(p.sharedRoom[:0], numbers...)
	for _, array := range arrays {
		for _, x := range array {
			p.shared = append(p.shared, float64(x))
		}
	}
}

func unshare[T float32 | float64](arrays [][]T, sums []float64, scale float64) {
	for _, array := range arrays {
		for i := range array {
			array[i] = T(sums[i] * scale)
		}
		sums = sums[len(array):]
	}
}

func (p *ppo) shareStatistics() { share(p, p.statistics()) }

func (p *ppo) takeStatistics() {
	if p.shared != nil {
		unshare(p.statistics(), p.shared, 1)
		p.shared = nil
	}
}

// shareGradients shares the KL divergence too, so that all ranks end an iteration together.
func (p *ppo) shareGradients() { share(p, p.gradients(), p.divergence) }

func (p *ppo) takeGradients() {
	scale := 1 / float64(p.o.Ranks)
	unshare(p.gradients(), p.shared[1:], scale)
	p.divergence, p.shared = p.shared[0]*scale, nil
}
