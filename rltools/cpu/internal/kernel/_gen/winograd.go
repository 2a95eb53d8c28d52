package main

import (
	. "github.com/mmcloughlin/avo/build"   //nolint:revive,staticcheck // reads as assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:revive,staticcheck // reads as assembly
)

func (s *isa) winograd() string {
	return transforms(func(name string, m matrix, to direction) string {
		return s.function(name, transformSignature, func() { s.transform(m, to) })
	})
}

// transform computes one row of the result at a time, reading its operands afresh: a whole square
// would not fit in AVX2's registers.
func (s *isa) transform(m matrix, to direction) {
	field := Dereference(Param("t")).Field
	points, cellOffset, pointStride := word(field("Points")), GP64(), stride(field("PointStride"))
	XORQ(cellOffset, cellOffset)
	side, rowStride := max(len(m), len(m[0])), GP64()
	IMUL3Q(U8(side), pointStride, rowStride)
	pointRows, pointColumns := newRowAddresses(rowStride, side), newRowAddresses(pointStride, side)
	point := func(i, j int) Mem {
		if i == 0 {
			return pointColumns.at(points, j)
		}
		row := GP64()
		LEAQ(pointRows.at(points, i), row)
		return pointColumns.at(row, j)
	}
	cell := func(i, j int) Mem {
		return Mem{Base: word(field("Cells").Index(i*min(len(m), len(m[0])) + j)), Index: cellOffset, Scale: 1}
	}
	source, target := point, cell
	if to == setPoints {
		source, target = cell, point
	}
	repeat(word(field("Count")), func() {
		s.sweepBy([]int{1}, word(field("Channels")), streams{points, cellOffset}, func(v *vectors) {
			for i, left := range m {
				row := make([]value, len(left))
				for j := range row {
					row[j] = v.combine(left, func(k int) value { return v.read(source(k, j)) })
				}
				for j, right := range m {
					result, place := v.combine(right, func(k int) value { return row[k] }), target(i, j)
					switch to {
					case setRectifiedCells:
						result = v.atLeast(result, v.zeros())
					case addToCells:
						result = v.add(result, v.read(place))
					}
					v.write(result, place)
				}
			}
		})
		for i, step := range []string{"PointStep", "CellStep"} {
			gap, pointer := word(field(step)), streams{points, cellOffset}[i]
			SUBQ(address(field("Channels")), gap)
			LEAQ(Mem{Base: pointer, Index: gap, Scale: floatSize}, pointer)
		}
	})
}
