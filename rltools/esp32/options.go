package esp32

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
)

// Options holds the settings of an export. The zero value is a float32 "policy" for the ESP32.
type Options struct {
	// Name names the files and prefixes every identifier of the header. The default is "policy".
	Name string
	// Target is the chip: "esp32" (the default), "esp32s2", "esp32s3", "esp32c3", "esp32c6",
	// "esp32p4", "cortex-m4f", "cortex-m7" or "generic". Every export also compiles on a PC.
	Target string
	// Precision is the type of the weights and of the arithmetic: "float32" (the default) or "int16".
	Precision string
	// Calibration holds typical inputs, one tensor for each of the model's, shaped as for Evaluate.
	// It is optional, and only for "int16", which otherwise takes the inputs' usual sizes from the model.
	Calibration []rltools.Tensor
	// Tolerance is the largest error that an "int16" export may measure, relative to each output's size,
	// on inputs from 0.1 to 10 times the usual size. Beyond it the export is refused. The default is 5e-3.
	Tolerance float64
	// WeightsInRAM copies the weights to RAM at start-up, out of reach of the flash cache's misses.
	WeightsInRAM bool
	// AllowOversize exports a model that does not fit the target.
	AllowOversize bool
	// SourcesOnly leaves out the manifests and the example sketch.
	SourcesOnly bool
	// Vehicle adds the code around a flight policy. "generic" adds NAME_fly, which turns a state and a target
	// into motor commands. "crazyflie" also adds a controller for that firmware; it writes only sources, and
	// "cortex-m4f" replaces the default target.
	Vehicle string
}

const defaultTolerance = 5e-3

var (
	targets    = chipNames()
	precisions = []string{"float32", "int16"}
)

// complete fills in the defaults and checks the result.
func (o *Options) complete() error {
	o.Name = cmp.Or(o.Name, "policy")
	o.Target = cmp.Or(o.Target, targets[0])
	o.Precision = cmp.Or(o.Precision, precisions[0])
	return cmp.Or(checkName(o.Name), oneOf("target", o.Target, targets), oneOf("precision", o.Precision, precisions), o.completeVehicle(), o.completeInt16())
}

func (o *Options) completeInt16() error {
	switch {
	case !(o.Tolerance >= 0 && o.Tolerance <= math.MaxFloat32):
		return fault.New(rltools.ErrArgument, "tolerance: expected a positive number that float32 holds, got %g", o.Tolerance)
	case o.Precision == "int16":
		o.Tolerance = cmp.Or(o.Tolerance, defaultTolerance)
	case o.Calibration != nil:
		return fault.New(rltools.ErrArgument, `calibration is only for precision "int16", not %q`, o.Precision)
	case o.Tolerance != 0:
		return fault.New(rltools.ErrArgument, `tolerance is only for precision "int16", not %q`, o.Precision)
	}
	return nil
}

func (o *Options) completeVehicle() error {
	if o.Vehicle != crazyflieVehicle {
		return oneOf("vehicle", cmp.Or(o.Vehicle, genericVehicle), vehicles)
	}
	if !slices.Contains([]string{targets[0], crazyflieChip, "generic"}, o.Target) {
		return fault.New(rltools.ErrArgument, "the Crazyflie's chip is a %s, not %q; leave the target out", crazyflieChip, o.Target)
	}
	// The manifests are for build systems that cannot compile the controller.
	o.Target, o.SourcesOnly = crazyflieChip, true
	return nil
}

func oneOf(what, value string, allowed []string) error {
	if slices.Contains(allowed, value) {
		return nil
	}
	return fault.New(rltools.ErrArgument, "unsupported %s %q; expected one of %s", what, value, strings.Join(allowed, ", "))
}

// macro is the prefix of the header's macros.
func (o *Options) macro() string { return strings.ToUpper(o.Name) }
