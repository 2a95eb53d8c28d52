// Package layers describes networks. Every type here is plain data that model.New turns into a
// running model. Shapes in these comments leave out batch and time.
package layers

import (
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Marshal writes a description as the JSON that checkpoints hold.
func Marshal(layer rltools.Layer) ([]byte, error) { return graph.Encode(layer) }

// Unmarshal reads what Marshal wrote. It refuses unknown layers and settings.
func Unmarshal(text []byte) (rltools.Layer, error) { return graph.Decode(text) }
