package flight

import "hyperdrone/rltools"

// Metadata describes the inputs and outputs of a policy for the airframe. Its note "airframe" is the airframe's TOML.
func Metadata(a Airframe) rltools.Metadata {
	const world, body = "world, z up", "body, x forward, y left, z up"
	action := [2]float64{-1, 1}
	return rltools.Metadata{
		Inputs: []rltools.Signal{
			{Name: "position_error", Size: 3, Unit: "m", Frame: world, Range: [2]float64{-PositionClamp, PositionClamp}},
			{Name: "rotation", Size: 9, Frame: "body to world, row by row"},
			{Name: "velocity_error", Size: 3, Unit: "m/s", Frame: world, Range: [2]float64{-VelocityClamp, VelocityClamp}},
			{Name: "body_rates", Size: 3, Unit: "rad/s", Frame: body},
			{Name: "previous_action", Size: Actions, Range: action},
		},
		Outputs:     []rltools.Signal{{Name: "motors", Size: Actions, Range: action}},
		ControlRate: Rate,
		Notes:       map[string]string{"airframe": a.TOML()},
	}
}
