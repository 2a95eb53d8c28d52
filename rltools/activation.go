package rltools

// Activation is an elementwise function. NaN passes through every one of them.
type Activation uint8

// The activations. Those without a formula are PyTorch's, with its default constants.
const (
	Identity Activation = iota
	ReLU
	Tanh
	Sigmoid
	// FastTanh is c(27+c²)/(27+9c²) with c clamped to ±3. Its derivative is taken as 1-f².
	FastTanh
	// GELURLtools is RLtools' GELU: GELUTanh with half the usual inner constant.
	GELURLtools
	GELU
	GELUTanh
	ELU
	LeakyReLU
	SiLU
	Softplus
	Mish
	Softsign
)

var activations = enum[Activation]{"activation", []string{
	"identity", "relu", "tanh", "sigmoid", "fast_tanh", "gelu_rltools", "gelu", "gelu_tanh",
	"elu", "leaky_relu", "silu", "softplus", "mish", "softsign",
}}

// String returns the name used in Python and in files.
func (a Activation) String() string { return activations.name(a) }

// MarshalText implements encoding.TextMarshaler.
func (a Activation) MarshalText() ([]byte, error) { return activations.marshal(a) }

// UnmarshalText implements encoding.TextUnmarshaler.
func (a *Activation) UnmarshalText(text []byte) error { return activations.unmarshal(a, text) }
