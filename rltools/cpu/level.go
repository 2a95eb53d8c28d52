package cpu

import (
	"fmt"
	"os"
	"strings"

	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu/internal/kernel"
)

// Level is the instruction set that the float32 kernels use.
type Level uint8

const (
	// Generic is plain Go, and runs everywhere.
	Generic Level = iota
	// AVX2 needs AVX2 and FMA.
	AVX2
	// AVX512 needs AVX-512 F, DQ, VL and BW besides.
	AVX512
	// NEON runs on every arm64 processor.
	NEON
)

const levelVariable = "HYPERDRONE_CPU"

var levels = [...]struct {
	name    string
	kernels func() *kernel.Set[float32] // gives nil where the level cannot run
}{
	Generic: {"generic", kernel.Generic},
	AVX2:    {"avx2", kernel.AVX2},
	AVX512:  {"avx512", kernel.AVX512},
	NEON:    {"neon", kernel.NEON},
}

// String returns the level's name, as HYPERDRONE_CPU spells it.
func (l Level) String() string {
	if int(l) < len(levels) {
		return levels[l].name
	}
	return fmt.Sprintf("Level(%d)", uint8(l))
}

func (l Level) kernels() *kernel.Set[float32] {
	if int(l) < len(levels) {
		return levels[l].kernels()
	}
	return nil
}

// Levels returns the levels that this processor and operating system support, slowest first.
func Levels() []Level {
	supported := make([]Level, 0, len(levels))
	for l := range Level(len(levels)) {
		if l.kernels() != nil {
			supported = append(supported, l)
		}
	}
	return supported
}

// DefaultLevel returns the level that New uses: the one named by the environment variable
// HYPERDRONE_CPU if that is set, else the fastest. A name that is not among Levels is an
// rltools.ErrDevice.
func DefaultLevel() (Level, error) {
	supported := Levels()
	name := os.Getenv(levelVariable)
	if name == "" {
		return supported[len(supported)-1], nil
	}
	for _, l := range supported {
		if l.String() == name {
			return l, nil
		}
	}
	return Generic, fault.New(rltools.ErrDevice,
		"%s=%q is not a level that this processor supports; expected one of %s", levelVariable, name, levelChoices())
}

func levelChoices() string {
	var names []string
	for _, l := range Levels() {
		names = append(names, l.String())
	}
	return strings.Join(names, ", ")
}
