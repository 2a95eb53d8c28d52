package parallel

import (
	"math"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
)

func TestQuotaCores(t *testing.T) {
	const groups, tree = "proc/self/cgroup", "sys/fs/cgroup/"
	for name, c := range map[string]struct {
		files map[string]string
		cores int
	}{
		"no groups":   {nil, math.MaxInt},
		"no limit":    {map[string]string{groups: "0::/\n", tree + "cpu.max": "max 100000\n"}, math.MaxInt},
		"half a core": {map[string]string{groups: "0::/\n", tree + "cpu.max": "50000 100000\n"}, 1},
		"a tighter parent": {map[string]string{
			groups: "0::/a/b\n", tree + "a/b/cpu.max": "800000 100000\n", tree + "a/cpu.max": "350000 100000\n",
		}, 3},
		"version 1, mounted at its own group": {map[string]string{
			groups: "4:cpuset:/x\n3:cpu,cpuacct:/docker/x\n", tree + "cpu/cpu.cfs_quota_us": "200000\n", tree + "cpu/cpu.cfs_period_us": "100000\n",
		}, 2},
		"version 1 without a limit": {map[string]string{
			groups: "3:cpu:/\n", tree + "cpu/cpu.cfs_quota_us": "-1\n", tree + "cpu/cpu.cfs_period_us": "100000\n",
		}, math.MaxInt},
	} {
		root := fstest.MapFS{}
		for path, text := range c.files {
			root[path] = &fstest.MapFile{Data: []byte(text)}
		}
		assert.Equal(t, c.cores, quotaCores(root), name)
	}
}
