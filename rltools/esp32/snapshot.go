package esp32

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"

	"hyperdrone/rltools"
	"hyperdrone/rltools/internal/fault"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/model"
)

// snapshot copies every parameter, by name and in its documented layout, and rounds it to float32.
func snapshot(m *model.Model) (map[string][]float32, error) {
	tensors, err := m.StateDict()
	if err != nil {
		return nil, err
	}
	parameters := map[string][]float32{}
	for _, p := range m.Parameters() {
		values := tensors[p.Name].Float32()
		for _, exact := range tensors[p.Name].Float64() {
			values = append(values, narrow(exact))
		}
		for i, v := range values {
			if !finite(v) {
				return nil, fault.New(rltools.ErrNotFinite, "parameter %q: element %d is %v in float32", p.Name, i, v)
			}
		}
		parameters[p.Name] = values
	}
	return parameters, nil
}

// narrow rounds to float32, but never to zero: a zero can have a meaning of its own, as it has in
// Standardize's precision.
func narrow(x float64) float32 {
	if x != 0 && float32(x) == 0 {
		return float32(math.Copysign(math.SmallestNonzeroFloat32, x))
	}
	return float32(x)
}

func finite(x float32) bool { return math.Abs(float64(x)) <= math.MaxFloat32 }

// sourceID hashes the model itself, whatever the target, the precision and the calibration.
func sourceID(m *model.Model, parameters map[string][]float32) uint32 {
	description, _ := layers.Marshal(m.Layer()) // the model was built from it
	hash := crc32.NewIEEE()
	_, _ = hash.Write(fmt.Append(description, m.InputShapes()))
	for _, p := range m.Parameters() {
		_ = binary.Write(hash, binary.LittleEndian, parameters[p.Name]) // a hash takes all it is given
	}
	return hash.Sum32()
}
