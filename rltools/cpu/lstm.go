package cpu

import (
	"hyperdrone/internal/backend"
	"hyperdrone/rltools/cpu/internal/kernel"
)

func (d *device[T]) LSTMCell(op backend.LSTMCell) {
	size := op.Rows * op.Units
	d.kernels.LSTM(kernel.LSTM[T]{
		Rows: op.Rows, Units: op.Units,
		Gates:    backend.First[T](op.Gates, 4*size),
		Hidden:   backend.First[T](op.Hidden, 4*size),
		Previous: backend.First[T](op.Previous, size),
		Cell:     backend.First[T](op.Cell, size),
		Next:     backend.First[T](op.Next, size),
		CellTanh: backend.First[T](op.CellTanh, size),
	})
}

func (d *device[T]) LSTMCellBackward(op backend.LSTMCellBackward) {
	size := op.Rows * op.Units
	d.kernels.LSTMBackward(kernel.LSTMBackward[T]{
		Rows: op.Rows, Units: op.Units,
		Gates:    backend.First[T](op.Gates, 4*size),
		Previous: backend.First[T](op.Previous, size),
		CellTanh: backend.First[T](op.CellTanh, size),
		DY:       backend.First[T](op.DY, size),
		DState:   backend.First[T](op.DState, size),
		DCell:    backend.First[T](op.DCell, size),
		DGates:   backend.First[T](op.DGates, 4*size),
	})
}
