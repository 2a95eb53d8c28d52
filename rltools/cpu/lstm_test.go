package cpu

import (
	"math"
	"testing"

	"hyperdrone/internal/backend"
)

func TestLSTMCell(t *testing.T) {
	const rows = 2
	eachDevice(t, func(r *rig) {
		r.eachLength(func(units int) {
			size := rows * units
			gates, a := r.uniform(4*size, -2, 2)
			hidden, b := r.uniform(4*size, -2, 2)
			previous, before := r.uniform(size, -2, 2)
			op := backend.LSTMCell{Rows: rows, Units: units, Gates: gates, Hidden: hidden, Previous: previous, Cell: previous, Next: r.blank(size), CellTanh: r.blank(size)}
			if units%2 == 0 {
				op.Cell = r.blank(size)
			}
			r.LSTMCell(op)
			r.expect(units, gates, 4, func(i int) (float64, float64) {
				if i/units%4 == 2 {
					return math.Tanh(a[i] + b[i]), 1
				}
				return logistic(a[i] + b[i]), 1
			})
			got, cell := r.read(gates), r.read(op.Cell)
			gate := func(block, i int) float64 { return got[(i/units*4+block)*units+i%units] }
			r.expect(units, op.Cell, 2, func(i int) (float64, float64) {
				return dot(gate(1, i)*before[i], 1, func(int) float64 { return gate(0, i) * gate(2, i) })
			})
			r.expect(units, op.CellTanh, valueULPs, func(i int) (float64, float64) { return math.Tanh(cell[i]), math.Tanh(cell[i]) })
			r.expect(units, op.Next, valueULPs+1, func(i int) (float64, float64) { return gate(3, i) * math.Tanh(cell[i]), math.Tanh(cell[i]) })
		})
	})
}

func TestLSTMCellBackward(t *testing.T) {
	const rows = 2
	eachDevice(t, func(r *rig) {
		r.eachLength(func(units int) {
			size := rows * units
			gates, values := r.uniform(4*size, 0, 1)
			previous, before := r.uniform(size, -1, 1)
			cellTanh, squashed := r.uniform(size, -1, 1)
			dy, dys := r.uniform(size, -1, 1)
			dState, dStates := r.uniform(size, -1, 1)
			dCell, dCells := r.uniform(size, -1, 1)
			dGates := r.blank(4 * size)
			r.LSTMCellBackward(backend.LSTMCellBackward{
				Rows: rows, Units: units, Gates: gates, Previous: previous, CellTanh: cellTanh, DY: dy, DState: dState, DCell: dCell, DGates: dGates,
			})
			// gradients returns those of the four gates' inputs, and of the previous cell.
			gradients := func(at int) [5]float64 {
				row := values[at/units*4*units+at%units:]
				i, f, g, o := row[0], row[units], row[2*units], row[3*units]
				dh := dys[at] + dStates[at]
				dc := dCells[at] + dh*o*(1-squashed[at]*squashed[at])
				return [5]float64{dc * g * (i - i*i), dc * before[at] * (f - f*f), dc * i * (1 - g*g), dh * squashed[at] * (o - o*o), dc * f}
			}
			r.expect(units, dGates, 8, func(i int) (float64, float64) { return gradients(i/(4*units)*units + i%units)[i/units%4], 1 })
			r.expect(units, dCell, 8, func(i int) (float64, float64) { return gradients(i)[4], 1 })
		})
	})
}
