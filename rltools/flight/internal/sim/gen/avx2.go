package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

const vectorBytes = 32

// pointers holds the arguments. R13 points to the spilled values.
var pointers = []string{"AX", "BX", "CX", "DX", "SI", "DI", "R8", "R9", "R10", "R11", "R12", "R14"}

// instruction computes result from operands. Those of a fused multiply-add are the addend and then the factors.
type instruction struct {
	name     string
	result   num
	operands []num
}

var mnemonics = map[operation]string{
	opAdd: "VADDPS", opSub: "VSUBPS", opMul: "VMULPS", opDiv: "VDIVPS", opSqrt: "VSQRTPS",
	opMin: "VMINPS", opMax: "VMAXPS", opLess: "VCMPPS $0x11,", opChoose: "VBLENDVPS",
}

// instructions fuses each product that only one sum uses into that sum.
func (k *kernel) instructions() (code []instruction) {
	list, uses := k.program()
	fused := map[num]bool{}
	for _, n := range list {
		in := instruction{mnemonics[n.op], n, n.operands()}
		fuse := func(name string, addend, product num) bool {
			if product.op != opMul || uses[product] > 1 {
				return false
			}
			in.name, in.operands, fused[product] = name, []num{addend, product.a, product.b}, true
			return true
		}
		switch n.op {
		case opConstant, opLoad:
			continue
		case opAdd:
			_ = fuse("VFMADD231PS", n.a, n.b) || fuse("VFMADD231PS", n.b, n.a)
		case opSub:
			_ = fuse("VFNMADD231PS", n.a, n.b) || fuse("VFMSUB231PS", n.b, n.a)
		}
		code = append(code, in)
	}
	return slices.DeleteFunc(code, func(in instruction) bool { return fused[in.result] })
}

// allocator gives values registers. When it runs out, it spills the value that is needed last.
type allocator struct {
	strings.Builder
	constants *[]float64
	registers [16]num
	// uses holds, for each value, the instructions that have yet to read it.
	uses map[num][]int
	// slots holds the spilled values.
	slots []num
}

func (a *allocator) emit(name string, operands ...string) {
	fmt.Fprintf(a, "\t%s %s\n", name, strings.Join(operands, ", "))
}

func vector(register int) string { return fmt.Sprintf("Y%d", register) }

func (p place) address() string {
	return fmt.Sprintf("%d(%s)", p.index*vectorBytes, pointers[p.argument])
}

// anywhere names a value's register, or else its memory.
func (a *allocator) anywhere(n num) string {
	if r := slices.Index(a.registers[:], n); r >= 0 {
		return vector(r)
	}
	switch n.op {
	case opLoad:
		return n.place.address()
	case opConstant:
		if !slices.Contains(*a.constants, n.value) {
			*a.constants = append(*a.constants, n.value)
		}
		return fmt.Sprintf("constants<>+%d(SB)", slices.Index(*a.constants, n.value)*vectorBytes)
	}
	return fmt.Sprintf("%d(R13)", slices.Index(a.slots, n)*vectorBytes)
}

func (a *allocator) dead(n num) bool { return len(a.uses[n]) == 0 }

// free returns an empty register. It leaves alone those that hold one of keep.
func (a *allocator) free(keep ...num) int {
	best := -1
	for r, n := range a.registers {
		switch {
		case slices.Contains(keep, n):
		case a.dead(n):
			a.registers[r] = nil
			return r
		case best < 0 || a.uses[n][0] > a.uses[a.registers[best]][0]:
			best = r
		}
	}
	n := a.registers[best]
	a.registers[best] = nil
	if n.op != opLoad && n.op != opConstant && !slices.Contains(a.slots, n) {
		slot := slices.IndexFunc(a.slots, func(old num) bool { return a.dead(old) && !slices.Contains(keep, old) })
		if slot < 0 {
			slot, a.slots = len(a.slots), append(a.slots, nil)
		}
		a.slots[slot] = n
		a.emit("VMOVUPS", vector(best), a.anywhere(n))
	}
	return best
}

func (a *allocator) inRegister(n num, keep []num) string {
	if !slices.Contains(a.registers[:], n) {
		r := a.free(keep...)
		a.emit("VMOVUPS", a.anywhere(n), vector(r))
		a.registers[r] = n
	}
	return a.anywhere(n)
}

// compute emits an instruction, and returns the register of its result.
func (a *allocator) compute(in instruction) int {
	x, fused := slices.Clone(in.operands), strings.HasPrefix(in.name, "VF")
	// Only one operand may be in memory, so of two that commute the second should be.
	if last := len(x) - 1; (fused || in.result.op == opAdd || in.result.op == opMul) && !slices.Contains(a.registers[:], x[last-1]) {
		x[last-1], x[last] = x[last], x[last-1]
	}
	var operands []string
	switch {
	case fused:
		factor := a.inRegister(x[1], x)
		operands = []string{a.anywhere(x[2]), factor}
	case len(x) == 3:
		test, otherwise := a.inRegister(x[0], x), a.inRegister(x[2], x)
		operands = []string{test, a.anywhere(x[1]), otherwise}
	case len(x) == 2:
		first := a.inRegister(x[0], x)
		operands = []string{a.anywhere(x[1]), first}
	default:
		operands = []string{a.anywhere(x[0])}
	}
	for _, n := range x {
		a.uses[n] = a.uses[n][1:]
	}
	r := slices.Index(a.registers[:], x[0])
	if r < 0 || !a.dead(x[0]) {
		if r = a.free(x...); fused {
			a.emit("VMOVUPS", a.anywhere(x[0]), vector(r))
		}
	}
	a.emit(in.name, append(operands, vector(r))...)
	a.registers[r] = in.result
	return r
}

// avx2 writes the kernel for eight float32 lanes, and adds the numbers that it needs to constants.
func (k *kernel) avx2(constants *[]float64) string {
	code := k.instructions()
	a := &allocator{constants: constants, uses: map[num][]int{}}
	for i, in := range code {
		for _, n := range in.operands {
			a.uses[n] = append(a.uses[n], i)
		}
	}
	for i, name := range k.names {
		a.emit("MOVQ", fmt.Sprintf("%s+%d(FP)", name, 8*i), pointers[i])
	}
	a.emit("MOVQ", "SP", "R13")
	a.emit("ADDQ", "$31", "R13")
	a.emit("ANDQ", "$-32", "R13")
	stored := 0
	for _, in := range code {
		r := a.compute(in)
		for _, s := range k.stores {
			if s.value == in.result {
				a.emit("VMOVUPS", vector(r), s.place.address())
				stored++
			}
		}
	}
	if stored != len(k.stores) {
		panic(k.name + " stores a number that it does not compute")
	}
	return fmt.Sprintf("\nTEXT ·%sAVX2(SB), 0, $%d-%d\n%s\tVZEROUPPER\n\tRET\n", k.name, (len(a.slots)+1)*vectorBytes, 8*len(k.names), a)
}

func constantTable(constants []float64) string {
	var out strings.Builder
	for i, value := range constants {
		bits := math.Float32bits(float32(value))
		for at := 0; at < vectorBytes; at += 8 {
			fmt.Fprintf(&out, "DATA constants<>+%d(SB)/8, $0x%08x%08x\n", i*vectorBytes+at, bits, bits)
		}
	}
	return fmt.Sprintf("\n%sGLOBL constants<>(SB), RODATA|NOPTR, $%d\n", &out, len(constants)*vectorBytes)
}
