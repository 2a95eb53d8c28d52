// Package header parses RLtools' checkpoint.h into the same tree as the model's tar. It understands
// only the declarations that RLtools generates, not C++ in general, and expands no macros.
package header

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"hyperdrone/rltools/checkpoint/internal/tree"
)

// ErrNoCheckpoint is Read's error for other headers.
var ErrNoCheckpoint = errors.New(`it looks like a C or C++ header, but is truncated or not RLtools': it has no namespace "actor"`)

// Read returns the tree, and whether a comment outside every tensor mentions NaN or infinity.
func Read(text string) (root *tree.Node, nonFinite bool, err error) {
	global, err := parse(text)
	if err != nil {
		return nil, false, err
	}
	var found []*namespace
	global.walk(func(n *namespace) {
		nonFinite = nonFinite || (n.zeroed && n.memory == nil)
		if n.children["actor"] != nil {
			found = append(found, n)
		}
	})
	if len(found) == 0 {
		return nil, false, ErrNoCheckpoint
	}
	if len(found) > 1 {
		return nil, false, fmt.Errorf(`it has %d namespaces named "actor"; expected one`, len(found))
	}
	root = &tree.Node{}
	top := found[0].children
	for name, place := range map[string]string{"observation": "input", "action": "output"} {
		if top[name] != nil && top["example"] == nil {
			err = cmp.Or(err, top[name].fill(root.Add("example").Add(place)))
		}
	}
	if top["example"] != nil {
		err = top["example"].fill(root.Add("example"))
	}
	return root, nonFinite, cmp.Or(err, top["actor"].fill(root.Add("actor")), top["actor"].checkWhole())
}

func (n *namespace) walk(visit func(*namespace)) {
	visit(n)
	for _, child := range n.children {
		child.walk(visit)
	}
}

// checkWhole detects a truncated header by looking for the model's own type, which is declared last.
func (n *namespace) checkWhole() error {
	if n.aliases["TYPE"] == "" && n.aliases["MODEL"] == "" {
		return errors.New("truncated or damaged: the actor has no TYPE")
	}
	return nil
}

// fill puts a namespace's contents into node, under a tar's names.
func (n *namespace) fill(node *tree.Node) error {
	if node.Attributes != nil {
		return fmt.Errorf("%s is defined twice", node.Path)
	}
	node.Attributes = map[string]string{}
	if n.memory != nil {
		node.Tensor, node.Attributes["dtype"], node.Err = n.tensor()
		return nil
	}
	n.describe(node.Attributes)
	for _, name := range slices.Sorted(maps.Keys(n.children)) {
		parent, place := node, strings.TrimPrefix(name, "_")
		switch number, isLayer := strings.CutPrefix(name, "layer_"); {
		case name == "model_definition":
			continue
		case name == "parameters_memory":
			place = "parameters"
		case name == "content":
			parent = node.Add("multi_agent_wrapper")
		case isLayer:
			parent, place = node.Add("layers"), number
		}
		if err := n.children[name].fill(parent.Add(place)); err != nil {
			return err
		}
	}
	return n.checkChain(node)
}

var chained = regexp.MustCompile(`layer_(\d+)::(?:TEMPLATE|TYPE)`)

// checkChain makes sure that a sequential model runs its layers in the order of their numbers,
// whether it declares them as nested modules or as a flat list.
func (n *namespace) checkChain(node *tree.Node) error {
	definition, layers := n.children["model_definition"], node.Find("layers")
	if definition == nil || layers == nil {
		return nil
	}
	for _, alias := range definition.aliases {
		links := chained.FindAllStringSubmatch(alias, -1)
		for i, link := range links {
			if link[1] != strconv.Itoa(i) || layers.Find(link[1]) == nil || len(links) != len(layers.Children) {
				return fmt.Errorf("%s: its model_definition does not list its %d layers in order", node.Path, len(layers.Children))
			}
		}
	}
	return nil
}
