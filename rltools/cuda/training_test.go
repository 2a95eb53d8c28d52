package cuda

import (
	"math"
	"testing"

	"hyperdrone/internal/backend"
)

type updateCase struct {
	lengths                  []int // of runs, with gaps between them
	maxNorm, clipNorm, clamp float64
	spike                    float64 // the last gradient
}

func plainUpdate(lengths ...int) updateCase {
	return updateCase{lengths: lengths, maxNorm: math.MaxFloat64, clipNorm: math.Inf(1), clamp: math.Inf(1), spike: 1}
}

// operands leaves NaN in the gradients of the gaps, which must stay unread.
func (c updateCase) operands(r *rig) backend.Update {
	op := backend.Update{MaxNorm: c.maxNorm, ClipNorm: c.clipNorm, Clamp: c.clamp}
	var gradients []float64
	for i, length := range c.lengths {
		op.Runs = append(op.Runs, backend.Run{
			Offset: len(gradients), Length: length,
			StepSize: r.between(0.1, 0.5), Decay: r.between(0, 0.5), Keep: r.between(0.8, 1), VarianceScale: r.between(1, 3),
		})
		for range length {
			gradients = append(gradients, r.between(-1, 1))
		}
		if i == len(c.lengths)-1 {
			gradients[len(gradients)-1] = c.spike
			break
		}
		for range 1 + i%3 {
			gradients = append(gradients, math.NaN())
		}
	}
	op.Gradients = r.place(gradients...)
	return op
}

func (c updateCase) run(r *rig) {
	u := c.operands(r)
	n := u.Gradients.Len()
	for _, floor := range []float64{0, 1.5} {
		u.Parameters = r.uniform(n, -1, 1)
		r.returned(inFloat64, r.Adam(backend.Adam{
			Update: u, M: r.uniform(n, -1, 1), V: r.uniform(n, 0.2, 1), Beta1: 0.9, Beta2: 0.999, Epsilon: 1e-3, EpsilonSqrt: floor,
		}))
	}
	for _, op := range []backend.SGD{{}, {Momentum: 0.9}, {Momentum: 0.9, Nesterov: true}} {
		op.Update, op.V = u, r.uniform(given(op.Momentum > 0, n), -1, 1)
		op.Parameters = r.uniform(n, -1, 1)
		r.returned(inFloat64, r.SGD(op))
	}
}

func TestUpdates(t *testing.T) {
	many := make([]int, 150)
	for i := range many {
		many[i] = 1 + i*7%23
	}
	for _, lengths := range withLarge([][]int{{1}, {4}, {3, 8, 1, 130}, {1027}, many, {16500, 5, 1100}}, []int{3 << 20, 77, 1<<20 + 1}) {
		c := plainUpdate(lengths...)
		compare(t, lengths, rounded, c.run)
	}
	compareMisaligned(t, "misaligned", rounded, plainUpdate(9).run)
}

func TestUpdatesClip(t *testing.T) {
	for _, limits := range [][2]float64{{2, math.Inf(1)}, {1000, math.Inf(1)}, {math.Inf(1), 0.3}, {10, 0.3}} {
		c := plainUpdate(1100, 30)
		c.clipNorm, c.clamp = limits[0], limits[1]
		compare(t, c, rounded, c.run)
	}
	c := plainUpdate(30)
	c.clipNorm, c.spike = 1, 1e30 // whose square float32 cannot hold
	compare(t, c, rounded, c.run)
}

func TestUpdatesRefuseABadNorm(t *testing.T) {
	for _, spike := range append([]float64{200}, nonFinite...) {
		c := plainUpdate(1100, 30)
		c.maxNorm, c.clipNorm, c.spike = 100, 1, spike
		compare(t, c, exactly, c.run)
	}
}
