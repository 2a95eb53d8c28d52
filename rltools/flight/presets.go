package flight

import (
	"embed"
	"fmt"
	"slices"
	"strings"

	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
)

//go:embed presets/*.toml
var presetFiles embed.FS

// Presets returns the names of the built-in airframes.
func Presets() []string {
	return []string{"crazyflie", "crazyflie-brushless", "x500", "racer", "any"}
}

// Preset returns a built-in airframe, named in any letter case. The files in the folder presets give the sources.
func Preset(name string) (Airframe, error) {
	if !isPreset(name) {
		return Airframe{}, fault.New(rltools.ErrArgument, "there is no preset %.60q; %s", name, presetHint(name))
	}
	text, err := presetFiles.ReadFile("presets/" + strings.ToLower(name) + ".toml")
	if err != nil {
		return Airframe{}, fault.New(rltools.ErrInternal, "%w", err)
	}
	return Parse(text)
}

func isPreset(name string) bool { return slices.Contains(Presets(), strings.ToLower(name)) }

func presetHint(name string) string {
	if match := nearest(name, Presets()); match != "" {
		return fmt.Sprintf("did you mean the preset %q?", match)
	}
	return "the presets are " + strings.Join(Presets(), ", ")
}
