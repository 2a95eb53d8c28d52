package core

import (
	"hyperdrone/bindings/internal/bridge"
	"hyperdrone/rltools/flight"
)

func describeAirframe(a flight.Airframe) (string, error) {
	return encode(map[string]any{
		"fields": a, "toml": a.TOML(), "thrust_to_weight": a.ThrustToWeight(), "hover_command": a.HoverCommand(),
		"exact": a.Exact(),
	})
}

// AirframePresets returns the names of the presets.
func AirframePresets() (string, error) { return encode(flight.Presets()) }

// LoadAirframe describes a preset or a file.
func LoadAirframe(request string) (_ string, err error) {
	defer bridge.Guard(&err)
	var l location
	if err := decode(request, &l); err != nil {
		return "", err
	}
	a, err := flight.Load(string(*l.Path))
	if err != nil {
		return "", err
	}
	return describeAirframe(a)
}

// DescribeAirframe checks an airframe's keys, and returns all of them with the values derived from them.
func DescribeAirframe(request string) (_ string, err error) {
	defer bridge.Guard(&err)
	var a flight.Airframe
	if err := decode(request, &a); err != nil {
		return "", err
	}
	return describeAirframe(a)
}
