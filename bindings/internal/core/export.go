package core

import (
	"hyperdrone/internal/accuracy"
	"hyperdrone/internal/engine"
	"hyperdrone/internal/rounded"
	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32"
	"hyperdrone/rltools/model"
)

// lentInputs holds a float32 array for each input of a model.
type lentInputs []struct {
	Shape  []int `json:"shape"`
	Values lent  `json:"values"`
}

func (l lentInputs) tensors() (tensors []rltools.Tensor) {
	for _, x := range l {
		tensors = append(tensors, rltools.NewTensor(x.Values.float32s(), x.Shape...))
	}
	return tensors
}

// Export writes a model as C and returns the report.
func Export(handle int64, request string) (string, error) {
	return with(handle, func(m *model.Model) (string, error) {
		var r struct {
			location
			Name          string     `json:"name"`
			Target        string     `json:"target"`
			Precision     string     `json:"precision"`
			Vehicle       string     `json:"vehicle"`
			WeightsInRAM  bool       `json:"weights_in_ram"`
			AllowOversize bool       `json:"allow_oversize"`
			SourcesOnly   bool       `json:"sources_only"`
			Calibration   lentInputs `json:"calibration"`
			Tolerance     float64    `json:"tolerance"`
		}
		if err := decode(request, &r); err != nil {
			return "", err
		}
		options := esp32.Options{
			Name: r.Name, Target: r.Target, Precision: r.Precision, Vehicle: r.Vehicle,
			WeightsInRAM: r.WeightsInRAM, AllowOversize: r.AllowOversize, SourcesOnly: r.SourcesOnly,
			Calibration: r.Calibration.tensors(), Tolerance: r.Tolerance,
		}
		report, err := esp32.Export(string(*r.Path), m, options)
		if err != nil {
			return "", err
		}
		return encode(map[string]any{"report": report, "text": report.String()})
	})
}

// CompareExport measures an int16 export's outputs against a float64 model, as the export did, and returns the worst.
func CompareExport(handle int64, request string) (string, error) {
	return with(handle, func(m *model.Model) (string, error) {
		var r struct {
			Inputs    lentInputs       `json:"inputs"`
			Outputs   lent             `json:"outputs"`
			Usual     []accuracy.Usual `json:"usual"`
			Tolerance float64          `json:"tolerance"`
			AtUsual   bool             `json:"at_usual"`
		}
		if err := decode(request, &r); err != nil {
			return "", err
		}
		bench, err := accuracy.New((*engine.Model)(m), r.Usual, nil, r.Tolerance)
		if err != nil {
			return "", err
		}
		worst, err := bench.Compare(r.Inputs.tensors(), r.Outputs.float32s(), r.AtUsual)
		if err != nil {
			return "", err
		}
		return encode(worst)
	})
}

// SourceID returns the number by which an export's header identifies its model.
func SourceID(handle int64) (int64, error) {
	return with(handle, func(m *model.Model) (int64, error) {
		parameters, err := rounded.Parameters(m)
		if err != nil {
			return 0, err
		}
		return int64(rounded.SourceID(m, parameters)), nil
	})
}
