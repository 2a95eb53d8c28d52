package checkpoint_test

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/model"
)

// A trained model is saved, and loaded again for inference only.
func Example() {
	folder, err := os.MkdirTemp("", "checkpoint")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(folder) }()
	path := filepath.Join(folder, "policy.safetensors")

	policy := layers.Sequential{layers.Dense{Units: 16, Activation: rltools.ReLU}, layers.GRU{Units: 16}, layers.Dense{Units: 4}}
	trained, err := model.New(policy, [][]int{{22}}, model.Config{Seed: 1})
	if err != nil {
		log.Fatal(err)
	}
	if err := checkpoint.Save(path, trained); err != nil {
		log.Fatal(err)
	}

	loaded, err := checkpoint.Load(path, checkpoint.LoadOptions{Capability: rltools.CapabilityForward})
	if err != nil {
		log.Fatal(err)
	}
	for _, note := range loaded.Warnings {
		fmt.Println(note)
	}
	fmt.Println(loaded.Model.InputShapes(), "->", loaded.Model.OutputShape())
	// Output: [[22]] -> [4]
}
