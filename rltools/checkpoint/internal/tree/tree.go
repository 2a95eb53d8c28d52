// Package tree holds RLtools' checkpoints in one form, whatever their container: groups with
// string attributes, some of which are tensors. It knows nothing of layers.
package tree

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"hyperdrone/rltools"
)

// Node is a group or a tensor.
type Node struct {
	// Path leads here from the root, with "/" between names.
	Path       string
	Attributes map[string]string
	Children   map[string]*Node

	// Tensor is the zero Tensor for a group. Err says why a tensor could not be read, which matters
	// only if that tensor is needed.
	Tensor rltools.Tensor
	Err    error
}

// Find returns the node at a path below n, or nil. n may be nil.
func (n *Node) Find(path string) *Node {
	for name := range strings.SplitSeq(path, "/") {
		if n == nil {
			break
		}
		n = n.Children[name]
	}
	return n
}

// Add returns the child of that name, which it makes if need be.
func (n *Node) Add(name string) *Node {
	if n.Children == nil {
		n.Children = map[string]*Node{}
	}
	if n.Children[name] == nil {
		n.Children[name] = &Node{Path: strings.TrimPrefix(n.Path+"/"+name, "/")}
	}
	return n.Children[name]
}

// Names returns the children's names, sorted. n may be nil.
func (n *Node) Names() []string {
	if n == nil {
		return nil
	}
	return slices.Sorted(maps.Keys(n.Children))
}

// All yields n and every node below it, in a fixed order.
func (n *Node) All() iter.Seq[*Node] {
	return func(yield func(*Node) bool) { n.walk(yield) }
}

func (n *Node) walk(yield func(*Node) bool) bool {
	if !yield(n) {
		return false
	}
	for _, name := range n.Names() {
		if !n.Children[name].walk(yield) {
			return false
		}
	}
	return true
}
