package flight

import (
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/mat"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/internal/parallel"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu"
	"hyperdrone/rltools/model"
)

// soap is the optimizer SOAP (arXiv 2409.11321): Adam in the eigenbases of each weight matrix's gradient.
// It reaches a given cost in far fewer samples than Adam does here.
type soap struct {
	policy  *model.Model
	tiles   []tile
	devices []backend.Device
	steps   int
	// rate and scale belong to the step under way. scale multiplies the gradient.
	rate, scale float32
	usualNorm   float64
}

// tile is a block of a parameter, taken as a matrix.
type tile struct {
	// places holds each element's index in the model's flat blocks.
	places      []int
	left, right side
	decay       float32
	// The moments are kept in the eigenbases.
	first, second, a, b []float32
}

// side holds the covariance of a tile's rows or columns, and its eigenvectors.
type side struct {
	n                         int
	covariance, basis, latest []float32
}

func newSide(n int) side {
	s := side{n, make([]float32, n*n), make([]float32, n*n), make([]float32, n*n)}
	for i := range n {
		s.basis[i*n+i] = 1
	}
	return s
}

const (
	// Larger tiles learn no faster, and their eigenvectors take far longer.
	tileSize     = 32
	refreshEvery = 40
	// beta2 also applies to the covariances.
	beta1, beta2 = 0.85, 0.99
	weightDecay  = 0.03
	// A gradient is clipped to this many times the usual norm, since a window in which a drone tumbles
	// teaches little.
	largestNorm = 1.5
)

// newSOAP returns an optimizer. recurrentDecay is extra weight decay for the recurrent weights.
func newSOAP(policy *model.Model, recurrentDecay float32) (*soap, error) {
	s := &soap{policy: policy}
	for _, p := range policy.Parameters() {
		if p.Category == rltools.CategoryConstant {
			continue
		}
		rows, columns := p.Shape[0], graph.Count(p.Shape[1:])
		for top := 0; top < rows; top += tileSize {
			for left := 0; left < columns; left += tileSize {
				t := tile{left: newSide(min(tileSize, rows-top)), right: newSide(min(tileSize, columns-left))}
				if p.Category == rltools.CategoryWeights {
					t.decay = weightDecay
				}
				if strings.HasSuffix(p.Name, "weights_hidden") {
					t.decay += recurrentDecay
				}
				n := t.left.n * t.right.n
				t.first, t.second, t.a, t.b = make([]float32, n), make([]float32, n), make([]float32, n), make([]float32, n)
				for i := range n {
					t.places = append(t.places, place(p, (top+i/t.right.n)*columns+left+i%t.right.n))
				}
				s.tiles = append(s.tiles, t)
			}
		}
	}
	if len(s.tiles) == 0 {
		return nil, badOption("the policy has no parameter that can be trained")
	}
	for range min(parallel.Threads(), len(s.tiles)) {
		device, err := cpu.New().(backend.Provider).Open(rltools.Float32)
		if err != nil {
			return nil, err
		}
		s.devices = append(s.devices, device)
	}
	return s, nil
}

// place returns the offset of a parameter's element in the flat block, given its row-major index.
func place(p rltools.Parameter, index int) int {
	at := p.Offset
	for axis := len(p.Shape) - 1; axis >= 0; axis-- {
		at, index = at+index%p.Shape[axis]*p.Strides[axis], index/p.Shape[axis]
	}
	return at
}

// step updates the policy from its gradient, which has that norm.
func (s *soap) step(rate, norm float64) error {
	if norm == 0 {
		return nil
	}
	if s.steps++; s.steps == 1 {
		s.usualNorm = norm
	}
	clipped := min(norm, largestNorm*s.usualNorm)
	s.usualNorm += 0.05 * (clipped - s.usualNorm)
	s.scale = float32(clipped / norm / s.usualNorm)
	t := float64(s.steps)
	s.rate = float32(rate * math.Sqrt(1-math.Pow(beta2, t)) / (1 - math.Pow(beta1, t)))
	return parallel.For(len(s.devices), s)
}

// Run implements parallel.Task.
func (s *soap) Run(part int) {
	parameters, gradients := s.policy.Flat()
	for i := part; i < len(s.tiles); i += len(s.devices) {
		s.update(&s.tiles[i], s.devices[part], parameters.Float32(), gradients.Float32())
	}
}

func (s *soap) update(t *tile, device backend.Device, parameters, gradients []float32) {
	m, n := t.left.n, t.right.n
	multiply := func(y, a, b []float32, op backend.MatMul) {
		op.Count, op.Y, op.A, op.B = 1, backend.Wrap(y), backend.Wrap(a), backend.Wrap(b)
		device.MatMul(op)
	}
	// rotate takes x into the eigenbases, or back.
	rotate := func(y, x []float32, back bool) {
		multiply(t.b, t.left.basis, x, backend.MatMul{M: m, K: m, N: n, TransposeA: !back})
		multiply(y, t.b, t.right.basis, backend.MatMul{M: m, K: n, N: n, TransposeB: back})
	}
	for i, at := range t.places {
		t.a[i] = s.scale * gradients[at]
	}
	multiply(t.left.latest, t.a, t.a, backend.MatMul{M: m, K: n, N: m, TransposeB: true})
	multiply(t.right.latest, t.a, t.a, backend.MatMul{M: n, K: m, N: n, TransposeA: true})
	for _, side := range []*side{&t.left, &t.right} {
		for i, x := range side.latest {
			side.covariance[i] = beta2*side.covariance[i] + x
		}
	}
	// Early on, the covariances change quickly.
	if s.steps%refreshEvery == 0 || s.steps < refreshEvery && s.steps&(s.steps-1) == 0 {
		rotate(t.first, t.first, true)
		for _, side := range []*side{&t.left, &t.right} {
			old := slices.Clone(side.basis)
			side.refresh()
			multiply(side.latest, side.basis, old, backend.MatMul{M: side.n, K: side.n, N: side.n, TransposeA: true})
			for i, overlap := range side.latest {
				side.latest[i] = overlap * overlap
			}
		}
		// Both moments must follow the bases, or a large first one might meet a small second one.
		multiply(t.b, t.left.latest, t.second, backend.MatMul{M: m, K: m, N: n})
		multiply(t.second, t.b, t.right.latest, backend.MatMul{M: m, K: n, N: n, TransposeB: true})
		rotate(t.first, t.first, false)
	}
	rotate(t.a, t.a, false)
	for i, g := range t.a {
		first, second := beta1*t.first[i]+(1-beta1)*g, beta2*t.second[i]+(1-beta2)*g*g
		t.first[i], t.second[i], t.a[i] = first, second, first/(float32(math.Sqrt(float64(second)))+1e-8)
	}
	rotate(t.a, t.a, true)
	for i, at := range t.places {
		parameters[at] -= s.rate * (t.a[i] + t.decay*parameters[at])
	}
}

// refresh finds the eigenvectors.
func (s *side) refresh() {
	covariance := make([]float64, len(s.covariance))
	for i, x := range s.covariance {
		covariance[i] = float64(x)
	}
	var eigen mat.EigenSym
	if !eigen.Factorize(mat.NewSymDense(s.n, covariance), true) {
		return
	}
	for i, x := range eigen.RawQ().(*mat.Dense).RawMatrix().Data {
		s.basis[i] = float32(x)
	}
}
