package model_test

import (
	"errors"
	"fmt"
	"log"

	"hyperdrone/rltools"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/loss"
	"hyperdrone/rltools/model"
	"hyperdrone/rltools/optim"
)

// Train a small network to give 2 where its inputs differ and 1 where they agree.
func Example() {
	m, err := model.New(layers.MLP{Units: 1, Hidden: []int{8}, Activation: rltools.Tanh}, [][]int{{2}}, model.Config{})
	if err != nil {
		log.Fatal(err)
	}
	adam, err := optim.NewAdam(m, optim.AdamOptions{LR: 0.02})
	if err != nil {
		log.Fatal(err)
	}

	x := rltools.NewTensor([]float32{0, 0, 0, 1, 1, 0, 1, 1}, 4, 2)
	target := rltools.NewTensor([]float32{1, 2, 2, 1}, 4, 1)
	y, dy := rltools.Zeros[float32](4, 1), rltools.Zeros[float32](4, 1)
	for range 500 {
		if err := m.Forward(y, nil, x); err != nil {
			log.Fatal(err)
		}
		if _, err := loss.MSE(dy, y, target, nil); err != nil {
			log.Fatal(err)
		}
		if err := errors.Join(m.ZeroGradient(), m.Backward(dy, nil), adam.Step()); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Printf("%.1f\n", y.Float32())
	// Output: [1.0 2.0 2.0 1.0]
}

// Run a recurrent policy one step at a time.
func ExampleModel_EvaluateStep() {
	policy := layers.Sequential{layers.GRU{Units: 16}, layers.Dense{Units: 4}}
	m, err := model.New(policy, [][]int{{22}}, model.Config{Capability: rltools.CapabilityForward})
	if err != nil {
		log.Fatal(err)
	}
	state, err := m.InitialState(1)
	if err != nil {
		log.Fatal(err)
	}
	observation, action := rltools.Zeros[float32](1, 22), rltools.Zeros[float32](1, 4)
	fmt.Println(m.EvaluateStep(action, state, nil, observation))
	fmt.Println(m.EvaluateStep(action, state, nil, action))
	// Output:
	// <nil>
	// input of layer 0 (gru): expected shape [batch, 22], got [1, 4]
}
