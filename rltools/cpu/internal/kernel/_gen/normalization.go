package main

import (
	. "github.com/mmcloughlin/avo/build"   //nolint:revive,staticcheck // reads as assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:revive,staticcheck // reads as assembly
	"github.com/mmcloughlin/avo/reg"
)

const (
	sumsSignature    = "func(s Sums[float32])"
	rescaleSignature = "func(r Rescale[float32])"
	doubleSize       = 8
)

func (s *isa) columnSums() string {
	return s.function("ColumnSums", sumsSignature, func() {
		field := Param("s").Field
		aTop, bTop, centreA, centreB := word(field("A")), word(field("B")), word(field("CentreA")), word(field("CentreB"))
		firstOut, secondOut, step := word(field("First")), word(field("Second")), stride(field("Stride"))
		s.sweep(word(field("Columns")), streams{aTop, bTop, centreA, centreB}, func(v *vectors) {
			first, second, ca, cb := v.zeros(), v.zeros(), v.read(at(centreA)), v.read(at(centreB))
			row := GP64()
			XORQ(row, row)
			repeat(word(field("Rows")), func() {
				a := v.sub(v.read(Mem{Base: aTop, Index: row, Scale: 1}), ca)
				v.update(VADDPS, first, a)
				v.addProduct(second, a, v.sub(v.read(Mem{Base: bTop, Index: row, Scale: 1}), cb))
				ADDQ(step, row)
			})
			s.addToDoubles(first, firstOut)
			s.addToDoubles(second, secondOut)
		})
	})
}

// addToDoubles adds whole vectors to the float64s at out, and moves out past them.
func (s *isa) addToDoubles(x value, out reg.GPVirtual) {
	for i, r := range x.registers {
		for j, half := range []vector{r, s.upperHalf(r, s.lanes)} {
			wide, m := s.vector(), at(out).Offset((2*i+j)*s.bytes())
			VCVTPS2PD(narrow(half, s.lanes/2), wide)
			VADDPD(m, wide, wide)
			VMOVUPD(wide, m)
		}
	}
	advance(2*len(x.registers)*s.bytes(), out)
}

func (s *isa) rowSums() string {
	return s.function("RowSums", sumsSignature, func() {
		field := Param("s").Field
		aRow, bRow, centreA, centreB := word(field("A")), word(field("B")), word(field("CentreA")), word(field("CentreB"))
		firstOut, secondOut, step := word(field("First")), word(field("Second")), stride(field("Stride"))
		repeat(word(field("Rows")), func() {
			widest := &vectors{isa: s, count: s.interleave}
			first, second, ca, cb := widest.zeros(), widest.zeros(), s.broadcast(at(centreA)), s.broadcast(at(centreB))
			a, b := duplicate(aRow), duplicate(bRow)
			s.sweep(word(field("Columns")), streams{a, b}, func(v *vectors) {
				difference := v.inside(v.sub(v.read(at(a)), v.same(ca)))
				v.update(VADDPS, first, difference)
				v.addProduct(second, difference, v.inside(v.sub(v.read(at(b)), v.same(cb))))
			})
			s.addToDouble(first, firstOut)
			s.addToDouble(second, secondOut)
			ADDQ(step, aRow)
			ADDQ(step, bRow)
			advance(floatSize, centreA, centreB)
		})
	})
}

// addToDouble adds all lanes of x, which it destroys, to the float64 at out, and moves out past it.
func (s *isa) addToDouble(x value, out reg.GPVirtual) {
	total := x.registers[0]
	for _, r := range x.registers[1:] {
		VADDPS(r, total, total)
	}
	s.fold(total, 1, VADDPS)
	VCVTSS2SD(total.AsX(), total.AsX(), total.AsX())
	VADDSD(at(out), total.AsX(), total.AsX())
	VMOVSD(total.AsX(), at(out))
	advance(doubleSize, out)
}

// rescale emits a loop for each ending, so that none tests a flag.
func (s *isa) rescale(name string, byRow bool) string {
	return s.function(name, rescaleSignature, func() {
		field, end := Param("r").Field, newLabel("end")
		ifNotNil(field("G"), func() {
			s.rescaleLoop(byRow, true, false)
			JMP(end)
		})
		ifTrue(field("ReLU"), func() {
			s.rescaleLoop(byRow, false, true)
			JMP(end)
		})
		s.rescaleLoop(byRow, false, false)
		place(end)
	})
}

func (s *isa) rescaleLoop(byRow, withG, rectified bool) {
	const centre, scale, shift, gain = 0, 1, 2, 3
	field := Param("r").Field
	matrices := streams{word(field("Y")), word(field("X"))}
	coefficients := streams{word(field("Centre")), word(field("Scale")), word(field("Shift"))}
	if withG {
		matrices, coefficients = append(matrices, word(field("G"))), append(coefficients, word(field("Gain")))
	}
	rowBytes, zero := stride(field("Columns")), s.zero()
	repeat(word(field("Rows")), func() {
		var shared []vector
		if byRow {
			for _, p := range coefficients {
				shared = append(shared, s.broadcast(at(p)))
			}
			advance(floatSize, coefficients...)
		}
		column := GP64()
		XORQ(column, column)
		here := func(p reg.GPVirtual) Mem { return Mem{Base: p, Index: column, Scale: 1} }
		s.sweep(word(field("Columns")), streams{column}, func(v *vectors) {
			coefficient := func(i int) value {
				if byRow {
					return v.same(shared[i])
				}
				return v.read(here(coefficients[i]))
			}
			y := v.mulAdd(v.sub(v.read(here(matrices[1])), coefficient(centre)), coefficient(scale), coefficient(shift))
			if withG {
				v.addProduct(y, v.read(here(matrices[2])), coefficient(gain))
			}
			if rectified {
				y = v.atLeast(y, v.same(zero))
			}
			v.write(y, here(matrices[0]))
		})
		for _, p := range matrices {
			ADDQ(rowBytes, p)
		}
	})
}
