package bridge

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"

	"hyperdrone/internal/engine"
	"hyperdrone/rltools/model"
)

// By default Go lets garbage grow as large as the live heap, so a model of a gigabyte would gain another
// from error messages alone. Blocks of numbers cost a collection nothing, so they earn only this allowance.
const garbageAllowance = 32 << 20

var lastPercent atomic.Uint64

func init() {
	lastPercent.Store(100)
	pace(struct{}{})
}

// pace runs again after every collection that starts later. One that is under way goes unnoticed, so the
// heap's size is taken now, with the large block that may have started it, and not from the last collection.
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

// Large reports whether building, copying or dropping m leaves enough garbage to call Tidy.
func Large(m *model.Model) bool { return m.MemoryBytes() >= largeModel }

// Tidy returns garbage to the system. Passes allocate nothing, so Go would not collect for minutes.
func Tidy() { debug.FreeOSMemory() }

func parameterBytes(m *model.Model) int {
	return (*engine.Model)(m).Graph().Size * m.Config().DType.Size()
}
