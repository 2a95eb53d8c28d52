package cuda

import "hyperdrone/internal/backend"

func (d *device) ResetRows(dst, src, initial, mask backend.Buffer) {
	if dst != src || !mask.Empty() {
		d.sweep("reset_rows", dst.Len(), ptr(dst), ptr(src), ptr(initial), ptr(mask), num(initial.Len()))
	}
}

func (d *device) ResetRowsBackward(gradient, dInitial, mask backend.Buffer, width int) {
	switch {
	case mask.Empty():
	case dInitial.Empty():
		d.sweep("reset_rows", gradient.Len(), ptr(gradient), ptr(gradient), ptr(backend.Buffer{}), ptr(mask), num(width))
	default:
		c := d.columnTilesFor(gradient.Len()/width, width, lanesOf(width, gradient))
		d.sumColumns("reset_rows_backward", c, d.scratch(c.room()), ptr(gradient), ptr(dInitial), ptr(mask))
	}
}

func (d *device) GRUCell(op backend.GRUCell) {
	d.sweep("gru_cell", op.Rows*op.Units, num(op.Units), flag(op.Fast),
		ptr(op.Gates), ptr(op.Hidden), ptr(op.Previous), ptr(op.Next), ptr(op.HiddenN))
}

func (d *device) GRUCellBackward(op backend.GRUCellBackward) {
	d.sweep("gru_cell_backward", op.Rows*op.Units, num(op.Units),
		ptr(op.Gates), ptr(op.HiddenN), ptr(op.Previous), ptr(op.DY), ptr(op.DState), ptr(op.DGates), ptr(op.DHidden))
}

func (d *device) LSTMCell(op backend.LSTMCell) {
	d.sweep("lstm_cell", op.Rows*op.Units, num(op.Units),
		ptr(op.Gates), ptr(op.Hidden), ptr(op.Previous), ptr(op.Cell), ptr(op.Next), ptr(op.CellTanh))
}

func (d *device) LSTMCellBackward(op backend.LSTMCellBackward) {
	d.sweep("lstm_cell_backward", op.Rows*op.Units, num(op.Units),
		ptr(op.Gates), ptr(op.Previous), ptr(op.CellTanh), ptr(op.DY), ptr(op.DState), ptr(op.DCell), ptr(op.DGates))
}
