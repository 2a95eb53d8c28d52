package memory

import (
	"io/fs"
	"math"
	"os"
	"strconv"
	"strings"

	"hyperdrone/internal/cgroup"
)

func systemAvailable() int { return int(min(availableUnder(os.DirFS("/")), math.MaxInt)) }

// availableUnder returns the least that the machine or any control group has left. Cached files
// count as free, since the system can evict them.
func availableUnder(root fs.FS) int64 {
	bytes := int64(math.MaxInt64)
	if text, _ := fs.ReadFile(root, "proc/meminfo"); strings.Contains(string(text), "MemAvailable:") {
		bytes = (field(string(text), "MemAvailable:") + field(string(text), "SwapFree:")) << 10
	}
	for group := range cgroup.All(root, "memory") {
		limitFile, usageFile, prefix := "memory.max", "memory.current", ""
		if group.Legacy {
			limitFile, usageFile, prefix = "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"
		}
		limit, err := strconv.ParseInt(group.Read(limitFile), 10, 64)
		if err != nil || limit >= 1<<62 { // the two versions' ways to set none
			continue
		}
		usage, _ := strconv.ParseInt(group.Read(usageFile), 10, 64)
		stat := group.Read("memory.stat")
		cached := field(stat, prefix+"active_file") + field(stat, prefix+"inactive_file") + field(stat, "slab_reclaimable")
		bytes = min(bytes, limit-max(usage-cached, 0))
	}
	return bytes
}

// field returns the number on the line that starts with name, or 0.
func field(text, name string) (value int64) {
	for line := range strings.Lines(text) {
		if rest, ok := strings.CutPrefix(line, name+" "); ok {
			number, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
			value, _ = strconv.ParseInt(number, 10, 64)
		}
	}
	return value
}
