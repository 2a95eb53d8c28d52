package cuda

import "hyperdrone/internal/backend"

func (d *device) Normal(dst backend.Buffer, seed, position uint64) {
	d.sweep("draw_normal", dst.Len(), ptr(dst), num(seed), num(position))
}

func (d *device) Squash(op backend.Squash, y, logProb backend.Buffer) {
	d.eachRow("squash_forward", d.teamsFor(op.Rows, op.Units, 1), ptr(y), ptr(logProb),
		ptr(op.X), ptr(op.Noise), number(backend.MinLogStd), number(backend.MaxLogStd), number(backend.SquashEpsilon))
}

func (d *device) SquashBackward(op backend.Squash, dx, dy, dLogProb backend.Buffer) {
	d.sweep("squash_backward", op.Rows*op.Units, num(op.Units), ptr(dx), ptr(dy), ptr(dLogProb),
		ptr(op.X), ptr(op.Noise), number(backend.MinLogStd), number(backend.MaxLogStd), number(backend.SquashEpsilon))
}
