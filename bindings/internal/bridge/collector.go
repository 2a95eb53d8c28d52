package bridge

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"

	"hyperdrone/internal/engine"
	"hyperdrone/rltools/model"
)

// By default Go lets garbage grow as large as the live heap, so a model of a gigabyte would gain another
// from error messages alone. Blocks of numbers cost a collection nothing, so they earn only this allowance.
const garbageAllowance = 32 << 20

func init() { pace(100) }

// pace runs again after every collection.
func pace(previous int) {
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}}
	metrics.Read(heap)
	live, scanned := heap[0].Value.Uint64(), heap[1].Value.Uint64()
	percent := int(min(1+100*(garbageAllowance+scanned)/(live+1), 100))
	if percent != previous {
		debug.SetGCPercent(percent)
	}
	runtime.AddCleanup(new(*int), pace, percent)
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
