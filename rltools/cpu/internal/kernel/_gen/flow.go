package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build" //nolint:revive,staticcheck // reads as assembly
	"github.com/mmcloughlin/avo/gotypes"
	. "github.com/mmcloughlin/avo/operand" //nolint:revive,staticcheck // reads as assembly
	"github.com/mmcloughlin/avo/reg"
)

var labels int // in the current function

// function emits a function around body and returns its name.
func (s *isa) function(name, signature string, body func()) string {
	labels = 0
	TEXT(s.name+name, NOSPLIT, signature)
	Pragma("noescape")
	body()
	VZEROUPPER()
	RET()
	return s.name + name
}

func newLabel(purpose string) LabelRef {
	labels++
	return LabelRef(fmt.Sprintf("%s%d", purpose, labels))
}

func place(l LabelRef) { Label(string(l)) }

// unless emits body, to be skipped if the jump is taken.
func unless(jump func(Op), body func()) {
	end := newLabel("skip")
	jump(end)
	body()
	place(end)
}

func ifBit(r reg.GPVirtual, bits int, body func()) {
	TESTB(U8(bits), r.As8())
	unless(JEQ, body)
}

func ifTrue(flag gotypes.Component, body func()) {
	CMPB(address(flag), U8(0))
	unless(JEQ, body)
}

func ifNotNil(pointer gotypes.Component, body func()) {
	CMPQ(address(pointer), U8(0))
	unless(JEQ, body)
}

// repeat runs body count times, at least once, and leaves count at zero.
func repeat(count reg.GPVirtual, body func()) {
	top := newLabel("loop")
	place(top)
	body()
	DECQ(count)
	JNE(top)
}

// consume runs body once for each step that left holds, and leaves the remainder in left.
func consume(left reg.GPVirtual, step int, body func()) {
	SUBQ(U32(step), left)
	unless(JLT, func() {
		top := newLabel("loop")
		place(top)
		body()
		SUBQ(U32(step), left)
		JGE(top)
	})
	ADDQ(U32(step), left)
}

// ifRemainder follows consume, and emits body for when something is left.
func ifRemainder(left reg.GPVirtual, body func()) {
	TESTQ(left, left)
	unless(JEQ, body)
}

func advance(bytes int, pointers ...reg.GPVirtual) {
	for _, p := range pointers {
		ADDQ(U32(bytes), p)
	}
}

func address(c gotypes.Component) Mem {
	resolved, err := c.Resolve()
	check(err)
	return resolved.Addr
}

// word loads an integer or a pointer.
func word(c gotypes.Component) reg.GPVirtual {
	r := GP64()
	Load(c, r)
	return r
}

func read64(m Mem) reg.GPVirtual {
	r := GP64()
	MOVQ(m, r)
	return r
}

// stride loads a number of floats as bytes.
func stride(c gotypes.Component) reg.GPVirtual {
	r := word(c)
	SHLQ(U8(2), r)
	return r
}

func duplicate(r reg.GPVirtual) reg.GPVirtual {
	d := GP64()
	MOVQ(r, d)
	return d
}

// rowAddresses reaches up to eight rows from one pointer.
type rowAddresses struct {
	multiples map[int]reg.GPVirtual // the odd multiples of the stride
}

func newRowAddresses(stride reg.GPVirtual, rows int) rowAddresses {
	r := rowAddresses{map[int]reg.GPVirtual{1: stride}}
	for odd := 3; odd < rows; odd += 2 {
		r.multiples[odd] = GP64()
		LEAQ(Mem{Base: r.multiples[odd-2], Index: stride, Scale: 2}, r.multiples[odd])
	}
	return r
}

func (r rowAddresses) at(base reg.GPVirtual, row int) Mem {
	if row == 0 {
		return Mem{Base: base}
	}
	scale := row & -row
	return Mem{Base: base, Index: r.multiples[row/scale], Scale: uint8(scale)}
}

// skip moves base on by a number of rows.
func (r rowAddresses) skip(base reg.GPVirtual, rows int) {
	if rows > 1 {
		LEAQ(r.at(base, rows-1), base)
	}
	ADDQ(r.multiples[1], base)
}
