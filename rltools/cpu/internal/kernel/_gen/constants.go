package main

import (
	"fmt"
	"math"

	. "github.com/mmcloughlin/avo/build"   //nolint:revive,staticcheck // reads as assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:revive,staticcheck // reads as assembly
)

var data = map[string]Mem{}

// words returns read-only memory that holds the values, defining it at its first use.
func words(values ...uint32) Mem {
	key := fmt.Sprint(values)
	if _, ok := data[key]; !ok {
		data[key] = GLOBL(fmt.Sprintf("constant%d", len(data)), RODATA|NOPTR)
		for i, v := range values {
			DATA(4*i, U32(v))
		}
	}
	return data[key]
}

func integers(n int, element func(i int) int) Mem {
	values := make([]uint32, n)
	for i := range values {
		values[i] = uint32(element(i))
	}
	return words(values...)
}

// fit returns the polynomial, lowest power first, that meets f at the Chebyshev points of
// [low, high]. That is within a small factor of the best one of its degree.
func fit(f func(float64) float64, low, high float64, degree int) []float64 {
	n := degree + 1
	nodes, c := make([]float64, n), make([]float64, n)
	for i := range nodes {
		nodes[i] = (low+high)/2 + (high-low)/2*math.Cos(math.Pi*(float64(i)+0.5)/float64(n))
		c[i] = f(nodes[i])
	}
	// Newton's divided differences, then his form multiplied out.
	for order := 1; order < n; order++ {
		for i := n - 1; i >= order; i-- {
			c[i] = (c[i] - c[i-1]) / (nodes[i] - nodes[i-order])
		}
	}
	for k := n - 2; k >= 0; k-- {
		for i := k; i < n-1; i++ {
			c[i] -= float64(nodes[k] * c[i+1]) // the conversion forbids fusing, which varies by machine
		}
	}
	return c
}
