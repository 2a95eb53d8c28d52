package sim

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hyperdrone/rltools"
	"hyperdrone/rltools/flight/internal/sim/record"
)

// A last block that is not full.
const drones, steps = 11, 30

// start gives every drone other numbers, and all the extras. Every third one starts on the ground.
func start[T rltools.Float](f *Fleet[T]) {
	random := rand.New(rand.NewPCG(1, 2))
	fill := func(numbers []float64, low, high float64) {
		for i := range numbers {
			numbers[i] = low + (high-low)*random.Float64()
		}
	}
	f.Seed(3, 0)
	for i := range drones {
		var d Drone
		var b Body
		var target Fix
		fill(Numbers(&d), 0.01, 0.1)
		fill(Numbers(&d.Thrust), 0.5, 3)
		fill(Numbers(&d.Turn), -8, 8)
		fill(Numbers(&d.Swing.Cos), 0.99, 1)
		fill(Numbers(&d.Costs), 0.1, 1)
		fill(Numbers(&b), -0.4, 0.4)
		fill(b.Rotors[:], 0.3, 0.9)
		fill(Numbers(&target), -0.4, 0.4)
		d.Rise, d.Fall, d.DeadZone, d.Drain, d.Ground, d.Reach = 20, 8, 0.2, 1e-3, -100, 100
		b.Attitude = [4]float64{0.9, 0.1, -0.3, 0.3}
		if i%3 == 0 {
			// At another height, rounding could move the lift-off by a step.
			d.Ground, b.Position[2], b.Velocity, b.Rotors = 0, 0, [3]float64{}, [4]float64{}
		}
		f.Start(i, d, b, target, Timing{Delay: i % 4, FixDelay: i % 3, FixInterval: 1 + i%5})
	}
}

// fly closes the loop with actions = offsets + gain·observations. It returns the cost and its gradient by the offsets.
func fly[T rltools.Float](t *testing.T, k *kernels[T], offsets []float64) (cost float64, gradient []T, last Body) {
	f, err := New[T](drones, 8, steps)
	require.NoError(t, err)
	f.kernels = k
	gain := func(action, observation int) T { return T(0.1 * math.Sin(float64(7*action+observation))) }
	x, y := make([]T, drones*observationSize), make([]T, drones*actionSize)
	for range 25 { // so that the rings wrap
		f.Step(y)
	}
	start(f)
	for step := range steps {
		f.Observe(x)
		for i := range y {
			y[i] = T(offsets[step*len(y)+i])
			for j, seen := range x[i/actionSize*observationSize:][:observationSize] {
				y[i] += gain(i%actionSize, j) * seen
			}
		}
		f.Step(y)
		cost += f.Cost()
	}
	f.TurnBack(math.MaxFloat32, false)
	for range steps {
		f.StepBackward(y)
		gradient = slices.Concat(y, gradient)
		clear(x)
		for i, g := range y {
			for j := range observationSize {
				x[i/actionSize*observationSize+j] += gain(i%actionSize, j) * g
			}
		}
		f.ObserveBackward(x)
	}
	return cost, gradient, f.Body(drones - 2)
}

// Some of these fall into the dead zone, and some beyond the clamp.
func randomOffsets(seed uint64) []float64 {
	random, offsets := rand.New(rand.NewPCG(seed, 0)), make([]float64, steps*drones*actionSize)
	for i := range offsets {
		offsets[i] = 0.3 + 0.6*random.NormFloat64()
	}
	return offsets
}

func TestTheGradientMatchesFiniteDifferences(t *testing.T) {
	k, offsets := plainKernels[float64](), randomOffsets(0)
	_, gradient, last := fly(t, k, offsets)
	require.NotZero(t, last.Velocity, "this drone should have taken off")
	const h = 1e-6
	for i := 0; i < len(offsets); i += 7 {
		up, down := slices.Clone(offsets), slices.Clone(offsets)
		up[i], down[i] = up[i]+h, down[i]-h
		above, _, _ := fly(t, k, up)
		below, _, _ := fly(t, k, down)
		require.InDelta(t, (above-below)/(2*h), gradient[i], 1e-6, "offset %d", i)
	}
}

func TestFloat32KernelsMatchFloat64(t *testing.T) {
	chosen, err := New[float32](1, 0, 0)
	require.NoError(t, err)
	for _, k := range []*kernels[float32]{plainKernels[float32](), chosen.kernels} {
		for seed := range uint64(3) {
			wantCost, wantGradient, wantBody := fly(t, plainKernels[float64](), randomOffsets(seed))
			cost, gradient, body := fly(t, k, randomOffsets(seed))
			assert.InEpsilon(t, wantCost, cost, 1e-5)
			assert.InDeltaSlice(t, wantGradient, gradient, 1e-4)
			assert.InDeltaSlice(t, Numbers(&wantBody), Numbers(&body), 1e-4)
		}
	}
}

func TestDampingCutsOnlyTheDronesAboveTheLimit(t *testing.T) {
	f, err := New[float32](1, 0, 0)
	require.NoError(t, err)
	var in, out record.Body[[Lanes]float32]
	var by record.Damping[[Lanes]float32]
	for lane, size := range []float64{1, 100} {
		put[float32](&in, lane, Body{Position: [3]float64{3 * size}, Rotors: [4]float64{4 * size}})
		put[float32](&by, lane, record.Damping[float64]{Limit: 10})
	}
	f.kernels.damp(&in, &by, &out)
	assert.InDeltaSlice(t, []float32{3, 6}, out.Position[0][:2], 1e-6)
	assert.InDeltaSlice(t, []float32{4, 8}, out.Rotors[0][:2], 1e-6)
}
