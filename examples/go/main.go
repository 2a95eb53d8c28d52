// Command go trains a network to imitate an altitude controller, saves it, loads it again, flies it
// and exports it as ESP32 firmware, with no Python.
//
//	go run ./examples/go [-out DIR] [-seed N]
//
// To start a module of your own from this file, copy it to an empty folder and run:
//
//	go mod init altitude
//	go mod edit -replace hyperdrone=/path/to/hyperdrone
//	go mod tidy
package main

import (
	"flag"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"

	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint"
	"hyperdrone/rltools/esp32"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/loss"
	"hyperdrone/rltools/model"
	"hyperdrone/rltools/optim"
)

const (
	steps        = 2000
	batch        = 128
	learningRate = 0.01
	controlRate  = 100 // Hz
	acceleration = 5   // m/s² at a thrust of 1; a thrust of 0 hovers
)

// teacher is a PD controller that saturates. The height is measured from the set point.
func teacher(height, speed float32) float32 {
	return max(-1, min(1, -0.8*height-0.7*speed))
}

func train(seed uint64, w io.Writer) (*model.Model, error) {
	network := layers.MLP{Units: 1, Hidden: []int{32, 32}, Activation: rltools.ReLU}
	policy, err := model.New(network, [][]int{{2}}, model.Config{Seed: seed})
	if err != nil {
		return nil, err
	}
	adam, err := optim.NewAdam(policy, optim.AdamOptions{})
	if err != nil {
		return nil, err
	}

	// A tensor is a view of a slice. These four are reused at every step.
	observations, thrusts := make([]float32, batch*2), make([]float32, batch)
	x, target := rltools.NewTensor(observations, batch, 2), rltools.NewTensor(thrusts, batch, 1)
	y, dy := rltools.Zeros[float32](batch, 1), rltools.Zeros[float32](batch, 1)

	rng := rand.New(rand.NewPCG(seed, 0))
	for step := range steps {
		for i := range batch {
			height, speed := 6*rng.Float32()-3, 6*rng.Float32()-3
			observations[2*i], observations[2*i+1], thrusts[i] = height, speed, teacher(height, speed)
		}
		if err := policy.Forward(y, nil, x); err != nil {
			return nil, err
		}
		mse, err := loss.MSE(dy, y, target, nil)
		if err != nil {
			return nil, err
		}
		if err := policy.ZeroGradient(); err != nil {
			return nil, err
		}
		if err := policy.Backward(dy, nil); err != nil {
			return nil, err
		}
		if err := adam.SetLR(learningRate * (1 - float64(step)/steps)); err != nil {
			return nil, err
		}
		if err := adam.Step(); err != nil {
			return nil, err
		}
		if step%500 == 0 || step == steps-1 {
			fmt.Fprintf(w, "Step %4d: loss %.1e\n", step, mse)
		}
	}

	// The exported header gets these names, units and the rate.
	return policy, policy.SetMetadata(rltools.Metadata{
		Inputs:      []rltools.Signal{{Name: "height", Size: 1, Unit: "m"}, {Name: "speed", Size: 1, Unit: "m/s"}},
		Outputs:     []rltools.Signal{{Name: "thrust", Size: 1}},
		ControlRate: controlRate,
	})
}

// fly lets the policy control a point mass that starts at rest, and returns its height after 5 s.
func fly(policy *model.Model, height float32) (float32, error) {
	observation, thrust := []float32{height, 0}, []float32{0}
	x, y := rltools.NewTensor(observation, 2), rltools.NewTensor(thrust, 1)
	for range 5 * controlRate {
		if err := policy.Evaluate(y, nil, x); err != nil {
			return 0, err
		}
		observation[1] += acceleration * thrust[0] / controlRate
		observation[0] += observation[1] / controlRate
	}
	return observation[0], nil
}

func run(out string, seed uint64, w io.Writer) error {
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	trained, err := train(seed, w)
	if err != nil {
		return err
	}
	path := filepath.Join(out, "policy.safetensors")
	if err := checkpoint.Save(path, trained); err != nil {
		return err
	}
	fmt.Fprintln(w, "Saved", path)

	// CapabilityForward leaves out the memory that only training needs.
	loaded, err := checkpoint.Load(path, checkpoint.LoadOptions{Capability: rltools.CapabilityForward})
	if err != nil {
		return err
	}
	height, err := fly(loaded.Model, -2)
	if err != nil {
		return err
	}
	fmt.Fprintf(w, "From 2 m below the set point, the loaded policy ends at %+.4f m\n", height)

	report, err := esp32.Export(out, loaded.Model, esp32.Options{Name: "policy", Target: "esp32"})
	if err != nil {
		return err
	}
	fmt.Fprintln(w, report)
	return nil
}

func main() {
	out := flag.String("out", filepath.Join("build", "go"), "the `folder` to write to")
	seed := flag.Uint64("seed", 0, "the random seed, which makes the run repeatable")
	flag.Parse()
	log.SetFlags(0)
	if flag.NArg() > 0 {
		log.Fatalf("error: unexpected argument %q; name the folder with -out", flag.Arg(0))
	}
	if err := run(*out, *seed, os.Stdout); err != nil {
		log.Fatal("error: ", err)
	}
}
