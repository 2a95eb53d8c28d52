package main

import (
	. "github.com/mmcloughlin/avo/build"   //nolint:revive,staticcheck // reads as assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:revive,staticcheck // reads as assembly
	"github.com/mmcloughlin/avo/reg"
)

// rowSums is how many independent sums keep two multiply-add units busy at four cycles' latency.
const rowSums = 8

// rowKernel is the product of one row and a matrix, in chunks of up to rowSums vectors of y.
type rowKernel struct {
	*isa
	y, w, bias reg.GPVirtual // at the current chunk
	left       reg.GPVirtual // columns to go
}

func (s *isa) row() string {
	return s.function("Row", "func(y, x, w, bias *float32, in, out int, relu bool)", func() {
		r := rowKernel{s, word(Param("y")), word(Param("w")), word(Param("bias")), word(Param("out"))}
		done := newLabel("done")
		r.tryNarrow(done)
		consume(r.left, rowSums*s.lanes, func() {
			r.chunk(rowSums, false)
			advance(rowSums*s.bytes(), r.y, r.w, r.bias)
		})
		ifRemainder(r.left, func() { r.lastChunk(1, rowSums, done) })
		place(done)
	})
}

// lastChunk finds the width, from fewest to most vectors, by bisection.
func (r *rowKernel) lastChunk(fewest, most int, done LabelRef) {
	if fewest < most {
		middle := (fewest + most) / 2
		CMPQ(r.left, U32(middle*r.lanes))
		unless(JGT, func() { r.lastChunk(fewest, middle, done) })
		r.lastChunk(middle+1, most, done)
		return
	}
	if most < rowSums {
		TESTB(U8(r.lanes-1), r.left.As8())
		unless(JNE, func() {
			r.chunk(most, false)
			JMP(done)
		})
	}
	r.chunk(most, true)
	JMP(done)
}

// chunk computes some vectors of y. If they are few, consecutive terms go to separate sets of sums.
func (r *rowKernel) chunk(vectors int, ragged bool) {
	parts := make([]*partial, vectors)
	if ragged {
		ANDQ(U8(r.lanes-1), r.left)
		parts[vectors-1] = r.firstLanes(r.left)
	}
	column := func(row reg.GPVirtual, j int) Mem { return Mem{Base: row, Disp: j * r.bytes()} }
	sets := make([][]vector, (rowSums+vectors/2)/vectors)
	for i := range sets {
		for range vectors {
			sets[i] = append(sets[i], r.zero())
		}
	}
	x, w, in, step := word(Param("x")), duplicate(r.w), word(Param("in")), stride(Param("out"))
	term := func(i int) {
		left := r.broadcast(Mem{Base: x, Disp: i * floatSize})
		for j, sum := range sets[i] {
			VFMADD231PS(r.loadOperand(column(w, j), parts[j]), left, sum)
		}
		ADDQ(step, w)
	}
	consume(in, len(sets), func() {
		for i := range sets {
			term(i)
		}
		advance(len(sets)*floatSize, x)
	})
	summed := newLabel("summed")
	for i := range len(sets) - 1 {
		DECQ(in)
		JLT(summed)
		term(i)
	}
	place(summed)
	sums := addSets(sets)
	ifNotNil(Param("bias"), func() {
		for j, sum := range sums {
			VADDPS(r.loadOperand(column(r.bias, j), parts[j]), sum, sum)
		}
	})
	ifTrue(Param("relu"), func() { r.rectify(r.lanes, sums...) })
	for j, sum := range sums {
		r.store(sum, column(r.y, j), parts[j], r.left)
	}
}

// addSets adds the sets as a tree, for the shortest latency.
func addSets(sets [][]vector) []vector {
	if len(sets) == 1 {
		return sets[0]
	}
	a, b := addSets(sets[:len(sets)/2]), addSets(sets[len(sets)/2:])
	for j := range a {
		VADDPS(b[j], a[j], a[j])
	}
	return a
}

// tryNarrow takes the products in which whole rows of w fill a vector and x is whole vectors.
func (r *rowKernel) tryNarrow(done LabelRef) {
	CMPQ(r.left, U8(r.lanes))
	unless(JGE, func() {
		in := word(Param("in"))
		TESTB(U8(r.lanes-1), in.As8())
		unless(JNE, func() {
			for out := r.lanes / 2; out >= 1; out /= 2 {
				CMPQ(r.left, U8(out))
				unless(JNE, func() {
					r.narrowProduct(out, in)
					JMP(done)
				})
			}
		})
	})
}

// narrowProduct reads w as one long vector, and repeats each element of x to meet its row.
func (r *rowKernel) narrowProduct(out int, in reg.GPVirtual) {
	sets, spreads := make([][]vector, out), make([]vector, out)
	for i := range sets {
		sets[i] = []vector{r.zero()}
		if out > 1 {
			spreads[i] = r.load(integers(r.lanes, func(lane int) int { return (i*r.lanes + lane) / out }), nil)
		}
	}
	x := word(Param("x"))
	consume(in, r.lanes, func() {
		xs := r.load(Mem{Base: x}, nil)
		for i, set := range sets {
			left := xs
			if out > 1 {
				left = r.vector()
				VPERMPS(xs, spreads[i], left)
			}
			VFMADD231PS(Mem{Base: r.w, Disp: i * r.bytes()}, left, set[0])
		}
		advance(r.bytes(), x)
		advance(out*r.bytes(), r.w)
	})
	sum := addSets(sets)[0]
	r.fold(sum, out, VADDPS)
	result := narrow(sum, out)
	ifNotNil(Param("bias"), func() {
		bias := narrow(r.vector(), out)
		moveLanes(out, Mem{Base: r.bias}, bias)
		VADDPS(bias, result, result)
	})
	ifTrue(Param("relu"), func() { r.rectify(out, sum) })
	moveLanes(out, result, Mem{Base: r.y})
}
