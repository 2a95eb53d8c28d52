package cpu

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"

	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
)

func TestSquaredErrorAndSumSquares(t *testing.T) {
	eachDevice(t, func(r *rig) {
		r.eachLength(func(n int) {
			// The squares of these overflow float32.
			prediction, p := r.uniform(n, -1e25, 1e25)
			target, q := r.uniform(n, -1e25, 1e25)
			gradient := r.blank(n)
			want, _ := dot(0, n, func(i int) float64 { return r.round(p[i]-q[i]) * r.round(p[i]-q[i]) })
			require.InEpsilon(r.t, want, r.SquaredError(gradient, prediction, target, 0.3), 1e-13)
			r.expect(n, gradient, 2, func(i int) (float64, float64) { return 0.3 * (p[i] - q[i]), 0.3 * (p[i] - q[i]) })
			want, _ = dot(0, n, func(i int) float64 { return p[i] * p[i] })
			require.InEpsilon(r.t, want, r.SumSquares(prediction), 1e-13)
		})
		assert.True(r.t, math.IsNaN(r.SumSquares(r.place(1, math.NaN()))))
		assert.True(r.t, math.IsInf(r.SumSquares(r.place(1, math.Inf(-1))), 1))
		assert.Zero(r.t, r.SumSquares(backend.Buffer{}))
	})
}

func update(run backend.Run, clipNorm, clamp float64) backend.Update {
	return backend.Update{Runs: []backend.Run{run}, MaxNorm: math.MaxFloat64, ClipNorm: clipNorm, Clamp: clamp}
}

func plainAdam(n int) backend.Adam {
	run := backend.Run{Length: n, Keep: 1, StepSize: 1e-3, VarianceScale: 1}
	return backend.Adam{Update: update(run, math.Inf(1), math.Inf(1)), Beta1: 0.9, Beta2: 0.999, Epsilon: 1e-8}
}

func TestAdam(t *testing.T) {
	eachDevice(t, func(r *rig) {
		r.eachLength(func(n int) {
			everything := backend.Adam{
				Update: update(backend.Run{Length: n, Keep: 0.9, StepSize: 0.5, VarianceScale: 7}, 2, 0.25),
				Beta1:  0.8, Beta2: 0.9999, Epsilon: 0.1, EpsilonSqrt: 3e-3,
			}
			for _, op := range []backend.Adam{plainAdam(n), everything} {
				var theta, gradients, m, v []float64
				op.Parameters, theta = r.uniform(n, -1, 1)
				op.Gradients, gradients = r.uniform(n, -1, 1)
				op.M, m = r.uniform(n, -1, 1)
				op.V, v = r.uniform(n, 0, 1e-3)
				norm, run := floats.Norm(gradients, 2), op.Runs[0]
				require.InEpsilon(r.t, norm, r.Adam(op), 1e-13)
				scale := r.round(min(1, op.ClipNorm/norm))
				g := func(i int) float64 { return math.Max(-op.Clamp, math.Min(op.Clamp, scale*gradients[i])) }
				first := func(i int) (float64, float64) {
					return dot(op.Beta1*m[i], 1, func(int) float64 { return (1 - op.Beta1) * g(i) })
				}
				second := func(i int) (float64, float64) {
					return dot(op.Beta2*v[i], 1, func(int) float64 { return (1 - op.Beta2) * g(i) * g(i) })
				}
				r.expect("M", op.M, 3, first)
				r.expect("V", op.V, 4, second)
				r.expect("Parameters", op.Parameters, 8, func(i int) (float64, float64) {
					moment, magnitude := first(i)
					variance, _ := second(i)
					rate := run.StepSize / (math.Sqrt(math.Max(variance*run.VarianceScale, op.EpsilonSqrt)) + op.Epsilon)
					return run.Keep*theta[i] - rate*moment, math.Abs(theta[i]) + rate*magnitude
				})
				r.expectExactly("Gradients", op.Gradients, gradients...)
			}
		})
	})
}

func TestAdamFlushesTinyMomentsAndKeepsNaN(t *testing.T) {
	nan := math.NaN()
	eachDevice(t, func(r *rig) {
		smallest := 0x1p-126
		if r.dtype == rltools.Float64 {
			smallest = 0x1p-1022
		}
		op := plainAdam(4)
		op.Clamp, op.EpsilonSqrt = 1, 1e-7
		op.Parameters, op.Gradients = r.place(1, 1, 1, 1), r.place(0, 0, 0, 0)
		op.M, op.V = r.place(smallest, -smallest, nan, 0), r.place(smallest, smallest, 0, nan)
		r.Adam(op)
		assert.Equal(r.t, []float64{0, 0, 0, 0}, slices.Concat(r.read(op.M)[:2], r.read(op.V)[:2]))
		r.expectExactly("Parameters", op.Parameters, 1, 1, nan, nan)
	})
}

func TestSGD(t *testing.T) {
	eachDevice(t, func(r *rig) {
		r.eachLength(func(n int) {
			parameters, theta := r.uniform(n, -1, 1)
			gradients, g := r.uniform(n, -2, 2)
			op := backend.SGD{Update: update(backend.Run{Length: n, StepSize: 0.1, Decay: 0.2}, floats.Norm(g, 2)/2, 0.75), Nesterov: n%2 == 0}
			op.Parameters, op.Gradients = parameters, gradients
			before := make([]float64, n)
			if n%3 > 0 {
				op.Momentum = 0.9
				op.V, before = r.uniform(n, -1, 1)
			}
			r.SGD(op)
			step := func(i int) float64 { return min(max(0.5*g[i], -0.75), 0.75) + 0.2*theta[i] }
			velocity := func(i int) float64 { return op.Momentum*before[i] + step(i) }
			r.expect(n, op.V, 4, func(i int) (float64, float64) { return velocity(i), 1 })
			r.expect(n, parameters, 2, func(i int) (float64, float64) {
				if op.Nesterov {
					return theta[i] - 0.1*(op.Momentum*velocity(i)+step(i)), 1
				}
				return theta[i] - 0.1*velocity(i), 1
			})
		})
	})
}

func TestSGDFlushesTinyVelocitiesAndKeepsNaN(t *testing.T) {
	eachDevice(t, func(r *rig) {
		op := backend.SGD{Update: update(backend.Run{Length: 2, StepSize: 1}, 1, 1), V: r.place(0x1p-126, math.NaN()), Momentum: 0.5}
		op.Parameters, op.Gradients = r.place(1, 1), r.place(0, 0)
		r.SGD(op)
		require.Zero(r.t, r.read(op.V)[0])
		r.expectExactly("parameters", op.Parameters, 1, math.NaN())
	})
}

func TestUpdateRefusesANormBeyondItsLimit(t *testing.T) {
	eachDevice(t, func(r *rig) {
		for _, bad := range []float64{math.NaN(), math.Inf(-1), 11} {
			op := backend.SGD{Update: update(backend.Run{Length: 1, StepSize: 1}, 1, 1)}
			op.Runs = append(op.Runs, backend.Run{Offset: 1, Length: 1, StepSize: 1})
			op.Parameters, op.Gradients, op.MaxNorm = r.place(1, 2), r.place(1, bad), 10
			require.False(r.t, r.SGD(op) <= 10)
			r.expectExactly(bad, op.Parameters, 1, 2)
		}
	})
}

func TestSumAbsDifferences(t *testing.T) {
	inf := math.Inf(1)
	eachDevice(t, func(r *rig) {
		require.Equal(r.t, 0x1p30+4, r.SumAbsDifferences(r.place(0x1p30, 1, -2, inf), r.place(0, 2, 1, inf)))
		require.Equal(r.t, inf, r.SumAbsDifferences(r.place(inf), r.place(-inf)))
		require.True(r.t, math.IsNaN(r.SumAbsDifferences(r.blank(1), r.blank(1))))
	})
}

func TestHasNaN(t *testing.T) {
	eachDevice(t, func(r *rig) {
		r.eachLength(func(n int) {
			_, values := r.uniform(n, -3e38, 3e38)
			values[0], values[n/2] = math.Inf(1), math.Inf(-1)
			require.False(r.t, r.HasNaN(r.place(values...)))
			for _, at := range []int{0, r.random.IntN(n), n - 1} {
				x := r.place(values...)
				r.Fill(x.Slice(at, 1), math.NaN())
				require.True(r.t, r.HasNaN(x))
			}
		})
	})
}

func TestThreadsShareAnUpdate(t *testing.T) {
	const n = 3*minStretch + 5
	eachDevice(t, func(r *rig) {
		start, _ := r.uniform(n, -1, 1)
		op := plainAdam(n)
		op.Gradients, _ = r.uniform(n, -1, 1)
		op.Parameters, op.M, op.V = r.blank(n), r.blank(n), r.blank(n)
		step := func(threads int) (norm float64, state []float64) {
			setThreads(r.t, threads)
			r.Copy(op.Parameters, start)
			r.Fill(op.M, 0)
			r.Fill(op.V, 0)
			r.SGD(backend.SGD{Update: op.Update, V: op.M, Momentum: 0.5})
			return r.Adam(op), slices.Concat(r.read(op.Parameters), r.read(op.M), r.read(op.V))
		}
		wantNorm, want := step(1)
		norm, got := step(3)
		require.InEpsilon(r.t, wantNorm, norm, 1e-12)
		require.True(r.t, slices.Equal(want, got))
	})
}
