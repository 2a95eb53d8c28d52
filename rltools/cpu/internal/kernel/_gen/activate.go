package main

import (
	. "github.com/mmcloughlin/avo/build" //nolint:revive,staticcheck // reads as assembly
)

func (s *isa) activations() string {
	var entries []string
	for _, f := range activations {
		entries = append(entries, "rltools."+f.name+": "+s.function(f.name, "func(y, x []float32)", func() {
			y, x := word(Param("y").Base()), word(Param("x").Base())
			s.sweep(word(Param("x").Len()), streams{y, x}, func(v *vectors) {
				v.write(f.value(v, v.read(at(x))), at(y))
			})
		}))
	}
	return list(entries)
}

func (s *isa) activationGradients() string {
	var entries []string
	for _, f := range activations {
		entries = append(entries, "rltools."+f.name+": "+s.function(f.name+"Backward", "func(dx, dy, saved []float32)", func() {
			dx, dy, saved := word(Param("dx").Base()), word(Param("dy").Base()), word(Param("saved").Base())
			s.sweep(word(Param("saved").Len()), streams{dx, dy, saved}, func(v *vectors) {
				v.write(f.backward(v, v.read(at(saved)), func() value { return v.read(at(dy)) }), at(dx))
			})
		}))
	}
	return list(entries)
}
