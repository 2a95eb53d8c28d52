package rl_test

import (
	"fmt"
	"log"

	"gonum.org/v1/gonum/stat"

	"hyperdrone/rltools/rl"
)

// Train a policy to swing the pendulum up, and try it on new episodes.
func Example() {
	env, err := rl.NewPendulum(1)
	if err != nil {
		log.Fatal(err)
	}
	agent, err := rl.NewSAC(env, rl.DefaultSACOptions())
	if err != nil {
		log.Fatal(err)
	}
	if err := agent.Learn(12_000); err != nil {
		log.Fatal(err)
	}
	policy, err := agent.Policy()
	if err != nil {
		log.Fatal(err)
	}
	returns, err := rl.Evaluate(policy, env, rl.EvaluateOptions{Episodes: 50})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(stat.Mean(returns, nil) > -250)
	// Output: true
}
