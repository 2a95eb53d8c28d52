// Package sim steps quadrotors, eight at a time, and backpropagates their cost through those steps. Its
// equations are in gen/equations.go.
package sim

//go:generate go run ./gen

import (
	"math"
	"math/rand/v2"
	"sync"
	"unsafe"

	"hyperdrone/internal/memory"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu"
	"hyperdrone/rltools/flight/internal/sim/record"
)

const (
	// Lanes is the number of drones in a block.
	Lanes = 8
	// History is the most steps by which a command or a fix may be late.
	History = 24

	sightSize, actionSize = 18, 4
	observationSize       = sightSize + actionSize
)

// avx2Kernels is nil where they were not built.
var avx2Kernels *kernels[float32]

func choose[T any](test bool, yes, no T) T {
	if test {
		return yes
	}
	return no
}

// Timing says how late things arrive, in steps.
type Timing struct {
	Delay, FixDelay, FixInterval int
	// Command is what the motors get until the first action arrives.
	Command [actionSize]float64
}

// frame is a block's state at one time, with what the backward pass needs for the next step.
type frame[T rltools.Float] struct {
	body     record.Body[[Lanes]T]
	course   record.Course[[Lanes]T]
	previous record.Motors[[Lanes]T]
	seen     record.Fix[[Lanes]T]
	command  record.Motors[[Lanes]T]
	fixAge   [Lanes]uint8
	noise    int
	_        [16]byte // keeps the next frame's vectors aligned
}

type block[T rltools.Float] struct {
	drone  record.Drone[[Lanes]T]
	timing [Lanes]Timing
	// born is the time at which each flight began, and fixed the time of its last position fix.
	born, fixed [Lanes]int
	random      rand.PCG
	_           [16]byte
}

// Fleet is a batch of drones. Each needs a Start before the first Observe.
type Fleet[T rltools.Float] struct {
	kernels *kernels[T]
	drones  int
	blocks  []block[T]
	// frames is a ring, whose entry for a time has a frame for each block.
	frames [][]frame[T]
	// now counts the steps, and slot is its place in the ring.
	now, slot int
	normals   []T
	// sight is a field because an indirect call would move a local variable to the heap.
	sight record.Sight[[Lanes]T]
	back  backward[T]
}

// New returns a fleet whose signals may be up to history steps late, and whose backward pass covers up to
// window steps.
func New[T rltools.Float](drones, history, window int) (*Fleet[T], error) {
	level, err := cpu.DefaultLevel()
	if err != nil {
		return nil, err
	}
	f := &Fleet[T]{kernels: plainKernels[T](), drones: drones}
	if fast, ok := any(avx2Kernels).(*kernels[T]); ok && fast != nil && (level == cpu.AVX2 || level == cpu.AVX512) {
		f.kernels = fast
	}
	for _, x := range normals() {
		f.normals = append(f.normals, T(x))
	}
	blocks := (drones + Lanes - 1) / Lanes
	if f.blocks, err = records[block[T]](blocks); err != nil {
		return nil, err
	}
	if f.frames, err = ring[frame[T]](history+window+2, blocks); err != nil || window == 0 {
		return f, err
	}
	f.back.frames, err = ring[gradientFrame[T]](history+2, blocks)
	return f, err
}

// records makes aligned values of a type that holds no pointer.
func records[R any](n int) ([]R, error) {
	bytes, err := memory.Make[byte](n * int(unsafe.Sizeof(*new(R))))
	if err != nil {
		return nil, err
	}
	return unsafe.Slice((*R)(unsafe.Pointer(&bytes[0])), n), nil
}

func ring[R any](length, blocks int) (entries [][]R, err error) {
	all, err := records[R](length * blocks)
	for ; len(all) > 0; all = all[blocks:] {
		entries = append(entries, all[:blocks])
	}
	return entries, err
}

// before returns the entry of a ring that is some steps before a slot. -1 gives the next entry.
func before[R any](ring [][]R, slot, steps int) []R {
	if slot -= steps; slot < 0 {
		slot += len(ring)
	} else if slot == len(ring) {
		slot = 0
	}
	return ring[slot]
}

// A step's noise is a slice of this table at a random offset, since drawing it would take longer than the step.
const normalCount = 1 << 14

var normals = sync.OnceValue(func() []float64 {
	table := make([]float64, normalCount+unsafe.Sizeof(record.Noise[[Lanes]byte]{}))
	for i := range table {
		table[i] = math.Sqrt2 * math.Erfinv((2*float64(i)+1)/float64(len(table))-1)
	}
	rand.New(rand.NewPCG(0, 0)).Shuffle(len(table), func(i, j int) { table[i], table[j] = table[j], table[i] })
	return table
})

func (f *Fleet[T]) noise(at *frame[T]) *record.Noise[[Lanes]T] {
	return (*record.Noise[[Lanes]T])(unsafe.Pointer(&f.normals[at.noise]))
}

// Seed seeds the noise. first is the number of the first drone, so that fleets with the same seed differ.
func (f *Fleet[T]) Seed(seed uint64, first int) {
	for i := range f.blocks {
		b := &f.blocks[i]
		b.random.Seed(seed, ^uint64(first+i*Lanes))
		f.frames[f.slot][i].noise = int(b.random.Uint64() % normalCount)
	}
}

// Observe writes a row of observations for each drone.
func (f *Fleet[T]) Observe(observations []T) {
	for i := range f.blocks {
		b, at := &f.blocks[i], &f.frames[f.slot][i]
		lanes := min(Lanes, f.drones-i*Lanes)
		for lane := range lanes {
			age := min(f.now-b.fixed[lane]+b.timing[lane].FixDelay, f.now-b.born[lane])
			old := &before(f.frames, f.slot, age)[i].body
			at.fixAge[lane] = uint8(age)
			for axis := range 3 {
				at.seen.Position[axis][lane], at.seen.Velocity[axis][lane] = old.Position[axis][lane], old.Velocity[axis][lane]
			}
		}
		f.kernels.observe(&b.drone, &at.body, &at.course, &at.seen, f.noise(at), &f.sight)
		sight := (*[sightSize][Lanes]T)(unsafe.Pointer(&f.sight))
		for lane := range lanes {
			row := (*[observationSize]T)(observations[(i*Lanes+lane)*observationSize:])
			for j := 0; j < sightSize; j += 6 {
				row[j], row[j+1], row[j+2] = sight[j][lane], sight[j+1][lane], sight[j+2][lane]
				row[j+3], row[j+4], row[j+5] = sight[j+3][lane], sight[j+4][lane], sight[j+5][lane]
			}
			a := &at.previous.Action
			row[18], row[19], row[20], row[21] = a[0][lane], a[1][lane], a[2][lane], a[3][lane]
		}
	}
}

// Step clamps a row of actions for each drone to ±1, and advances the time. No action may be NaN.
func (f *Fleet[T]) Step(actions []T) {
	for i := range f.blocks {
		b, at, next := &f.blocks[i], &f.frames[f.slot][i], &before(f.frames, f.slot, -1)[i]
		for lane := range min(Lanes, f.drones-i*Lanes) {
			timing := &b.timing[lane]
			for j, action := range (*[actionSize]T)(actions[(i*Lanes+lane)*actionSize:]) {
				next.previous.Action[j][lane] = choose(action > 1, 1, choose(action < -1, -1, action))
			}
			if timing.Delay > f.now-b.born[lane] {
				for j, command := range timing.Command {
					at.command.Action[j][lane] = T(command)
				}
			} else {
				sent := &before(f.frames, f.slot, timing.Delay-1)[i].previous
				for j := range actionSize {
					at.command.Action[j][lane] = sent.Action[j][lane]
				}
			}
			if f.now+1-b.fixed[lane] >= timing.FixInterval {
				b.fixed[lane] = f.now + 1
			}
		}
		f.kernels.advance(&b.drone, &at.body, &at.course, &at.previous, &next.previous, &at.command, f.noise(at), &next.body, &next.course)
		next.noise = int(b.random.Uint64() % normalCount)
	}
	f.now, f.slot = f.now+1, (f.slot+1)%len(f.frames)
}
