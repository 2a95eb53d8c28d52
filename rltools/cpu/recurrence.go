package cpu

import (
	"hyperdrone/internal/backend"
	"hyperdrone/rltools/cpu/internal/kernel"
)

func (d *device[T]) ResetRows(dst, src, initial, mask backend.Buffer) {
	out, fresh, flags := backend.Host[T](dst), backend.Host[T](initial), backend.Host[T](mask)
	width := len(fresh)
	if src.Empty() {
		for at := 0; at < len(out); at += width {
			copy(out[at:at+width], fresh)
		}
		return
	}
	copy(out, operand[T](src, len(out)))
	if len(flags) == 0 {
		return
	}
	for row, set := range flags[:len(out)/width] {
		if set != 0 {
			copy(out[row*width:], fresh)
		}
	}
}

func (d *device[T]) ResetRowsBackward(gradient, dInitial, mask backend.Buffer, width int) {
	if mask.Empty() {
		return
	}
	rows, sum := backend.Host[T](gradient), optional[T](dInitial, width)
	for i, set := range operand[T](mask, len(rows)/width) {
		if set == 0 {
			continue
		}
		row := rows[i*width : (i+1)*width]
		if sum != nil {
			d.kernels.Blend(sum, row, 1, 1)
		}
		clear(row)
	}
}

func (d *device[T]) GRUCell(op backend.GRUCell) { d.gruCell(&op) }

func (d *device[T]) gruCell(op *backend.GRUCell) {
	size := op.Rows * op.Units
	cell := kernel.GRU[T]{
		Rows: op.Rows, Units: op.Units,
		Gates:    backend.First[T](op.Gates, 3*size),
		Hidden:   backend.First[T](op.Hidden, 3*size),
		Previous: backend.First[T](op.Previous, size),
		Next:     backend.First[T](op.Next, size),
	}
	if !op.HiddenN.Empty() {
		cell.HiddenN = backend.First[T](op.HiddenN, size)
	}
	if op.Fast {
		d.kernels.FastGRU(cell)
	} else {
		d.kernels.GRU(cell)
	}
}

func (d *device[T]) GRUCellBackward(op backend.GRUCellBackward) {
	size := op.Rows * op.Units
	d.kernels.GRUBackward(kernel.GRUBackward[T]{
		Rows: op.Rows, Units: op.Units,
		Gates:    backend.First[T](op.Gates, 3*size),
		HiddenN:  backend.First[T](op.HiddenN, size),
		Previous: backend.First[T](op.Previous, size),
		DY:       backend.First[T](op.DY, size),
		DState:   backend.First[T](op.DState, size),
		DGates:   backend.First[T](op.DGates, 3*size),
		DHidden:  backend.First[T](op.DHidden, 3*size),
	})
}
