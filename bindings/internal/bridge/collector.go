package bridge

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"

	"hyperdrone/internal/engine"
	"hyperdrone/rltools/model"
)

// By default Go lets garbage grow as large as the live heap, so a model of a gigabyte could gain another
// gigabyte from error messages alone. Blocks of numbers hold no pointers and cost a collection nothing, so
// however large they are, they allow only this much garbage.
const garbageAllowance = 32 << 20

var lastPercent atomic.Uint64

func init() {
	lastPercent.Store(100)
	pace(struct{}{})
}

// pace sets the collector's target, and runs again after every later collection. It misses a collection that
// is already under way, so it reads the heap's current size, which includes any large block that started
// one.
func pace(struct{}) {
	runtime.AddCleanup(new(*int), pace, struct{}{})
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/gc/scan/heap:bytes"}}
	metrics.Read(heap)
	size, scanned := heap[0].Value.Uint64(), heap[1].Value.Uint64()
	if percent := min(1+100*(garbageAllowance+scanned)/(size+1), 100); percent != lastPercent.Swap(percent) {
		debug.SetGCPercent(int(percent))
	}
}

// largeModel is the size in bytes from which a model's garbage is worth a collection.
const largeModel = 4 << 20

// Large reports whether building, copying or dropping m leaves enough garbage to be worth calling Tidy.
func Large(m *model.Model) bool { return m.MemoryBytes() >= largeModel }

// Tidy returns garbage to the system. Passes allocate nothing, so Go would not collect for minutes.
func Tidy() { debug.FreeOSMemory() }

func parameterBytes(m *model.Model) int {
	return (*engine.Model)(m).Graph().Size * m.Config().DType.Size()
}
