package tests

import (
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/model"
)

// table holds one row for each layer and variant. Every conformance test runs all of it.
func table() []row {
	rows := []row{
		{name: "dense on positions", layer: layers.Dense{Units: 3, Activation: rltools.Tanh}, inputs: [][]int{{2, 3, 4}}},
		{name: "mlp", layer: layers.MLP{Units: 2, Hidden: []int{17, 9}, Activation: rltools.ReLU}, inputs: [][]int{{5}}},
		{name: "gru", layer: layers.GRU{Units: 9}, inputs: [][]int{{4}}},
		{name: "gru learned start", layer: layers.GRU{Units: 3, LearnInitialState: true}, inputs: [][]int{{4}}},
		{name: "gru fast", layer: layers.GRU{Units: 17, FastTanh: true}, inputs: [][]int{{4}}, approximateSlope: true},
		{name: "gru stack with step limits", inputs: [][]int{{3}}, layer: layers.Sequential{
			layers.GRU{Units: 4, AutoResetAfter: 2, LearnInitialState: true}, layers.GRU{Units: 2, AutoResetAfter: 3},
		}},
		{name: "standardize", layer: layers.Standardize{Clip: 1.5}, inputs: [][]int{{2, 5}}},
		{name: "sample and squash", layer: layers.SampleAndSquash{}, inputs: [][]int{{6}}, noise: []int{3}, logProb: true},
		{name: "policy", inputs: [][]int{{6}}, noise: []int{2}, logProb: true, layer: layers.Sequential{
			layers.Standardize{}, layers.Dense{Units: 8, Activation: rltools.ReLU}, layers.GRU{Units: 5},
			layers.Dense{Units: 4}, layers.SampleAndSquash{},
		}},
	}
	for f := rltools.Identity; f <= rltools.Softsign; f++ {
		rows = append(rows, row{
			name: "dense " + f.String(), layer: layers.Dense{Units: 19, Activation: f, Gain: 3}, inputs: [][]int{{3}},
			approximateSlope: f == rltools.FastTanh,
		})
	}
	return rows
}

// placement is a device and a dtype, with the error that they may have against float64.
type placement struct {
	name      string
	config    model.Config
	tolerance float64
}

func placements() []placement {
	list := []placement{{"float64", model.Config{DType: rltools.Float64}, 1e-12}}
	for _, level := range cpu.Levels() {
		list = append(list, placement{"float32 " + level.String(), model.Config{Device: cpu.NewAt(level)}, 1e-5})
	}
	return list
}
