package main

import (
	"cmp"
	"slices"
)

type operation uint8

const (
	opConstant operation = iota
	opLoad
	opAdd
	opSub
	opMul
	opDiv
	opSqrt
	opMin
	opMax
	opLess
	opChoose
)

// node is one number of a kernel. Equal expressions are one node.
type node struct {
	key
	order int
}

type key struct {
	op      operation
	a, b, c *node
	value   float64
	place   place
}

type num = *node

var nodes = map[key]num{}

func intern(k key) num {
	if nodes[k] == nil {
		nodes[k] = &node{k, len(nodes)}
	}
	return nodes[k]
}

func (n *node) operands() []num {
	return slices.DeleteFunc([]num{n.a, n.b, n.c}, func(x num) bool { return x == nil })
}

func (n *node) is(value float64) bool { return n.op == opConstant && n.value == value }

func (n *node) isNegation() bool { return n.op == opSub && n.a.is(0) }

func c(value float64) num { return intern(key{op: opConstant, value: value}) }

func add(a num, rest ...num) num {
	for _, b := range rest {
		switch {
		case a.is(0):
			a = b
		case b.isNegation():
			a = sub(a, b.b)
		case a.isNegation():
			a = sub(b, a.b)
		case !b.is(0):
			a = intern(key{op: opAdd, a: a, b: b})
		}
	}
	return a
}

func sub(a, b num) num {
	switch {
	case b.is(0):
		return a
	case b.isNegation():
		return add(a, b.b)
	}
	return intern(key{op: opSub, a: a, b: b})
}

func neg(a num) num { return sub(c(0), a) }

func mul(a, b num) num {
	switch {
	case a.is(0) || b.is(1):
		return a
	case b.is(0) || a.is(1):
		return b
	case a.isNegation():
		return neg(mul(a.b, b))
	case b.isNegation():
		return neg(mul(a, b.b))
	}
	return intern(key{op: opMul, a: a, b: b})
}

func div(a, b num) num          { return intern(key{op: opDiv, a: a, b: b}) }
func sqrt(a num) num            { return intern(key{op: opSqrt, a: a}) }
func atMost(a, b num) num       { return intern(key{op: opMin, a: a, b: b}) }
func atLeast(a, b num) num      { return intern(key{op: opMax, a: a, b: b}) }
func less(a, b num) num         { return intern(key{op: opLess, a: a, b: b}) }
func choose(test, a, b num) num { return intern(key{op: opChoose, a: test, b: a, c: b}) }

func clamp(a num, limit float64) num { return atMost(atLeast(a, c(-limit)), c(limit)) }

func dot(a, b []num) num {
	sum := c(0)
	for i := range a {
		sum = add(sum, mul(a[i], b[i]))
	}
	return sum
}

// needed returns the nodes that roots depend on, and those themselves, in the order in which they were made.
func needed(roots []num) (list []num) {
	seen := map[num]bool{}
	var visit func(num)
	visit = func(n num) {
		if !seen[n] {
			seen[n], list = true, append(list, n)
			for _, x := range n.operands() {
				visit(x)
			}
		}
	}
	for _, n := range roots {
		visit(n)
	}
	slices.SortFunc(list, func(a, b num) int { return a.order - b.order })
	return list
}

// gradient applies the chain rule from outputs, whose own gradients are seeds, back to any node.
func gradient(outputs, seeds []num) func(num) num {
	sums := map[num]num{}
	of := func(n num) num { return cmp.Or(sums[n], c(0)) }
	give := func(n, g num) { sums[n] = add(of(n), g) }
	split := func(test, yes, no, g num) {
		give(yes, choose(test, g, c(0)))
		give(no, choose(test, c(0), g))
	}
	for i, n := range outputs {
		give(n, seeds[i])
	}
	for _, n := range slices.Backward(needed(outputs)) {
		g := of(n)
		if g.is(0) {
			continue
		}
		switch n.op {
		case opAdd:
			give(n.a, g)
			give(n.b, g)
		case opSub:
			give(n.a, g)
			give(n.b, neg(g))
		case opMul:
			give(n.a, mul(g, n.b))
			give(n.b, mul(g, n.a))
		case opDiv:
			share := div(g, n.b)
			give(n.a, share)
			give(n.b, neg(mul(share, n)))
		case opSqrt:
			give(n.a, div(mul(g, c(0.5)), n))
		case opMin:
			split(less(n.b, n.a), n.b, n.a, g)
		case opMax:
			split(less(n.a, n.b), n.b, n.a, g)
		case opChoose:
			split(n.a, n.b, n.c, g)
		}
	}
	return of
}
