// The NEON generator links to this file, so it may use only what both define.

package main

import "math"

// fit returns the polynomial, lowest power first, that meets f at the Chebyshev points of
// [low, high]. That is within a small factor of the best one of its degree.
func fit(f func(float64) float64, low, high float64, degree int) []float64 {
	n := degree + 1
	nodes, c := make([]float64, n), make([]float64, n)
	for i := range nodes {
		nodes[i] = (low+high)/2 + (high-low)/2*math.Cos(math.Pi*(float64(i)+0.5)/float64(n))
		c[i] = f(nodes[i])
	}
	// Newton's divided differences, then the Newton form multiplied out.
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
