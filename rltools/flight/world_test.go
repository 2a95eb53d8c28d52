package flight

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"hyperdrone/rltools/flight/internal/sim"
)

func preset(t *testing.T, name string) Airframe {
	a, err := Preset(name)
	require.NoError(t, err)
	return a
}

// hovering returns drones at rest at their target, with the action that holds the exact airframe there.
func hovering(t *testing.T, a Airframe, n int) (w *world, actions []float32) {
	o := DefaultOptions()
	o.Tasks = Tasks{Hover: 1}
	s, err := newSetting(a, o)
	require.NoError(t, err)
	w, err = newWorld(s, n, 0)
	require.NoError(t, err)
	w.seed(1, 0)
	r := a.HoverCommand()
	for i := range n {
		w.begin(i, &sim.Body{Attitude: [4]float64{1}, Rotors: [4]float64{r, r, r, r}})
	}
	return w, slices.Repeat([]float32{float32(2*r - 1)}, n*Actions)
}

func TestTheFamilySpansItsRange(t *testing.T) {
	var masses, lifts []float64
	for i := range 2000 {
		a := newSampler(0, i).member(preset(t, "any"))
		require.NoError(t, a.Check())
		masses, lifts = append(masses, a.Mass), append(lifts, a.ThrustToWeight())
	}
	assert.InEpsilonSlice(t, []float64{0.03, 2.5, 1.35, 5}, []float64{floats.Min(masses), floats.Max(masses), floats.Min(lifts), floats.Max(lifts)}, 0.02)
}

func TestEveryDrawnDroneCanLiftItself(t *testing.T) {
	a := preset(t, "x500")
	a.Mass *= a.ThrustToWeight() / 1.2
	for i := range 500 {
		drone, _, _ := newSampler(0, i).drone(a)
		full := 0.0
		for _, curve := range drone.Thrust {
			full += floats.Sum(curve[:])
		}
		require.Greater(t, full*drone.Empty, 1.08*Gravity)
	}
}

func TestEachRangeHasItsEffect(t *testing.T) {
	speed := func(b sim.Body, _ []float32) float64 { return floats.Norm(b.Velocity[:], 2) }
	climb := func(b sim.Body, _ []float32) float64 { return b.Velocity[2] }
	for name, c := range map[string]struct {
		set   func(*Ranges)
		read  func(sim.Body, []float32) float64
		want  float64
		loose bool // The root mean square of a random effect.
	}{
		"none":   {func(*Ranges) {}, speed, 0, false},
		"mass":   {func(r *Ranges) { r.Mass = Range{1.25, 1.25} }, climb, 0.1 * 0.2 * Gravity, false},
		"thrust": {func(r *Ranges) { r.Thrust = Range{1.1, 1.1} }, climb, 0.1 * 0.1 * Gravity, false},
		"wind":   {func(r *Ranges) { r.Wind = Range{2, 2} }, speed, 0.2, false},
		"gyro_bias": {func(r *Ranges) { r.GyroBias = Range{0.1, 0.1} },
			func(_ sim.Body, x []float32) float64 {
				return math.Sqrt(float64(x[15]*x[15] + x[16]*x[16] + x[17]*x[17]))
			}, 0.1, false},
		"attitude_bias": {func(r *Ranges) { r.AttitudeBias = Range{0.05, 0.05} },
			func(_ sim.Body, x []float32) float64 { return math.Acos(float64(x[3]+x[7]+x[11]-1) / 2) }, 0.05, false},
		"noise": {func(r *Ranges) { r.Noise = Range{2, 2} }, func(_ sim.Body, x []float32) float64 { return float64(x[12]) }, 0.06, true},
		// The weight acts 1% of 0.25 m from the rotors' centre, on 0.0215 kg m².
		"off_centre": {func(r *Ranges) { r.OffCentre = Range{0.01, 0.01} },
			func(b sim.Body, _ []float32) float64 { return floats.Norm(b.Rates[:], 2) }, 0.1 * 2 * Gravity * 0.0025 / 0.0215, true},
	} {
		a := preset(t, "x500").Exact()
		c.set(&a.Ranges)
		const n = 500
		w, actions := hovering(t, a, n)
		for range 10 {
			w.step(actions)
		}
		x, squares := make([]float32, n*Observations), make([]float64, n)
		w.Observe(x)
		for i := range n {
			squares[i] = math.Pow(c.read(w.Body(i), x[i*Observations:]), 2)
		}
		tolerance := 1e-4
		if c.loose {
			tolerance = 0.1 * c.want
		}
		assert.InDelta(t, c.want, math.Sqrt(stat.Mean(squares, nil)), tolerance, name)
	}
}

func TestCommandsAndFixesArriveLate(t *testing.T) {
	a := preset(t, "x500").Exact()
	a.Delay, a.Ranges.FixDelay, a.Ranges.FixInterval = 0.03, Range{0.02, 0.02}, Range{0.04, 0.04}
	w, _ := hovering(t, a, 1)
	var climbs []float64
	x := make([]float32, Observations)
	for step := range 30 {
		climbs = append(climbs, w.Body(0).Velocity[2])
		assert.Equal(t, step > 3, climbs[step] > 1e-4, step)
		w.Observe(x)
		assert.InDelta(t, min(1, climbs[max(0, step-step%4-2)]), x[14], 1e-7, step)
		w.step([]float32{0.5, 0.5, 0.5, 0.5})
	}
}

func TestTheBatterySagsAndGustsBlow(t *testing.T) {
	a := preset(t, "x500").Exact()
	a.Drag, a.Ranges.Sag, a.Ranges.Gust = 5, Range{0.1, 0.1}, Range{0.5, 0.5}
	const n = 400
	w, actions := hovering(t, a, n)
	for range 32 * Rate {
		w.step(actions)
	}
	var sideways, upwards []float64
	for i := range n {
		sideways, upwards = append(sideways, w.Body(i).Velocity[0]), append(upwards, w.Body(i).Velocity[2])
	}
	assert.InEpsilon(t, -0.1*Gravity/a.Drag, stat.Mean(upwards, nil), 0.1)
	assert.InEpsilon(t, 0.5/math.Sqrt(a.Drag*(a.Drag+1/gustSeconds)), stat.StdDev(sideways, nil), 0.1)
}

func TestTargetsJumpAndFollowThePath(t *testing.T) {
	w, actions := hovering(t, preset(t, "x500").Exact(), 2)
	w.Tasks = Tasks{Steps: 1}
	w.begin(0, nil)
	var err error
	w.path, err = newPath([][4]float64{{5, 0, 0, 1}, {25, 10, 0, 1}})
	require.NoError(t, err)
	w.Tasks = Tasks{Path: 1}
	w.begin(1, nil)
	from := w.Target(1).Position[0]
	for range 2 * Rate {
		w.step(actions)
	}
	assert.NotZero(t, w.Target(0).Position)
	assert.InDeltaSlice(t, []float64{min(from+1, 10), 0, 1}, sim.Numbers(new(w.Target(1)))[:3], 1e-5)
}
