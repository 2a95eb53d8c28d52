// Package esp32 turns a model into C99 for microcontrollers. The C needs nothing but libm: it has
// no heap, no double and no mutable globals.
package esp32

import (
	"hyperdrone/rltools"
	"hyperdrone/rltools/internal/fault"
	"hyperdrone/rltools/model"
)

// Report describes an export.
type Report struct {
	Name      string `json:"name"`
	Target    string `json:"target"`
	Precision string `json:"precision"`
	// Files lists what was written, relative to the export's folder and with forward slashes.
	Files []string `json:"files"`
	// WeightBytes is the size of the constant parameters.
	WeightBytes int `json:"weight_bytes"`
	// StateBytes is the size of NAME_state_t, which holds the recurrent state and all scratch.
	StateBytes int `json:"state_bytes"`
	// MultiplyAdds counts those in the matrix products of one step.
	MultiplyAdds int `json:"multiply_adds"`
}

// Export writes m to dir.
func Export(_ *model.Model, _ string, options Options) (*Report, error) {
	if err := options.complete(); err != nil {
		return nil, err
	}
	return nil, fault.New(rltools.ErrInternal, "export is not implemented")
}
