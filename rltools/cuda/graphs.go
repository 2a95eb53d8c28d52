package cuda

import (
	"errors"
	"hash/maphash"

	"hyperdrone/rltools"
	"hyperdrone/rltools/cuda/internal/driver"
)

const (
	// Fewer launches than this are no faster as a graph.
	minGraph = 3
	// The limits of one device's cache.
	maxGraphs    = 256
	maxNodes     = 16 << 10
	maxSightings = 4096
)

// graphs caches CUDA graphs, to replay runs of launches that a device has submitted before.
type graphs struct {
	kept  map[uint64]*graph
	nodes int
	seen  map[uint64]uint64 // when each run without a graph was last submitted
	clock uint64
	// position counts the runs in this pass. The parts of a long sequence differ only in their
	// arguments. Giving each its own graph avoids updating those on every replay.
	position int
}

type graph struct {
	driver.Graph
	nodes int
	used  uint64
}

// restart marks the start of a pass.
func (c *graphs) restart() { c.position = 0 }

// run queues launches on the stream, as a graph from the second time on.
func (c *graphs) run(context driver.Context, launches []driver.Launch) error {
	if len(launches) >= minGraph {
		g, err := c.find(context, launches)
		if err != nil {
			return err
		}
		if g != nil && g.Fits(launches) {
			g.used = c.clock
			return g.Replay(launches)
		}
	}
	for i := range launches {
		if err := context.Launch(&launches[i]); err != nil {
			return err
		}
	}
	return nil
}

// find returns the graph for a run, or nil if it is not worth one yet.
func (c *graphs) find(context driver.Context, launches []driver.Launch) (*graph, error) {
	key := fingerprint(c.position, launches)
	c.position++
	c.clock++
	if g := c.kept[key]; g != nil {
		return g, nil
	}
	if c.kept == nil {
		c.kept, c.seen = map[uint64]*graph{}, map[uint64]uint64{}
	}
	previous, again := c.seen[key]
	if !again || !c.makeRoom(len(launches), previous) {
		if len(c.seen) == maxSightings {
			clear(c.seen)
		}
		c.seen[key] = c.clock
		return nil, nil
	}
	delete(c.seen, key)
	made, err := context.NewGraph(launches)
	if errors.Is(err, rltools.ErrMemory) {
		return nil, nil // Launching one by one needs no memory.
	} else if err != nil {
		return nil, err
	}
	c.kept[key] = &graph{made, len(launches), c.clock}
	c.nodes += len(launches)
	return c.kept[key], nil
}

// makeRoom evicts only graphs that have been idle since the given time. Otherwise a cycle of more
// runs than fit would build every graph anew each time round.
func (c *graphs) makeRoom(nodes int, idleSince uint64) bool {
	for len(c.kept) == maxGraphs || c.nodes+nodes > maxNodes {
		var victim uint64
		oldest := idleSince
		for key, g := range c.kept {
			if g.used < oldest {
				victim, oldest = key, g.used
			}
		}
		if oldest == idleSince {
			return false
		}
		c.evict(victim)
	}
	return true
}

func (c *graphs) evict(key uint64) {
	c.kept[key].Destroy()
	c.nodes -= c.kept[key].nodes
	delete(c.kept, key)
}

func (c *graphs) destroy() {
	for key := range c.kept {
		c.evict(key)
	}
}

var fingerprintSeed = maphash.MakeSeed()

// fingerprint hashes everything about a run except its arguments.
func fingerprint(position int, launches []driver.Launch) uint64 {
	type link struct {
		before      uint64
		kernel      driver.Kernel
		grid, block [3]uint32
	}
	sum := uint64(position)
	for i := range launches {
		l := &launches[i]
		sum = maphash.Comparable(fingerprintSeed, link{sum, l.Kernel, l.Grid, l.Block})
	}
	return sum
}
