package rltools

// Metadata describes a model's inputs and outputs. It does not affect results. Checkpoints store
// it, and the exported C header includes it.
type Metadata struct {
	// Inputs and Outputs are each empty, or cover all the elements of one row, in order.
	Inputs  []Signal `json:"inputs,omitempty"`
	Outputs []Signal `json:"outputs,omitempty"`
	// ControlRate is the steps per second that the model was trained for, or 0 if unknown.
	ControlRate float64 `json:"control_rate,omitempty"`
	// LogStd is the log of the standard deviation with which a PPO actor explores around its outputs.
	// It is empty, or has a number for each output, or for each of one agent's. RLtools' files hold it.
	LogStd []float64 `json:"log_std,omitempty"`
	// Notes is free text under names of your choice, up to 1 MiB in all.
	Notes map[string]string `json:"notes,omitempty"`
}

// Signal names a range of consecutive elements, such as the three of a position.
type Signal struct {
	Name string `json:"name"`
	Size int    `json:"size"`
	Unit string `json:"unit,omitempty"`
	// Frame names the axes that the elements are given in, such as "world, z up".
	Frame string `json:"frame,omitempty"`
	// Range is the minimum and maximum of each element, or zero if they are unknown. For an input, the caller
	// should clamp to it. For an output, it is the range of the action. The model itself applies neither.
	Range [2]float64 `json:"range,omitzero"`
}
