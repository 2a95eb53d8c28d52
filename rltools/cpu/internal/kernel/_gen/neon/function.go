package main

import (
	"fmt"
	"log"
	"slices"
	"strings"
)

// register stands for a machine register, which it holds from its first line to its last.
type register struct {
	isVector    bool
	first, last int
	number      int
}

func general() *register { return &register{first: -1} }
func vector() *register  { return &register{first: -1, isVector: true} }

// String gives the name in Go's assembler.
func (r *register) String() string {
	if r.isVector {
		return fmt.Sprintf("F%d", r.number)
	}
	return fmt.Sprintf("R%d", r.number)
}

// line is an instruction or a label. Its text is known once its registers have numbers, and is
// empty if it turns out to be unnecessary.
type line struct {
	registers []*register
	text      func() string
}

// The function being written.
var (
	lines  []line
	labels int
	pool   *register // points to the constants
)

func emit(text func() string, registers ...*register) {
	for _, r := range registers {
		if r.first < 0 {
			r.first = len(lines)
		}
		r.last = len(lines)
	}
	lines = append(lines, line{registers, text})
}

// plain emits an instruction that Go's assembler knows.
func plain(format string, operands ...any) {
	var registers []*register
	for _, operand := range operands {
		if r, ok := operand.(*register); ok {
			registers = append(registers, r)
		}
	}
	emit(func() string { return "\t" + fmt.Sprintf(format, operands...) }, registers...)
}

// function emits a function around body and returns its name.
func function(name, signature string, body func()) string {
	name = "neon" + name
	layouts.Function(name)
	layouts.SignatureExpr(signature)
	lines, labels, pool = nil, 0, general()
	emit(func() string {
		if pool.last == pool.first {
			return ""
		}
		return fmt.Sprintf("\tMOVD $constants<>(SB), %v", pool)
	}, pool)
	body()
	plain("RET")
	allocate(name)

	file, err := layouts.Result()
	check(err)
	functions := file.Functions()
	declaration := "func " + name + strings.TrimPrefix(signature, "func")
	fmt.Fprintf(&declarations, "\n//go:noescape\n%s\n", declaration)
	fmt.Fprintf(&assembly, "\n// %s\nTEXT ·%s(SB), NOSPLIT, $0-%d\n", declaration, name, functions[len(functions)-1].ArgumentBytes())
	for _, l := range lines {
		if text := l.text(); text != "" {
			fmt.Fprintln(&assembly, text)
		}
	}
	return name
}

// allocate numbers the registers in one pass. A result takes the place of an operand that ends on
// its line if it can, so that most copies vanish.
func allocate(name string) {
	// R18 is the operating system's, and R27 to R30 are Go's.
	free := map[bool][]int{false: slices.Delete(upTo(27), 18, 19), true: upTo(32)}
	for i, l := range lines {
		for k, r := range l.registers {
			if r.first < i && r.last == i && slices.Index(l.registers, r) == k {
				free[r.isVector] = slices.Insert(free[r.isVector], 0, r.number)
			}
		}
		for k, r := range l.registers {
			if r.first != i || slices.Index(l.registers, r) != k {
				continue
			}
			if len(free[r.isVector]) == 0 {
				log.Fatalf("%s runs out of registers", name)
			}
			r.number = free[r.isVector][0]
			if r.last > i {
				free[r.isVector] = free[r.isVector][1:]
			}
		}
	}
}

func upTo(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

// loop emits body and a jump back to it. Registers that the body reads from outside stay live until the jump.
func loop(jump string, body func()) {
	top, start := newLabel("loop"), len(lines)
	place(top)
	body()
	var outer []*register
	for _, l := range lines[start:] {
		for _, r := range l.registers {
			if r.first < start {
				outer = append(outer, r)
			}
		}
	}
	emit(func() string { return "\t" + jump + " " + top }, outer...)
}

func newLabel(purpose string) string {
	labels++
	return fmt.Sprintf("%s%d", purpose, labels)
}

func place(label string) { emit(func() string { return label + ":" }) }
