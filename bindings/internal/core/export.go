package core

import (
	"hyperdrone/internal/rounded"
	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32"
	"hyperdrone/rltools/model"
)

// Export writes a model as C and returns the report.
func Export(handle int64, request string) (string, error) {
	return with(handle, func(m *model.Model) (string, error) {
		var r struct {
			location
			Name          string `json:"name"`
			Target        string `json:"target"`
			Precision     string `json:"precision"`
			Vehicle       string `json:"vehicle"`
			WeightsInRAM  bool   `json:"weights_in_ram"`
			AllowOversize bool   `json:"allow_oversize"`
			SourcesOnly   bool   `json:"sources_only"`
			Calibration   []struct {
				Shape  []int `json:"shape"`
				Values lent  `json:"values"`
			} `json:"calibration"`
		}
		if err := decode(request, &r); err != nil {
			return "", err
		}
		options := esp32.Options{
			Name: r.Name, Target: r.Target, Precision: r.Precision, Vehicle: r.Vehicle,
			WeightsInRAM: r.WeightsInRAM, AllowOversize: r.AllowOversize, SourcesOnly: r.SourcesOnly,
		}
		for _, x := range r.Calibration {
			options.Calibration = append(options.Calibration, rltools.NewTensor(x.Values.float32s(), x.Shape...))
		}
		report, err := esp32.Export(string(*r.Path), m, options)
		if err != nil {
			return "", err
		}
		return encode(map[string]any{"report": report, "text": report.String()})
	})
}

// SourceID returns the number by which an export's header names its model.
func SourceID(handle int64) (int64, error) {
	return with(handle, func(m *model.Model) (int64, error) {
		parameters, err := rounded.Parameters(m)
		if err != nil {
			return 0, err
		}
		return int64(rounded.SourceID(m, parameters)), nil
	})
}
