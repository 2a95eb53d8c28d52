package parallel

import (
	"fmt"
	"io/fs"
	"math"
	"os"

	"golang.org/x/sys/unix"

	"hyperdrone/internal/cgroup"
)

// allowedCores adds what GOMAXPROCS misses: an affinity that was set after the runtime started,
// as Python's worker processes do, and a container's quota of less than two cores.
func allowedCores() int {
	cores := quotaCores(os.DirFS("/"))
	var set unix.CPUSet
	if unix.SchedGetaffinity(0, &set) == nil {
		cores = min(cores, set.Count())
	}
	return cores
}

// quotaCores returns the tightest CPU quota of the process's control groups and their parents. It
// rounds down, since threads that exceed a quota are all stopped for the rest of its period.
func quotaCores(root fs.FS) int {
	cores := math.MaxInt
	for group := range cgroup.All(root, "cpu") {
		limit := group.Read("cpu.max")
		if group.Legacy {
			limit = group.Read("cpu.cfs_quota_us") + " " + group.Read("cpu.cfs_period_us")
		}
		var quota, period int
		if _, err := fmt.Sscan(limit, &quota, &period); err == nil && quota > 0 && period > 0 {
			cores = min(cores, max(quota/period, 1))
		}
	}
	return cores
}

// yieldCore lets another process have this core, and returns at once if none wants it.
func yieldCore() { _, _ = unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }
