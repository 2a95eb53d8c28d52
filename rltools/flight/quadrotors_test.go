package flight

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hyperdrone/rltools"
)

// varied has every kind of task, and depends on no default, as a stored file must match it.
func varied() (Airframe, Options) {
	r := ExactRanges()
	r.Mass, r.Sag, r.Noise, r.Gust = Range{0.9, 1.1}, Range{0, 0.1}, Range{0.5, 1}, Range{0.1, 0.2}
	r.Delay, r.FixDelay, r.FixInterval = Range{0, 0.1}, Range{0, 0.07}, Range{dt, 0.08}
	return Airframe{
			Name: "test", Mass: 2, Inertia: [3]float64{0.02, 0.02, 0.04}, Thrust: [3]float64{0, 0, 12}, Torque: 0.016, Lag: [2]float64{0.04, 0.06},
			Rotors: [4][2]float64{{0.2, -0.2}, {-0.2, -0.2}, {-0.2, 0.2}, {0.2, 0.2}}, Spin: [4]float64{-1, 1, -1, 1}, Ranges: r,
		}, Options{
			Tasks:   Tasks{Hover: 1, Steps: 1, Curves: 1, Path: 1, Takeoff: 0.1, Upset: 0.1},
			Costs:   Costs{Position: 1, Velocity: 0.2, Rates: 0.1, ActionChange: 0.3, Heading: 0.5, Tilt: 0.3, Sinking: 2, Straying: 3},
			Path:    [][4]float64{{0, 0, 0, 0}, {3, 1, 1, 0}},
			Seconds: 1.2,
		}
}

func variedDrones(t *testing.T, n int, seed uint64) *Quadrotors {
	a, o := varied()
	o.Seed = seed
	q, err := NewQuadrotors(a, n, o)
	require.NoError(t, err)
	require.NoError(t, q.Reset(make([]float32, n*Observations), nil))
	return q
}

type outcome struct {
	observations, rewards []float32
	terminated, truncated []bool
}

// wobble flies with actions that the seed decides.
func wobble(t *testing.T, q *Quadrotors, steps int, seed uint64) (all []outcome) {
	n, random := len(q.ended), rand.New(rand.NewPCG(seed, 0))
	actions := make([]float32, n*Actions)
	for range steps {
		for i := range actions {
			actions[i] = 1.5*random.Float32() - 0.5
		}
		o := outcome{make([]float32, n*Observations), make([]float32, n), make([]bool, n), make([]bool, n)}
		require.NoError(t, q.Step(actions, o.observations, o.rewards, o.terminated, o.truncated))
		all = append(all, o)
	}
	return all
}

func marshal(t *testing.T, q *Quadrotors) []byte {
	data, err := q.MarshalBinary()
	require.NoError(t, err)
	return data
}

func TestAMaskedResetLeavesTheOtherDronesAlone(t *testing.T) {
	const n = 11
	q, undisturbed := variedDrones(t, n, 1), variedDrones(t, n, 1)
	mask := make([]bool, n)
	mask[2], mask[8] = true, true
	for round := range uint64(10) { // The others begin new flights too, from their own streams.
		got, want := wobble(t, q, 30, round), wobble(t, undisturbed, 30, round)
		require.NoError(t, q.Reset(got[29].observations, mask))
		for i, reset := range mask {
			row := func(o outcome) []float32 { return o.observations[i*Observations:][:Observations] }
			if reset {
				require.NotEqual(t, row(want[29]), row(got[29]))
				continue
			}
			for step := range got {
				require.Equal(t, row(want[step]), row(got[step]))
				require.Equal(t, want[step].rewards[i], got[step].rewards[i])
			}
		}
	}
}

func TestAMaskedResetTakesThePlaceOfTheAutomaticOne(t *testing.T) {
	q := variedDrones(t, 1, 1)
	for !q.ended[0] {
		wobble(t, q, 1, 0)
	}
	require.NoError(t, q.Reset(make([]float32, Observations), []bool{true}))
	assert.Positive(t, wobble(t, q, 1, 0)[0].rewards[0])
}

func TestRestoredDronesFlyOnBitForBit(t *testing.T) {
	for _, steps := range []int{0, 1, 7, 45, 120, 121, 333} {
		q, restored := variedDrones(t, 43, 1), variedDrones(t, 43, 2)
		wobble(t, q, steps, 3)
		wobble(t, restored, 5, 4)
		require.NoError(t, restored.UnmarshalBinary(marshal(t, q)))
		require.Equal(t, wobble(t, q, 250, 5), wobble(t, restored, 250, 5), steps)
	}
}

func TestDronesCanBeSavedBeforeTheirFirstReset(t *testing.T) {
	a, o := varied()
	q, err := NewQuadrotors(a, 3, o)
	require.NoError(t, err)
	restored := variedDrones(t, 3, 9)
	require.NoError(t, restored.UnmarshalBinary(marshal(t, q)))
	require.ErrorIs(t, restored.States(make([]float64, 3*StateSize)), rltools.ErrCallOrder)
	require.NoError(t, restored.Reset(make([]float32, 3*Observations), nil))
	assert.Equal(t, wobble(t, variedDrones(t, 3, 0), 20, 0), wobble(t, restored, 20, 0))
}

// The file holds variedDrones(9, 1) after wobble(40, 3). A renamed field would silently be read as 0.
// Never write the file again: if the draws change, record what it gave before.
func TestAStateOfVersion1FliesOn(t *testing.T) {
	data, err := os.ReadFile("testdata/quadrotors-1.bin")
	require.NoError(t, err)
	q, restored := variedDrones(t, 9, 1), variedDrones(t, 9, 2)
	wobble(t, q, 40, 3)
	require.NoError(t, restored.UnmarshalBinary(data))
	want, got := wobble(t, q, 100, 5), wobble(t, restored, 100, 5)
	for step := range want {
		// Processors round differently.
		require.InDeltaSlice(t, want[step].observations, got[step].observations, 1e-3)
		require.InDeltaSlice(t, want[step].rewards, got[step].rewards, 1e-3)
	}
}

func TestAnotherSettingsStateIsRefused(t *testing.T) {
	data := marshal(t, variedDrones(t, 3, 1))
	for message, change := range map[string]func(*Airframe, *Options, *int){
		"for 3 drones, not 4": func(_ *Airframe, _ *Options, n *int) { *n = 4 },
		"another airframe":    func(a *Airframe, _ *Options, _ *int) { a.Mass = 2.1 },
		"other ranges":        func(a *Airframe, _ *Options, _ *int) { a.Ranges.Wind[1] = 1 },
		"tasks":               func(_ *Airframe, o *Options, _ *int) { o.Tasks.Hover = 2 },
		"costs":               func(_ *Airframe, o *Options, _ *int) { o.Costs.Tilt = 2 },
		"another path":        func(_ *Airframe, o *Options, _ *int) { o.Path[1][3] = 1 },
		"1.2 seconds, not 2":  func(_ *Airframe, o *Options, _ *int) { o.Seconds = 2 },
	} {
		a, o := varied()
		n := 3
		change(&a, &o, &n)
		q, err := NewQuadrotors(a, n, o)
		require.NoError(t, err)
		before := marshal(t, q)
		require.ErrorContains(t, q.UnmarshalBinary(data), message)
		assert.Equal(t, before, marshal(t, q))
	}
	assert.ErrorIs(t, new(Quadrotors).UnmarshalBinary(data), rltools.ErrCallOrder)
}

func TestADamagedStateIsRefused(t *testing.T) {
	source, q := variedDrones(t, 1, 1), variedDrones(t, 1, 2)
	wobble(t, source, 20, 0)
	data, before := marshal(t, source), marshal(t, q)
	for i := range data {
		require.ErrorIs(t, q.UnmarshalBinary(data[:i]), rltools.ErrFile)
		flipped := slices.Clone(data)
		flipped[i] ^= 1 << (i % 8)
		require.ErrorIs(t, q.UnmarshalBinary(flipped), rltools.ErrFile)
	}
	later := slices.Clone(data)
	later[len(stateMagic)] = 2
	require.ErrorContains(t, q.UnmarshalBinary(later), "version 2")

	// These have a right checksum.
	for i, change := range []func(*savedBatch, *savedFlight){
		func(b *savedBatch, _ *savedFlight) { b.Noise = nil },
		func(b *savedBatch, _ *savedFlight) { b.Noise[0].Place = -1 },
		func(b *savedBatch, _ *savedFlight) { b.Noise[0].Place = 1 << 14 },
		func(_ *savedBatch, f *savedFlight) { f.OnPath, f.PathStart = true, -1 },
		func(_ *savedBatch, f *savedFlight) { f.OnPath, f.PathStart = true, math.MaxInt },
		func(_ *savedBatch, f *savedFlight) { f.State.Age = -1 },
		func(_ *savedBatch, f *savedFlight) { f.State.Age = math.MaxInt },
		func(_ *savedBatch, f *savedFlight) { f.State.SinceFix = -1 },
		func(_ *savedBatch, f *savedFlight) { f.State.SinceFix = 19 },
		func(_ *savedBatch, f *savedFlight) { f.State.Timing.Delay = -1 },
		func(_ *savedBatch, f *savedFlight) { f.State.Timing.Delay = 100 },
		func(_ *savedBatch, f *savedFlight) { f.State.Timing.FixDelay = math.MaxInt },
		func(_ *savedBatch, f *savedFlight) { f.State.Past = slices.Repeat(f.State.Past, 50) },
	} {
		stream, err := unwrapState(data)
		require.NoError(t, err)
		var batch savedBatch
		var drone savedFlight
		decoder := gob.NewDecoder(bytes.NewReader(stream))
		require.NoError(t, decoder.Decode(&batch))
		require.NoError(t, decoder.Decode(&drone))
		change(&batch, &drone)
		changed := bytes.NewBuffer(append([]byte(stateMagic), stateVersion))
		encoder := gob.NewEncoder(changed)
		require.NoError(t, encoder.Encode(&batch))
		require.NoError(t, encoder.Encode(&drone))
		err = q.UnmarshalBinary(binary.LittleEndian.AppendUint32(changed.Bytes(), crc32.ChecksumIEEE(changed.Bytes())))
		require.ErrorContains(t, err, "damaged", i)
	}
	assert.Equal(t, before, marshal(t, q))
}
