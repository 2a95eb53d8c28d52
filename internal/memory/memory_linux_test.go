package memory

import (
	"math"
	"runtime"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
)

const mib = 1 << 20

// pretend leaves the process that many MiB, however many it then writes.
func pretend(t *testing.T, free int) {
	available = func() int { return slack + large + free*mib }
	t.Cleanup(func() { available = systemAvailable })
}

// Pretend serves the tests of this package's callers.
var Pretend = pretend

func TestUnwrittenBlocksCountUntilWrittenOrDropped(t *testing.T) {
	pretend(t, 100)
	first, err := Make[float32](60 * mib / 4)
	require.NoError(t, err)
	_, err = Make[byte](60 * mib)
	require.ErrorIs(t, err, rltools.ErrMemory)
	assert.Regexp(t, "cannot allocate 60 MiB of memory: 4. MiB are available", err.Error())
	require.ErrorIs(t, Check[byte](60*mib), rltools.ErrMemory)

	clear(first) // Now the system's own figure would account for it.
	for range 3 {
		_, err = Make[byte](60 * mib)
		require.NoError(t, err)
	}
	runtime.KeepAlive(first)
}

func TestSmallRequestsAddUp(t *testing.T) {
	pretend(t, -1)
	var err error
	for made := 0; err == nil; made += 1000 {
		require.Less(t, made, large)
		_, err = Make[byte](1000)
	}
	require.ErrorIs(t, err, rltools.ErrMemory)
}

func TestAlignedUnwindsWithItsOwnError(t *testing.T) {
	err := func() (err error) {
		defer fault.Recover(rltools.ErrInternal, &err)
		Aligned[float64](math.MaxInt >> 8)
		return nil
	}()
	require.ErrorIs(t, err, rltools.ErrMemory)
	assert.NotErrorIs(t, err, rltools.ErrInternal)
}

func TestACallersArrayNeedsPagesUnlessItHasThem(t *testing.T) {
	array, err := unix.Mmap(-1, 0, 80*mib, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	require.NoError(t, err)
	defer func() { require.NoError(t, unix.Munmap(array)) }()
	pretend(t, 20)
	require.ErrorIs(t, CheckWritable(array), rltools.ErrMemory)
	clear(array[:70*mib])
	require.NoError(t, CheckWritable(array))
}

func TestTheTightestLimitDecides(t *testing.T) {
	const machine = "MemTotal: 99 kB\nMemAvailable:   7 kB\nSwapFree:  1 kB\n"
	for want, files := range map[int64]map[string]string{
		math.MaxInt64: {},
		8192:          {"proc/meminfo": machine, "proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "max\n"},
		1230: {
			"proc/meminfo": machine, "proc/self/cgroup": "0::/job/step\n",
			"sys/fs/cgroup/job/step/memory.max": "7000\n", "sys/fs/cgroup/job/step/memory.current": "10\n",
			"sys/fs/cgroup/job/memory.max": "5000\n", "sys/fs/cgroup/job/memory.current": "4000\n",
			"sys/fs/cgroup/job/memory.stat": "anon 3770\ninactive_file 200\nactive_file 30\n",
		},
		2100: { // A container sees its own group at the top.
			"proc/meminfo": machine, "proc/self/cgroup": "4:memory:/docker/abc\n1:cpu:/\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes": "3000\n", "sys/fs/cgroup/memory/memory.usage_in_bytes": "1000\n",
			"sys/fs/cgroup/memory/memory.stat": "inactive_file 1\ntotal_inactive_file 100\n",
		},
	} {
		root := fstest.MapFS{}
		for name, text := range files {
			root[name] = &fstest.MapFile{Data: []byte(text)}
		}
		assert.Equal(t, want, availableUnder(root))
	}
}
