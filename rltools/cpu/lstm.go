package cpu

import (
	"hyperdrone/rltools"
	"hyperdrone/rltools/internal/backend"
)

// blocks cuts one row of LSTM gates into i, f, g and o.
func blocks[T rltools.Float](gates []T, row, units int) (i, f, g, o []T) {
	gates = gates[4*row*units:]
	return gates[:units], gates[units:][:units], gates[2*units:][:units], gates[3*units:][:units]
}

func (d *device[T]) LSTMCell(op backend.LSTMCell) {
	units, size := op.Units, op.Rows*op.Units
	gates, cellTanh := operand[T](op.Gates, 4*size), operand[T](op.CellTanh, size)
	previous, cell, next := operand[T](op.Previous, size), operand[T](op.Cell, size), operand[T](op.Next, size)
	sigmoid, tanh := d.kernels.Activate[rltools.Sigmoid], d.kernels.Activate[rltools.Tanh]
	d.kernels.Blend(gates, operand[T](op.Hidden, 4*size), 1, 1)
	for row := range op.Rows {
		i, f, g, o := blocks(gates, row, units)
		sigmoid(i[:2*units], i[:2*units]) // f follows i
		tanh(g, g)
		sigmoid(o, o)
		before, after := previous[row*units:][:units], cell[row*units:][:units]
		for j := range after {
			after[j] = f[j]*before[j] + i[j]*g[j]
		}
	}
	tanh(cellTanh, cell)
	for row := range op.Rows {
		_, _, _, o := blocks(gates, row, units)
		for j, gate := range o {
			next[row*units+j] = gate * cellTanh[row*units+j]
		}
	}
}

func (d *device[T]) LSTMCellBackward(op backend.LSTMCellBackward) {
	units, size := op.Units, op.Rows*op.Units
	previous, cellTanh := operand[T](op.Previous, size), operand[T](op.CellTanh, size)
	dy, dState, dCell := operand[T](op.DY, size), operand[T](op.DState, size), operand[T](op.DCell, size)
	for row := range op.Rows {
		i, f, g, o := blocks(operand[T](op.Gates, 4*size), row, units)
		di, df, dg, do := blocks(operand[T](op.DGates, 4*size), row, units)
		for j := range units {
			at := row*units + j
			dNext, squashed := dy[at]+dState[at], cellTanh[at]
			dc := dCell[at] + dNext*o[j]*(1-squashed*squashed)
			di[j] = dc * g[j] * i[j] * (1 - i[j])
			df[j] = dc * previous[at] * f[j] * (1 - f[j])
			dg[j] = dc * i[j] * (1 - g[j]*g[j])
			do[j] = dNext * squashed * o[j] * (1 - o[j])
			dCell[at] = dc * f[j]
		}
	}
}
