package cuda_test

import (
	"fmt"
	"log"

	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu"
	"hyperdrone/rltools/cuda"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/model"
)

// Run a model on the first GPU, if there is one. Tensors on the host are copied in and out.
func Example() {
	device := cuda.New(0)
	if _, err := cuda.Devices(); err != nil {
		log.Print("using the CPU: ", err)
		device = cpu.New()
	}
	m, err := model.New(layers.Dense{Units: 1}, [][]int{{2}}, model.Config{Device: device})
	if err != nil {
		log.Fatal(err)
	}
	err = m.LoadStateDict(map[string]rltools.Tensor{
		"weights": rltools.NewTensor([]float32{2, 3}, 1, 2),
		"biases":  rltools.NewTensor([]float32{1}, 1),
	})
	if err != nil {
		log.Fatal(err)
	}
	y := rltools.Zeros[float32](2, 1)
	if err := m.Evaluate(y, nil, rltools.NewTensor([]float32{1, 0, 1, 1}, 2, 2)); err != nil {
		log.Fatal(err)
	}
	fmt.Println(y.Float32())
	// Output: [3 6]
}
