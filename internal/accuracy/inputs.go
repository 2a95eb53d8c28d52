package accuracy

import (
	"math"
	"math/rand/v2"
	"slices"

	"hyperdrone/internal/graph"
	"hyperdrone/internal/interrupt"
	"hyperdrone/internal/memory"
	"hyperdrone/rltools"
)

// scales multiply the usual spread.
var scales = []float64{0.1, 0.3, 1, 3, 10}

// paces holds, for each episode of a recurrent model, the steps that its inputs take to change.
// The slow ones let a state add up its errors.
var paces = []int{1, 16, 128, 1024}

const (
	// trialWork bounds the multiply-adds of a trial, in which an element of a value counts as elementWork.
	trialWork, elementWork           = 1 << 27, 64
	leastRows, mostRows              = 4, 1024
	leastSteps, longSteps, mostSteps = 16, 512, 2048
	// largestNoise is beyond any generated deviation, in spreads.
	largestNoise = 128
)

// batch holds each input as float64 [steps, episodes, ...], with values that float32 holds exactly.
type batch struct {
	steps, episodes int
	inputs          []rltools.Tensor
}

func (b batch) rows() int { return b.steps * b.episodes }

func newBatch(g *graph.Graph, steps, episodes int) batch {
	b := batch{steps: steps, episodes: episodes}
	for _, in := range g.Inputs {
		b.inputs = append(b.inputs, memory.NewTensor(rltools.Float64, slices.Concat([]int{steps, episodes}, in.Shape)...))
	}
	return b
}

// affordable returns the size of a trial. It depends on the graph alone, so that an export's bytes do.
func affordable(g *graph.Graph) (steps, episodes int) {
	rows := int(trialWork / (g.Work(elementWork) + elementWork*float64(g.InputWidth())))
	if g.Recurrent() {
		// A large model may take the work of a trial for each episode, since a short one would show no drift.
		return min(max(rows/len(paces), min(rows, longSteps), leastSteps), mostSteps), len(paces)
	}
	return min(max(rows, leastRows), mostRows), 1
}

// generate draws normal inputs, scale times as far from their centres as is usual.
func generate(g *graph.Graph, usual []Usual, scale float64, steps, episodes int) batch {
	b, random := newBatch(g, steps, episodes), rand.New(rand.NewPCG(math.Float64bits(scale), 0))
	for n, in := range g.Inputs {
		x, u := b.inputs[n].Float64(), usual[n]
		from, to := make([]float64, in.Width()), make([]float64, in.Width())
		for episode := range episodes {
			pace := paces[episode]
			draw(random, to, in.Features())
			for step := range steps {
				interrupt.Poll()
				if step%pace == 0 {
					from, to = to, from
					draw(random, to, in.Features())
				}
				row, share := x[(step*episodes+episode)*len(to):], float64(step%pace)/float64(pace)
				for i := range to {
					p := u.at(i)
					row[i] = single(p.centre + scale*p.spread*(from[i]+share*(to[i]-from[i])))
					if classes := cyclic(u.Classes, i); classes > 0 {
						row[i] = math.Floor(float64(classes) * min(math.Erfc(from[i]/math.Sqrt2)/2, 1-0x1p-30))
					}
				}
			}
		}
	}
	return b
}

// draw fills x with normal noise. The positions of an image share a part, or pooling would make all images alike.
func draw(random *rand.Rand, x []float64, features int) {
	for feature := range features {
		shared := random.NormFloat64()
		for i := feature; i < len(x); i += features {
			x[i] = (shared + random.NormFloat64()) / math.Sqrt2
		}
	}
}

// single rounds as the C's input does.
func single(x float64) float64 {
	return float64(float32(min(max(x, -math.MaxFloat32), math.MaxFloat32)))
}
