package main

import (
	. "github.com/mmcloughlin/avo/build"   //nolint:revive,staticcheck // reads as assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:revive,staticcheck // reads as assembly
	"github.com/mmcloughlin/avo/reg"
)

// gateBlocks addresses the blocks r, z and n of a row, from a pointer into block r.
type gateBlocks struct{ bytes reg.GPVirtual }

func (g gateBlocks) z(r reg.GPVirtual) Mem { return Mem{Base: r, Index: g.bytes, Scale: 1} }
func (g gateBlocks) n(r reg.GPVirtual) Mem { return Mem{Base: r, Index: g.bytes, Scale: 2} }

// nextRow moves pointers from the end of block r to the start of the next row.
func (g gateBlocks) nextRow(pointers ...reg.GPVirtual) {
	for _, p := range pointers {
		LEAQ(g.n(p), p)
	}
}

// gru makes two sweeps, over r and z and then over n: one chain through all three would be too
// long for the processor to overlap with the next.
func (s *isa) gru(name string, gate, candidate formula) string {
	return s.function(name, "func(c GRU[float32])", func() {
		c := Param("c")
		blocks := gateBlocks{stride(c.Field("Units"))}
		gates, hidden := word(c.Field("Gates")), word(c.Field("Hidden"))
		repeat(word(c.Field("Rows")), func() {
			both := word(c.Field("Units"))
			ADDQ(both, both)
			s.sweepLong(both, streams{gates, hidden}, func(v *vectors) {
				v.write(gate(v, v.add(v.read(at(gates)), v.read(at(hidden)))), at(gates))
			})
			ADDQ(blocks.bytes, gates)
			ADDQ(blocks.bytes, hidden)
		})
		gates, hidden = word(c.Field("Gates")), word(c.Field("Hidden"))
		previous, next, hiddenN := word(c.Field("Previous")), word(c.Field("Next")), word(c.Field("HiddenN"))
		repeat(word(c.Field("Rows")), func() {
			s.sweepLong(word(c.Field("Units")), streams{gates, hidden, previous, next, hiddenN}, func(v *vectors) {
				cn := v.read(blocks.n(hidden))
				ifNotNil(c.Field("HiddenN"), func() { v.write(cn, at(hiddenN)) })
				n := candidate(v, v.mulAdd(v.read(at(gates)), cn, v.read(blocks.n(gates))))
				v.write(n, blocks.n(gates))
				z := v.read(blocks.z(gates))
				v.write(v.mulAdd(v.sub(number(1), z), n, v.mul(z, v.read(at(previous)))), at(next))
			})
			blocks.nextRow(gates, hidden)
		})
	})
}

// gruStep is gru for a single row, where there is no next chain to overlap with, in one sweep.
func (s *isa) gruStep(name string, gate, candidate formula) string {
	return s.function(name, "func(y, state, gates, hidden *float32, units int)", func() {
		blocks := gateBlocks{stride(Param("units"))}
		y, state, gates, hidden := word(Param("y")), word(Param("state")), word(Param("gates")), word(Param("hidden"))
		s.sweep(word(Param("units")), streams{y, state, gates, hidden}, func(v *vectors) {
			r := gate(v, v.add(v.read(at(gates)), v.read(at(hidden))))
			z := gate(v, v.add(v.read(blocks.z(gates)), v.read(blocks.z(hidden))))
			n := candidate(v, v.mulAdd(r, v.read(blocks.n(hidden)), v.read(blocks.n(gates))))
			next := v.mulAdd(v.sub(number(1), z), n, v.mul(z, v.read(at(state))))
			v.write(next, at(y))
			v.write(next, at(state))
		})
	})
}

func (s *isa) gruBackward() string {
	return s.function("GRUBackward", "func(c GRUBackward[float32])", func() {
		c := Param("c")
		blocks := gateBlocks{stride(c.Field("Units"))}
		gates, hiddenN, previous := word(c.Field("Gates")), word(c.Field("HiddenN")), word(c.Field("Previous"))
		dy, dState := word(c.Field("DY")), word(c.Field("DState"))
		dGates, dHidden := word(c.Field("DGates")), word(c.Field("DHidden"))
		repeat(word(c.Field("Rows")), func() {
			s.sweep(word(c.Field("Units")), streams{gates, hiddenN, previous, dy, dState, dGates, dHidden}, func(v *vectors) {
				dNext, z := v.add(v.read(at(dy)), v.read(at(dState))), v.read(blocks.z(gates))
				dCandidate := v.mul(dNext, v.sub(number(1), z))
				v.write(v.mul(dNext, z), at(dState))
				n := v.read(blocks.n(gates))
				dZ := v.mul(v.mul(dCandidate, z), v.sub(v.read(at(previous)), n))
				v.write(dZ, blocks.z(dGates))
				v.write(dZ, blocks.z(dHidden))
				dN, r := v.mul(dCandidate, tanhSlope(v, n)), v.read(at(gates))
				v.write(dN, blocks.n(dGates))
				v.write(v.mul(dN, r), blocks.n(dHidden))
				dR := v.mul(v.mul(dN, sigmoidSlope(v, r)), v.read(at(hiddenN)))
				v.write(dR, at(dGates))
				v.write(dR, at(dHidden))
			})
			blocks.nextRow(gates, dGates, dHidden)
			gap := stride(c.Field("Gap"))
			ADDQ(gap, dGates)
			ADDQ(gap, dHidden)
		})
	})
}
