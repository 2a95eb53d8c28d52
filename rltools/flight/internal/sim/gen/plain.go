package main

import (
	"fmt"
	"strings"
)

// plain writes the kernel in Go.
func (k *kernel) plain() string {
	var out strings.Builder
	fmt.Fprintf(&out, "\n// %s %s\nfunc %s[T rltools.Float](%s) {\nfor i := range Lanes {\n", k.name, k.doc, k.name, k.signature("T"))
	list, uses := k.program()
	text := map[num]string{}
	for _, n := range list {
		var operands []any
		for _, x := range n.operands() {
			operands = append(operands, text[x])
		}
		switch n.op {
		case opConstant:
			text[n] = fmt.Sprintf("T(%v)", n.value)
		case opLoad:
			text[n] = n.place.path + "[i]"
		default:
			text[n] = fmt.Sprintf(plainForms[n.op], operands...)
			if uses[n] > 1 || len(text[n]) > 100 {
				name := fmt.Sprintf("v%d", len(text))
				fmt.Fprintf(&out, "%s := %s\n", name, text[n])
				text[n] = name
			}
		}
	}
	for _, s := range k.stores {
		fmt.Fprintf(&out, "%s[i] = %s\n", s.place.path, text[s.value])
	}
	return out.String() + "}\n}\n"
}

var plainForms = map[operation]string{
	opAdd: "(%s + %s)", opSub: "(%s - %s)", opMul: "(%s * %s)", opDiv: "(%s / %s)", opSqrt: "T(math.Sqrt(float64(%s)))",
	opMin: "min(%s, %s)", opMax: "max(%s, %s)", opLess: "(%s < %s)", opChoose: "choose(%s, %s, %s)",
}
