// Command draws lets the check against PyTorch repeat the random numbers of a step of SAC or TD3:
//
//	draws ACTIONS ROWS HELD < state
//
// From a saved agent's stream, it prints the noise of one action, ROWS places in a buffer of HELD steps, and then
// the noise of two actions for each of those.
package main

import (
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"strings"
)

func main() {
	var actions, rows, held int
	var source rand.PCG
	state, err := io.ReadAll(os.Stdin)
	if err == nil {
		_, err = fmt.Sscan(strings.Join(os.Args[1:], " "), &actions, &rows, &held)
	}
	if err == nil {
		err = source.UnmarshalBinary(state)
	}
	if err != nil {
		log.Fatal(err)
	}
	random := rand.New(&source)
	for range actions {
		fmt.Println(random.NormFloat64())
	}
	for range rows {
		fmt.Println(random.IntN(held))
	}
	for range 2 * rows * actions {
		fmt.Println(random.NormFloat64())
	}
}
