package bridge

import (
	"os"
	"runtime"
)

func init() { keepSpareProcessor() }

// keepSpareProcessor holds GOMAXPROCS at two or more, even on one core. With no idle P, Go takes the
// caller's away whenever Python works between calls, and its monitor thread then wakes every 20 µs.
// The default number of threads still follows the affinity.
func keepSpareProcessor() {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(max(2, runtime.GOMAXPROCS(0)))
	}
}

// followAffinity picks up cores that were granted after start-up. Go stops doing that once GOMAXPROCS is set.
func followAffinity(threads int) {
	if threads > runtime.GOMAXPROCS(0) && os.Getenv("GOMAXPROCS") == "" {
		runtime.SetDefaultGOMAXPROCS()
		keepSpareProcessor()
	}
}
