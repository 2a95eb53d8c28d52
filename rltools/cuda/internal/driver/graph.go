//go:build cuda && linux

package driver

// #include "shim.h"
import "C"

import (
	"slices"
	"unsafe"

	"gorgonia.org/cu"
)

// graph's nodes are made by shim.c, because those of gorgonia.org/cu cannot take arguments.
type graph struct {
	context *context
	source  cu.Graph // owns the nodes, by which exec's are named
	exec    C.CUgraphExec
	nodes   []C.CUgraphNode
	current []Launch // what exec does now
}

func (l *Launch) shape() C.shim_launch {
	return C.shim_launch{
		function: handle[C.CUfunction](l.Kernel.(cu.Function)),
		grid:     *(*[3]C.uint32_t)(unsafe.Pointer(&l.Grid)),
		block:    *(*[3]C.uint32_t)(unsafe.Pointer(&l.Block)),
		count:    C.size_t(len(l.Args)),
	}
}

func (l *Launch) args() *C.uint64_t { return (*C.uint64_t)(unsafe.SliceData(l.Args)) }

func (c *context) NewGraph(launches []Launch) (Graph, error) {
	source, err := cu.MakeGraph()
	if err != nil {
		return nil, c.check("building a graph", err)
	}
	g := &graph{context: c, source: source, current: slices.Clone(launches)}
	if err := g.build(); err != nil {
		_ = source.Destroy() // err says more.
		return nil, c.check("building a graph", err)
	}
	return g, nil
}

func (g *graph) build() error {
	source := handle[C.CUgraph](g.source)
	var last C.CUgraphNode
	for i := range g.current {
		l := &g.current[i]
		l.Args = slices.Clone(l.Args)
		if err := status(C.shim_add_node(source, &last, l.shape(), l.args())); err != nil {
			return err
		}
		g.nodes = append(g.nodes, last)
	}
	var exec C.CUgraphExec
	err := status(C.cuGraphInstantiateWithFlags(&exec, source, 0))
	g.exec = exec
	return err
}

func (g *graph) Fits(launches []Launch) bool {
	return slices.EqualFunc(g.current, launches, func(a, b Launch) bool {
		return a.Kernel == b.Kernel && a.Grid == b.Grid && a.Block == b.Block
	})
}

func (g *graph) Replay(launches []Launch) error {
	for i := range launches {
		// An update does not affect replays that are already queued.
		if l := &launches[i]; !slices.Equal(l.Args, g.current[i].Args) {
			if err := status(C.shim_patch_node(g.exec, g.nodes[i], l.shape(), l.args())); err != nil {
				return g.context.check("updating a graph", err)
			}
			copy(g.current[i].Args, l.Args)
		}
	}
	return g.context.check("launching a graph", status(C.cuGraphLaunch(g.exec, handle[C.CUstream](g.context.stream))))
}

func (g *graph) Destroy() {
	_ = g.context.check("destroying a graph", status(C.cuGraphExecDestroy(g.exec)))
	_ = g.context.check("destroying a graph", g.source.Destroy())
}
