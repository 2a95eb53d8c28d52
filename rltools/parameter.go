package rltools

// Parameter describes one named tensor of a model.
type Parameter struct {
	// Name is a dotted path, such as "1.weights_hidden".
	Name     string
	Shape    []int
	Group    Group
	Category Category
	// Tags holds the tags of every layers.Tagged around the parameter, outermost first, or just "default".
	Tags []string
	// Offset and Strides locate the elements in the model's flat buffers, counted in elements. The
	// layout suits the kernels, and may change between releases.
	Offset  int
	Strides []int
	// Frozen marks a constant inside a layers.Frozen. Not even UpdateStatistics or a batch norm may change it.
	Frozen bool
}

// Selector chooses parameters, such as those that an optimizer updates. Package selector makes them.
type Selector func(Parameter) bool

// Group is a parameter's place in its network.
type Group uint8

// An MLP's first layer is in GroupInput and its last in GroupOutput. All else is in GroupNormal.
const (
	GroupNormal Group = iota
	GroupInput
	GroupOutput
)

var groups = enum[Group]{"group", []string{"normal", "input", "output"}}

// String returns the name used in Python.
func (g Group) String() string { return groups.name(g) }

// MarshalText implements encoding.TextMarshaler.
func (g Group) MarshalText() ([]byte, error) { return groups.marshal(g) }

// UnmarshalText implements encoding.TextUnmarshaler.
func (g *Group) UnmarshalText(text []byte) error { return groups.unmarshal(g, text) }

// Category is a parameter's role.
type Category uint8

// No optimizer changes a parameter of CategoryConstant.
const (
	CategoryWeights Category = iota
	CategoryBiases
	CategoryConstant
)

var categories = enum[Category]{"category", []string{"weights", "biases", "constant"}}

// String returns the name used in Python.
func (c Category) String() string { return categories.name(c) }

// MarshalText implements encoding.TextMarshaler.
func (c Category) MarshalText() ([]byte, error) { return categories.marshal(c) }

// UnmarshalText implements encoding.TextUnmarshaler.
func (c *Category) UnmarshalText(text []byte) error { return categories.unmarshal(c, text) }
