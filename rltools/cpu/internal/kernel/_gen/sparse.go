package main

import (
	mathbits "math/bits"

	. "github.com/mmcloughlin/avo/build" //nolint:revive,staticcheck // reads as assembly
	"github.com/mmcloughlin/avo/gotypes"
	"github.com/mmcloughlin/avo/ir"
	. "github.com/mmcloughlin/avo/operand" //nolint:revive,staticcheck // reads as assembly
	"github.com/mmcloughlin/avo/reg"
)

const (
	// sparseVectors mirrors kernel.SparseVectors.
	sparseVectors = 8
	// sparseTerms is the most terms of a call: a bit for each fills a register.
	sparseTerms = 64
	lineBytes   = 64
)

// sparseRows computes a row of C at a time, from the rows of B whose factor in A is not zero.
// Each multiply-add loads its own operand, so a term costs an eighth more than in a tile.
type sparseRows struct {
	*isa
	block gotypes.Component
}

func (s *isa) sparse() string {
	return s.function("Sparse", "func(b *Block[float32], resume bool)", func() {
		sparseRows{s, Dereference(Param("b"))}.emit()
	})
}

func (s sparseRows) emit() {
	a, c, rows := word(s.block.Field("A")), word(s.block.Field("C")), word(s.block.Field("Rows"))
	aStride, cStride := stride(s.block.Field("ARowStride")), stride(s.block.Field("CStride"))
	// A row is whole vectors and a last one of 1 to lanes terms.
	whole := word(s.block.Field("Depth"))
	DECQ(whole)
	count := duplicate(whole)
	ANDQ(U8(s.lanes-1), count)
	SUBQ(count, whole)
	INCQ(count)
	last, next := s.firstLanes(count), GP64()
	s.findTerms(next, duplicate(a), whole, last)
	repeat(rows, func() {
		// The end of a row is mispredicted, which costs little if the next row's terms are known by then.
		terms := duplicate(next)
		CMPQ(rows, U8(1))
		unless(JEQ, func() {
			below := duplicate(a)
			ADDQ(aStride, below)
			s.findTerms(next, below, whole, last)
			s.prefetch(below, aStride, sparseTerms*floatSize)
			s.prefetch(c, cStride, sparseVectors*s.bytes())
			ifNotNil(s.block.Field("Rectified"), func() { s.prefetch(rectifiedRow(s.block, c), cStride, sparseVectors*s.bytes()) })
		})
		sums := s.start(c)
		ifRemainder(terms, func() { s.multiply(sums, a, terms) })
		s.finish(sums, c)
		ADDQ(aStride, a)
		ADDQ(cStride, c)
	})
}

// prefetch asks for the start of the row below row.
func (s sparseRows) prefetch(row, rowStride reg.GPVirtual, bytes int) {
	for at := 0; at < bytes; at += lineBytes {
		PREFETCHT0(Mem{Base: row, Index: rowStride, Scale: 1, Disp: at})
	}
}

// findTerms sets a bit of terms for each element of row that is not zero.
func (s sparseRows) findTerms(terms, row, whole reg.GPVirtual, last *partial) {
	zero, found := s.zero(), newLabel("found")
	if !s.masks {
		CMPQ(address(s.block.Field("Depth")), U8(sparseTerms))
		unless(JNE, func() {
			high := s.packedTerms(at(row).Offset(sparseTerms/2*floatSize), zero)
			SHLQ(U8(sparseTerms/2), high)
			LEAQ(Mem{Base: s.packedTerms(at(row), zero), Index: high, Scale: 1}, terms)
			JMP(found)
		})
	}
	i := duplicate(whole)
	element := Mem{Base: row, Index: i, Scale: floatSize}
	MOVQ(s.differing(s.load(element, last), zero), terms)
	consume(i, s.lanes, func() {
		SHLQ(U8(s.lanes), terms)
		ORQ(s.differing(element, zero), terms)
	})
	place(found)
}

// packedTerms is the quicker way for AVX2 to find them among 32 elements: it narrows comparisons to bytes.
func (s sparseRows) packedTerms(first Mem, zero vector) reg.GPVirtual {
	var v [4]vector
	for i := range v {
		v[i] = s.vector()
		VCMPPS(U8(notEqual), first.Offset(i*s.bytes()), zero, v[i])
	}
	VPACKSSDW(v[1], v[0], v[0])
	VPACKSSDW(v[3], v[2], v[2])
	VPACKSSWB(v[2], v[0], v[0])
	// Packing works within each half of a register, which leaves the groups of four interleaved.
	VPERMD(v[0], s.load(integers(s.lanes, func(lane int) int { return lane/2 + lane%2*4 }), nil), v[0])
	terms := GP64()
	VPMOVMSKB(v[0], terms.As32())
	return terms
}

func (s sparseRows) start(c reg.GPVirtual) []vector {
	sums := make([]vector, sparseVectors)
	for j := range sums {
		sums[j] = s.zero()
	}
	load := func(row reg.GPVirtual) {
		for j, sum := range sums {
			VMOVUPS(at(row).Offset(j*s.bytes()), sum)
		}
	}
	ifNotNil(s.block.Field("Bias"), func() { load(word(s.block.Field("Bias"))) })
	ifTrue(Param("resume"), func() { load(c) })
	return sums
}

func (s sparseRows) multiply(sums []vector, a, terms reg.GPVirtual) {
	b, top, done := word(s.block.Field("B")), newLabel("term"), newLabel("done")
	rowBytes := sparseVectors * s.bytes()
	advance(rowBytes/2, b) // from the middle of a row, displacements take one byte
	Instruction(&ir.Instruction{Opcode: "PCALIGN", Operands: []Op{U8(lineBytes)}})
	place(top)
	for i := range s.sparseUnroll {
		if i > 0 {
			JEQ(done)
		}
		k, rest := GP64(), GP64()
		TZCNTQ(terms, k) // runs as BSF on a processor that lacks it
		left := s.broadcast(Mem{Base: a, Index: k, Scale: floatSize})
		SHLQ(U8(mathbits.TrailingZeros(uint(rowBytes))), k)
		ADDQ(b, k)
		for j, sum := range sums {
			VFMADD231PS(at(k).Offset(j*s.bytes()-rowBytes/2), left, sum)
		}
		LEAQ(at(terms).Offset(-1), rest)
		ANDQ(rest, terms)
	}
	JNE(top)
	place(done)
}

func (s sparseRows) finish(sums []vector, c reg.GPVirtual) {
	ifTrue(s.block.Field("Accumulate"), func() {
		for j, sum := range sums {
			VADDPS(at(c).Offset(j*s.bytes()), sum, sum)
		}
	})
	ifTrue(s.block.Field("ReLU"), func() { s.rectify(s.lanes, sums...) })
	s.throughReLU(s.block, c, func(row reg.GPVirtual, apply func(sum, rectified vector)) {
		for j, sum := range sums {
			apply(sum, s.load(at(row).Offset(j*s.bytes()), nil))
		}
	})
	for j, sum := range sums {
		VMOVUPS(sum, at(c).Offset(j*s.bytes()))
	}
}
