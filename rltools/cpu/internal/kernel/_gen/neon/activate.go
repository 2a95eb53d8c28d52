package main

import "fmt"

func activationKernels() (forward, backward []string) {
	for _, f := range activations {
		name := function(f.name, "func(y, x []float32)", func() {
			y, x := word(param("y").Base()), word(param("x").Base())
			sweep(word(param("x").Len()), streams{y, x}, func(v *vectors) { v.write(f.value(v, v.read(x)), y) })
		})
		forward = append(forward, fmt.Sprintf("Activate[rltools.%s] = %s", f.name, name))
		name = function(f.name+"Backward", "func(dx, dy, saved []float32)", func() {
			dx, dy, saved := word(param("dx").Base()), word(param("dy").Base()), word(param("saved").Base())
			sweep(word(param("saved").Len()), streams{dx, dy, saved}, func(v *vectors) {
				v.write(f.backward(v, v.read(saved), func() value { return v.read(dy) }), dx)
			})
		})
		backward = append(backward, fmt.Sprintf("ActivateBackward[rltools.%s] = %s", f.name, name))
	}
	return forward, backward
}
