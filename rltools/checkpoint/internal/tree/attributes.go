package tree

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

const maxAttributes = 256

// Window names the attributes of a sliding window, in the order of a header's template arguments.
var Window = []string{"kernel_height", "kernel_width", "stride_h", "stride_w", "padding_h", "padding_w"}

// Count parses an attribute that is a size or a number of things.
func (n *Node) Count(name string) (int, error) {
	value, err := strconv.Atoi(n.Attributes[name])
	if err != nil || value < 0 {
		return 0, fmt.Errorf("attribute %s: expected a whole number, got %.40q", name, n.Attributes[name])
	}
	return value, nil
}

// parseAttributes reads "key: value" lines.
func parseAttributes(text string) (map[string]string, error) {
	if strings.Contains(text, "\x00") {
		return nil, errors.New("truncated or damaged: it has zero bytes in place of text")
	}
	attributes := map[string]string{}
	for line := range strings.Lines(text) {
		key, value, ok := strings.Cut(line, ":")
		if !ok {
			continue
		}
		key, value = strings.TrimSpace(key), strings.TrimSpace(value)
		if previous, ok := attributes[key]; ok && previous != value {
			return nil, fmt.Errorf("attribute %.40q appears twice", key)
		}
		if attributes[key] = value; len(attributes) > maxAttributes {
			return nil, fmt.Errorf("it exceeds the limit of %d attributes", maxAttributes)
		}
	}
	return attributes, nil
}

// decode reads data as the node's attributes describe it.
func (n *Node) decode(data []byte) (rltools.Tensor, error) {
	if n.Attributes == nil {
		return rltools.Tensor{}, errors.New("its meta is missing")
	}
	axes, err := n.axisNames()
	shape := make([]int, len(axes))
	for i := 0; i < len(axes) && err == nil; i++ {
		shape[i], err = n.Count(axes[i])
	}
	if err != nil {
		return rltools.Tensor{}, err
	}
	return Decode(n.Attributes["dtype"], shape, data)
}

// axisNames returns the attributes that hold a tensor's shape.
func (n *Node) axisNames() ([]string, error) {
	if n.Attributes["type"] == "matrix" {
		return []string{"rows", "cols"}, nil
	}
	rank, err := n.Count("num_dims")
	if err != nil {
		return nil, err
	}
	if rank > graph.MaxRank {
		return nil, fmt.Errorf("%d axes exceed the limit of %d", rank, graph.MaxRank)
	}
	names := make([]string, rank)
	for i := range names {
		names[i] = "dim_" + strconv.Itoa(i)
	}
	return names, nil
}
