// Command probe lets tests in other languages check the simulator's gradient.
//
// It reads a request as JSON and flies one drone in float64, under the policy action = Actions[step] + Gain·observation.
// It writes each step's noise, observation, body and cost, and the gradient of the summed cost with respect to Actions.
// The records' fields are those of package record, under their Go names.
package main

import (
	"encoding/json"
	"log"
	"math"
	"os"
	"slices"

	"hyperdrone/rltools/flight/internal/sim"
	"hyperdrone/rltools/flight/internal/sim/record"
)

type request struct {
	Drone   sim.Drone
	Body    sim.Body
	Target  sim.Fix
	Timing  sim.Timing
	Gain    [4][22]float64
	Actions [][4]float64
}

type step struct {
	Noise       record.Noise[float64]
	Observation [22]float64
	// Body is the state after the step.
	Body     sim.Body
	Cost     float64
	Gradient [4]float64
}

func main() {
	var r request
	check(json.NewDecoder(os.Stdin).Decode(&r))
	fleet, err := sim.New[float64](1, sim.History, len(r.Actions))
	check(err)
	fleet.Seed(0, 0)
	fleet.Start(0, r.Drone, r.Body, r.Target, r.Timing)
	steps := make([]step, len(r.Actions))
	for t, action := range r.Actions {
		s := &steps[t]
		s.Noise = fleet.Noise(0)
		fleet.Observe(s.Observation[:])
		for i, row := range r.Gain {
			for j, gain := range row {
				action[i] += gain * s.Observation[j]
			}
		}
		fleet.Step(action[:])
		s.Body = fleet.Body(0)
		s.Cost, _, _ = fleet.Outcome(0)
	}
	fleet.TurnBack(math.MaxFloat32, false)
	for t := range slices.Backward(steps) {
		fleet.StepBackward(steps[t].Gradient[:])
		var dObservation [22]float64
		for i, row := range r.Gain {
			for j, gain := range row {
				dObservation[j] += gain * steps[t].Gradient[i]
			}
		}
		fleet.ObserveBackward(dObservation[:])
	}
	check(json.NewEncoder(os.Stdout).Encode(steps))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
