package engine

import (
	"sync/atomic"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/compute"
	"hyperdrone/internal/graph"
	"hyperdrone/internal/interrupt"
	"hyperdrone/internal/subnormal"
	"hyperdrone/rltools"
)

// workspace is the memory of one pass, carved from a single block that only ever grows.
type workspace struct {
	model  *Model
	device backend.Device
	watch  *interrupt.Watch
	plan   *graph.Plan
	// gradientPlan is set if backward passes may follow.
	gradientPlan *graph.Plan
	// ops are the model's, unless grouping, which is optional, replaces some for a large batch.
	ops      []compute.Op
	grouping *compute.Grouping

	extent compute.Extent
	rows   int
	memory backend.Allocation
	calls  []compute.Call
	// slots and gradientSlots have an entry for each slot of the plans.
	slots, gradientSlots []backend.Buffer
	// uses holds, for each value, the fields of calls that refer to it.
	uses [][]*backend.Buffer
	// extras holds, by node, a recurrent layer's reset mask or a sampler's noise.
	extras []backend.Buffer

	staging staging

	// state is used by calls that have no State. For the others it holds a copy of theirs from before the pass.
	state State
	flags []bool
	// guardsState says that the pass advances a caller's State.
	guardsState bool

	undo undo
}

func (m *Model) newWorkspace(device backend.Device, plan, gradientPlan *graph.Plan) *workspace {
	g := m.graph
	w := &workspace{
		model: m, device: device, watch: backend.WatchOf(device), plan: plan, gradientPlan: gradientPlan, ops: m.ops,
		calls:  make([]compute.Call, len(g.Nodes)),
		extras: make([]backend.Buffer, len(g.Nodes)),
		slots:  make([]backend.Buffer, len(plan.Widths)),
		uses:   make([][]*backend.Buffer, len(g.Widths)),
		state:  State{model: m},

		staging: newStaging(len(g.Inputs)),
	}
	if gradientPlan != nil {
		w.gradientSlots = make([]backend.Buffer, len(gradientPlan.Widths))
	}
	for _, id := range g.Unused {
		w.uses[id] = append(w.uses[id], new(backend.Buffer))
	}
	for n, node := range g.Nodes {
		c := &w.calls[n]
		c.Device, c.Watch, c.Training = device, w.watch, gradientPlan != nil
		c.Sequencer, _ = device.(backend.Sequencer)
		c.Packer, _ = device.(backend.PackedConvolutions)
		if m.derived != nil {
			c.Derived = &m.derived[n]
		}
		c.In = make([]backend.Buffer, len(node.Inputs))
		for i, in := range node.Inputs {
			w.uses[in.ID] = append(w.uses[in.ID], &c.In[i])
		}
		w.uses[node.Output.ID] = append(w.uses[node.Output.ID], &c.Out)
		for _, p := range node.Parameters {
			c.Parameters = append(c.Parameters, m.values.Slice(p.Offset, p.Len()))
		}
		if c.Training {
			c.DIn = make([]backend.Buffer, len(node.Inputs))
			c.Gradients = make([]backend.Buffer, len(node.Parameters))
		}
	}
	if gradientPlan != nil {
		compute.FuseReLUs(device, g, m.ops, w.calls)
	}
	return w
}

// bind lays the workspace out for an extent. If memory runs out, the previous layout stays.
func (w *workspace) bind(e compute.Extent) error {
	if e == w.extent {
		return nil
	}
	if size := w.layOut(e); size > w.memory.Len() {
		memory, err := w.device.Alloc(size)
		if err != nil {
			w.layOut(w.extent)
			return err
		}
		w.device.Free(w.memory)
		w.memory = memory
		w.layOut(e)
	}
	w.extent, w.rows = e, e.Rows()
	return nil
}

// layOut carves every buffer and returns the size of the block that they need.
func (w *workspace) layOut(e compute.Extent) int {
	own := carver{block: w.memory.Buffer}
	return w.carve(e, &own, &own, &own)
}

// carve takes from kept what the backward passes read, from pending what deferred weight gradients also read,
// and all else from own. Only an Unroll tells them apart. It returns how much of own is used.
func (w *workspace) carve(e compute.Extent, own, kept, pending *carver) int {
	nodes, rows, training := w.model.graph.Nodes, e.Rows(), w.gradientPlan != nil
	// The state comes first, so that it stays put when a sequence's last part is shorter.
	w.state.layOut(own, e.Batch)
	w.staging.layOut(own, kept, w.model, rows, training)
	if w.grouping != nil {
		w.grouping.Arrange(rows, w.ops)
	}
	for i, width := range w.plan.Widths {
		if w.grouping.Drops(i) { // In a training plan, slot i is node i's.
			width = 0
		}
		w.slots[i] = kept.take(rows * width)
	}
	for i := range w.gradientSlots {
		w.gradientSlots[i] = pending.take(rows * w.gradientPlan.Widths[i])
	}
	for n := range nodes {
		node, c := &nodes[n], &w.calls[n]
		c.Extent = compute.Extent{Steps: e.Steps * max(kept.count, 1), Batch: e.Batch}
		if slot := w.plan.Slots[node.Output.ID]; slot != graph.External {
			w.place(node.Output.ID, w.slots[slot].Slice(0, min(w.slots[slot].Len(), c.Rows()*node.Output.Width())))
		}
		if _, ok := node.Op.(graph.Recurrent); ok {
			w.extras[n] = kept.take(rows)
		} else if graph.Samples(node.Op) {
			w.extras[n] = kept.take(rows * node.Output.Width())
		}
		if op, ok := node.Op.(graph.Squash); ok && training {
			c.LogProb = kept.take(rows * op.Positions)
		}
		if training {
			c.Cache = kept.takeAll(w.ops[n].Needs(e, true).Cache)
		}
	}
	size := own.used
	for n, op := range w.ops {
		c, needs := &w.calls[n], op.Needs(e, training)
		forward, backward := *own, *own
		if !training {
			c.Cache = forward.takeAll(needs.Cache)
		}
		c.Scratch = forward.takeAll(needs.Scratch)
		if c.DOutThroughReLU { // The scratch is for going back through the activation.
			needs.BackwardScratch = compute.Sizes{}
		}
		if pending.steps > 1 && w.model.optional[n].deferring != nil {
			c.BackwardScratch = pending.takeAll(needs.BackwardScratch)
		} else {
			c.BackwardScratch = backward.takeAll(needs.BackwardScratch)
		}
		size = max(size, forward.used, backward.used)
	}
	return size
}

// prepare binds the steps from first on of a request, and readies their inputs, state and noise.
func (w *workspace) prepare(r *request, x []rltools.Tensor, first, steps int) error {
	row := first * r.extent.Batch
	if err := w.feed(x, row, compute.Extent{Steps: steps, Batch: r.extent.Batch}); err != nil {
		return err
	}
	w.prepareExtras(r, row)
	return nil
}

// prepareExtras readies the state and the noise of the bound rows, which start at row.
func (w *workspace) prepareExtras(r *request, row int) {
	m := w.model
	if w.model.Recurrent() {
		w.prepareState(r, row)
	}
	for _, n := range w.model.samplers {
		noise := w.extras[n]
		switch {
		case !r.Noise.IsZero():
			if given := w.fetch(noise, r.Noise, row, m.graph.Nodes[n].Output.Width()); given != noise {
				w.device.Copy(noise, given)
			}
		case r.Mode == rltools.ModeEvaluation:
			noise = backend.Buffer{}
		default:
			count := uint64(noise.Len())
			w.undo.drawn += count
			w.device.Normal(noise, m.record.Noise.Seed, atomic.AddUint64(&m.record.Noise.Position, count)-count)
		}
		w.calls[n].Noise = noise
	}
}

// feed binds an extent and points the inputs at the caller's tensors, from row on.
func (w *workspace) feed(x []rltools.Tensor, row int, e compute.Extent) error {
	if err := w.bind(e); err != nil {
		return err
	}
	for i, in := range x {
		w.place(i, w.fetch(w.staging.x[i], in, row, w.model.graph.Widths[i]))
	}
	return nil
}

// place tells the calls that write or read a value where it is.
func (w *workspace) place(id int, b backend.Buffer) {
	for _, use := range w.uses[id] {
		*use = b
	}
}

// value returns a value's buffer. Every value has at least one use, which may be a placeholder.
func (w *workspace) value(id int) backend.Buffer { return *w.uses[id][0] }

// run computes the first count nodes, in order.
func (w *workspace) run(mode rltools.Mode, count int) {
	// A single vector comes here if another thread is using the fast path, and must get the same bits.
	if subnormal.SlowProducts || w.rows > 1 || w.gradientPlan != nil || w.model.single.in == 0 {
		defer subnormal.Flush().Restore()
	}
	calls := w.calls[:count]
	for n, op := range w.ops[:count] {
		w.watch.Poll()
		calls[n].Mode = mode
		if w.guardsState && w.model.isRecurrent(n) {
			w.runCell(op, &calls[n])
		} else {
			op.Forward(&calls[n])
		}
	}
}
