// Package driver reaches NVIDIA's driver and cuBLAS, which it opens at first use. It needs Linux,
// cgo and the build tag cuda; without them it finds no GPU.
package driver

// Info describes a GPU.
type Info struct {
	Model           string
	MemoryBytes     int64
	Multiprocessors int
}

// Context is a GPU's primary context with one stream, on which all work is queued in order.
// It is safe for concurrent use.
type Context interface {
	// Enter binds the context to the calling goroutine until Leave. Except for Broken and Stream,
	// all other methods, and those of what they return, must be called in between.
	Enter() error
	Leave()
	// Broken returns the failure, if any, from which the context cannot recover.
	Broken() error
	// Stream returns the CUstream.
	Stream() uintptr

	// Wait blocks until the stream is idle, and WaitForAll until all the context's streams are.
	Wait() error
	WaitForAll() error
	// Signal makes another CUstream wait for the work so far.
	Signal(stream uintptr) error
	NewEvent() (Event, error)

	// Alloc and AllocPinned report a lack of memory as rltools.ErrMemory.
	Alloc(bytes int) (uintptr, error)
	AllocPinned(bytes int) (Pinned, error)
	// Free and FreePinned need the memory to be idle.
	Free(address uintptr)
	FreePinned(p Pinned)
	Zero(address uintptr, floats int) error
	Upload(dst uintptr, src Pinned) error
	Download(dst Pinned, src uintptr) error

	Load(ptx string) (Module, error)
	Launch(l *Launch) error
	// NewGraph builds a graph that runs the launches in order. It copies them.
	NewGraph(launches []Launch) (Graph, error)

	// OpenBLAS is called once, and reports whether Gemm can be used. It is an error only if the
	// library that HYPERDRONE_CUBLAS names cannot be loaded.
	OpenBLAS() (bool, error)
	Gemm(g Gemm) error
}

// Pinned is host memory that kernels can reach at Address.
type Pinned struct {
	Host    []float32
	Address uintptr
}

// Slice returns n elements from offset on.
func (p Pinned) Slice(offset, n int) Pinned {
	return Pinned{p.Host[offset : offset+n], p.Address + uintptr(4*offset)}
}

// Event marks a point in the stream.
type Event interface {
	Record() error
	// Wait blocks until the stream has passed the last Record.
	Wait() error
	Destroy()
}

// Module is a loaded PTX file.
type Module interface {
	Kernel(name string) (Kernel, error)
}

// Kernel is a comparable handle to a Module's function.
type Kernel any

// Launch is one call of a kernel, whose parameters all have 8 bytes.
type Launch struct {
	Kernel      Kernel
	Grid, Block [3]uint32
	Args        []uint64
}

// Graph is a sequence of launches that costs the host about as much as a single launch.
type Graph interface {
	// Fits reports whether launches equal the graph's, apart from their arguments.
	Fits(launches []Launch) bool
	// Replay queues launches that fit.
	Replay(launches []Launch) error
	// Destroy frees the graph. Replays that are already queued still finish.
	Destroy()
}

// Gemm is C = op(A)·op(B) + Beta·C in float32, with op(A) [M, K] and op(B) [K, N]. All are
// row-major, and no size may exceed math.MaxInt32.
type Gemm struct {
	TransA, TransB bool
	M, N, K        int
	A, B, C        uintptr
	LDA, LDB, LDC  int // elements from one stored row to the next
	Beta           float32
}
