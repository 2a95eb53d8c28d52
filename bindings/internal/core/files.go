package core

import (
	"hyperdrone/bindings/internal/bridge"
	"hyperdrone/rltools/checkpoint"
	"hyperdrone/rltools/esp32"
	"hyperdrone/rltools/model"
)

// location is a path in base64, since a file's name need not be UTF-8.
type location struct {
	Path []byte `json:"path"`
}

// Save writes a checkpoint.
func Save(handle int64, request string) (bool, error) {
	return with(handle, func(m *model.Model) (bool, error) {
		var r location
		if err := decode(request, &r); err != nil {
			return false, err
		}
		if bridge.Large(m) {
			defer bridge.Tidy()
		}
		return true, checkpoint.Save(string(r.Path), m)
	})
}

// Load reads a checkpoint and returns the model's handle with any notes for the user.
func Load(request string) (_ string, err error) {
	defer bridge.Guard(&err)
	var r struct {
		location
		placement
	}
	if err := decode(request, &r); err != nil {
		return "", err
	}
	device, err := r.device()
	if err != nil {
		return "", err
	}
	loaded, err := checkpoint.Load(string(r.Path), checkpoint.Options{DType: r.DType, Capability: r.Capability, Device: device})
	if err != nil {
		return "", err
	}
	if bridge.Large(loaded.Model) {
		bridge.Tidy()
	}
	return encode(map[string]any{"handle": bridge.Hold(loaded.Model), "notes": loaded.Notes})
}

// Export writes a model as C and returns the report.
func Export(handle int64, request string) (string, error) {
	return with(handle, func(m *model.Model) (string, error) {
		var r struct {
			location
			esp32.Options
		}
		if err := decode(request, &r); err != nil {
			return "", err
		}
		report, err := esp32.Export(m, string(r.Path), r.Options)
		if err != nil {
			return "", err
		}
		return encode(report)
	})
}
