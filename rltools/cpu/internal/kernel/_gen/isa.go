package main

import (
	. "github.com/mmcloughlin/avo/build"   //nolint:revive,staticcheck // reads as assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:revive,staticcheck // reads as assembly
	"github.com/mmcloughlin/avo/reg"
)

const floatSize = 4

// isa is a vector instruction set. This file holds every instruction that differs between them.
type isa struct {
	name  string
	lanes int
	masks bool // has mask registers
	// tileRows is the height of a tile that is 1, 2... vectors wide.
	tileRows []int
	// dotSums is the most dot products in flight.
	dotSums int
	// interleave is how many vectors an elementwise loop takes at once, to hide latency.
	interleave int
	// sparseUnroll is the terms in Sparse's loop. A row that takes no branch until its end is 4% faster on Zen 3.
	sparseUnroll int
}

var instructionSets = map[string]*isa{
	"avx2":   {name: "avx2", lanes: 8, tileRows: []int{8, 6}, dotSums: 8, interleave: 2, sparseUnroll: sparseTerms},
	"avx512": {name: "avx512", lanes: 16, masks: true, tileRows: []int{8, 8, 6, 6}, dotSums: 16, interleave: 4, sparseUnroll: 1},
}

type vector = reg.VecVirtual

func (s *isa) bytes() int { return s.lanes * floatSize }

func (s *isa) vector() vector {
	if s.lanes == 16 {
		return ZMM()
	}
	return YMM()
}

func (s *isa) zero() vector {
	v := s.vector()
	VXORPS(v, v, v)
	return v
}

func (s *isa) broadcast(m Mem) vector {
	v := s.vector()
	VBROADCASTSS(m, v)
	return v
}

// partial selects the first lanes of a vector. A nil *partial stands for all of them.
type partial struct{ mask reg.Register }

// firstLanes selects count lanes, fewer than a whole vector.
func (s *isa) firstLanes(count reg.GPVirtual) *partial {
	if s.masks {
		bits, mask := GP32(), K()
		XORL(bits, bits)
		BTSL(count.As32(), bits)
		DECL(bits)
		KMOVW(bits, mask)
		return &partial{mask}
	}
	mask := s.vector()
	VMOVD(count.As32(), mask.AsX())
	VPBROADCASTD(mask.AsX(), mask)
	VPCMPGTD(integers(s.lanes, func(lane int) int { return lane }), mask, mask)
	return &partial{mask}
}

// load reads a vector. Lanes outside p are zero, and their memory is not touched.
func (s *isa) load(m Mem, p *partial) vector {
	v := s.vector()
	switch {
	case p == nil:
		VMOVUPS(m, v)
	case s.masks:
		VMOVUPS_Z(m, p.mask, v)
	default:
		VMASKMOVPS(m, p.mask, v)
	}
	return v
}

// only returns v with zeros outside p.
func (s *isa) only(v vector, p *partial) vector {
	if p == nil {
		return v
	}
	r := s.vector()
	if s.masks {
		VMOVAPS_Z(v, p.mask, r)
	} else {
		VANDPS(p.mask, v, r)
	}
	return r
}

// loadOperand is load for an instruction that can read memory by itself.
func (s *isa) loadOperand(m Mem, p *partial) Op {
	if p == nil {
		return m
	}
	return s.load(m, p)
}

// store writes a vector. count is the number of lanes in p; only its bits below lanes matter.
func (s *isa) store(v vector, m Mem, p *partial, count reg.GPVirtual) {
	switch {
	case p == nil:
		VMOVUPS(v, m)
	case s.masks:
		VMOVUPS(v, p.mask, m)
	default:
		// AVX2's masked store is microcoded on AMD, so this writes four, two and one lanes instead.
		at, rest := GP64(), XMM()
		LEAQ(m, at)
		VMOVAPS(v.AsX(), rest)
		ifBit(count, 4, func() {
			VMOVUPS(rest, Mem{Base: at})
			VEXTRACTF128(U8(1), v, rest)
			advance(4*floatSize, at)
		})
		ifBit(count, 2, func() {
			VMOVSD(rest, Mem{Base: at})
			VUNPCKHPD(rest, rest, rest)
			advance(2*floatSize, at)
		})
		ifBit(count, 1, func() { VMOVSS(rest, Mem{Base: at}) })
	}
}

// The predicates of VCMPPS. All but unordered, notEqual and notLess are false for NaN.
const (
	equal     = 0x00
	unordered = 0x03
	notEqual  = 0x04
	less      = 0x11
	lessEqual = 0x12
	notLess   = 0x15
)

// replaceWhere sets dst to v in the lanes where a and b satisfy the predicate.
func (s *isa) replaceWhere(a vector, predicate uint8, b, v, dst vector) {
	if s.masks {
		mask := K()
		VCMPPS(U8(predicate), b, a, mask)
		VMOVAPS(v, mask, dst)
		return
	}
	mask := s.vector()
	VCMPPS(U8(predicate), b, a, mask)
	VBLENDVPS(mask, v, dst, dst)
}

// differing returns a bit for each lane in which a is not equal to b.
func (s *isa) differing(a Op, b vector) reg.GPVirtual {
	lanes := GP64()
	if s.masks {
		mask := K()
		VCMPPS(U8(notEqual), a, b, mask)
		KMOVW(mask, lanes.As32())
		return lanes
	}
	mask := s.vector()
	VCMPPS(U8(notEqual), a, b, mask)
	VMOVMSKPS(mask, lanes.As32())
	return lanes
}

// insertQuad loads four floats into the given 128-bit part of v. Part 0 clears the others.
func (s *isa) insertQuad(m Mem, part int, v vector) {
	switch {
	case part == 0:
		VMOVUPS(m, v.AsX())
	case s.masks:
		VINSERTF32X4(U8(part), m, v, v)
	default:
		VINSERTF128(U8(part), m, v, v)
	}
}

// upperHalf returns the upper half of v's first lanes floats, in the low lanes of a new register.
func (s *isa) upperHalf(v vector, lanes int) vector {
	half := s.vector()
	switch {
	case lanes == 16:
		VEXTRACTF32X8(U8(1), v.AsZ(), half.AsY())
	case lanes == 8 && s.masks:
		VEXTRACTF32X4(U8(1), v.AsY(), half.AsX())
	case lanes == 8:
		VEXTRACTF128(U8(1), v.AsY(), half.AsX())
	case lanes == 4:
		VUNPCKHPD(v.AsX(), v.AsX(), half.AsX())
	default:
		VMOVSHDUP(v.AsX(), half.AsX())
	}
	return half
}

// narrow names the smallest part of v that holds lanes floats.
func narrow(v vector, lanes int) reg.Register {
	switch {
	case lanes > 8:
		return v.AsZ()
	case lanes > 4:
		return v.AsY()
	default:
		return v.AsX()
	}
}

// fold adds the halves of v with VADDPS or VADDPD, in place, until lanes floats are left.
func (s *isa) fold(v vector, lanes int, add func(...Op)) {
	for n := s.lanes; n > lanes; n /= 2 {
		add(narrow(s.upperHalf(v, n), n/2), narrow(v, n/2), narrow(v, n/2))
	}
}

// moveLanes loads or stores exactly 1, 2, 4 or 8 floats.
func moveLanes(lanes int, from, to Op) {
	switch lanes {
	case 1:
		VMOVSS(from, to)
	case 2:
		VMOVSD(from, to)
	default:
		VMOVUPS(from, to)
	}
}

// rectify sets each register to max(register, 0). VMAXPS returns its first operand, in Go's order,
// when either is NaN.
func (s *isa) rectify(lanes int, registers ...vector) {
	zero := s.zero()
	for _, v := range registers {
		VMAXPS(narrow(v, lanes), narrow(zero, lanes), narrow(v, lanes))
	}
}
