package esp32

import (
	"hyperdrone/internal/fault"
	"hyperdrone/internal/rounded"
	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32/internal/reference"
	"hyperdrone/rltools/model"
)

// snapshot returns the rounded parameters, if they are all finite.
func snapshot(m *model.Model) (map[string][]float32, error) {
	parameters, err := rounded.Parameters(m)
	if err != nil {
		return nil, err
	}
	for _, p := range m.Parameters() {
		for i, v := range parameters[p.Name] {
			if !reference.Finite(v) {
				return nil, fault.New(rltools.ErrNotFinite, "parameter %q: element %d is %v in float32, in which the C computes; "+
					"rescale the model's inputs or outputs, or export a checkpoint from before the training diverged", p.Name, i, v)
			}
		}
	}
	return parameters, nil
}
