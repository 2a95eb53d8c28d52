package esp32_test

import (
	"fmt"
	"log"
	"os"

	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/model"
)

func ExampleExport() {
	policy, err := model.New(layers.Sequential{
		layers.Dense{Units: 16, Activation: rltools.ReLU},
		layers.GRU{Units: 16},
		layers.Dense{Units: 4},
	}, [][]int{{22}}, model.Config{})
	if err != nil {
		log.Fatal(err)
	}
	dir, err := os.MkdirTemp("", "firmware")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()

	report, err := esp32.Export(dir, policy, esp32.Options{Name: "hover", Target: "esp32s3"})
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(report.Files[:2])
	fmt.Println(report.WeightBytes, "bytes of weights,", report.StateBytes, "bytes of RAM")
	// Output:
	// [src/hover.h src/hover.c]
	// 8336 bytes of weights, 580 bytes of RAM
}
