// Package rounded gives a model's parameters as exported C holds them, and the ID that identifies the
// model there.
package rounded

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"

	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/model"
)

// Parameters copies every parameter, by name and in its documented layout, and rounds it to float32.
func Parameters(m *model.Model) (map[string][]float32, error) {
	tensors, err := m.StateDict()
	if err != nil {
		return nil, err
	}
	parameters := map[string][]float32{}
	for name, t := range tensors {
		values := t.Float32()
		for _, exact := range t.Float64() {
			values = append(values, Float32(exact))
		}
		parameters[name] = values
	}
	return parameters, nil
}

// Float32 converts x, but never rounds it to zero: zero can have a special meaning, as in Standardize's
// precision.
func Float32(x float64) float32 {
	if x != 0 && float32(x) == 0 {
		return float32(math.Copysign(math.SmallestNonzeroFloat32, x))
	}
	return float32(x)
}

// SourceID hashes the model itself, whatever the target, the precision and the calibration.
func SourceID(m *model.Model, parameters map[string][]float32) uint32 {
	description, _ := layers.Marshal(m.Layer()) // the model was built from it
	hash := crc32.NewIEEE()
	_, _ = hash.Write(fmt.Append(description, m.InputShapes()))
	for _, p := range m.Parameters() {
		_ = binary.Write(hash, binary.LittleEndian, parameters[p.Name]) // a hash takes all it is given
	}
	return hash.Sum32()
}
