package bridge

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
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
