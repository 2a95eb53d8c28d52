// Command draws lets the check against PyTorch repeat the random numbers of an update of SAC or TD3:
//
//	draws ROWS HELD NORMALS < state
//
// From a saved agent's stream, it prints ROWS places in a buffer of HELD steps, and then NORMALS normal numbers.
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
	var rows, held, normals int
	var source rand.PCG
	state, err := io.ReadAll(os.Stdin)
	if err == nil {
		_, err = fmt.Sscan(strings.Join(os.Args[1:], " "), &rows, &held, &normals)
	}
	if err == nil {
		err = source.UnmarshalBinary(state)
	}
	if err != nil {
		log.Fatal(err)
	}
	random := rand.New(&source)
	for range rows {
		fmt.Println(random.IntN(held))
	}
	for range normals {
		fmt.Println(random.NormFloat64())
	}
}
