package esp32

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"hyperdrone/internal/fault"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32/internal/csyntax"
)

// Report says what an export costs. Its sizes leave out the code, which takes a few KiB of flash, and
// the stack, which stays under 512 bytes.
type Report struct {
	Name      string `json:"name"`
	Target    string `json:"target"`
	Precision string `json:"precision"`
	// Vehicle is empty for an export without one.
	Vehicle string `json:"vehicle"`
	// Files lists what was written, relative to the export's folder and with forward slashes.
	Files []string `json:"files"`
	// Kept lists, in the same way, the user's files that the export has preserved: an edited sketch or
	// manifest, and the backup of an earlier source that had no checksum to show edits by.
	Kept   []string      `json:"kept"`
	Layers []LayerReport `json:"layers"`
	// WeightBytes is the size of the constants that a step reads.
	WeightBytes int `json:"weight_bytes"`
	// StateBytes is the size of NAME_state_t, which holds the recurrent state and all scratch.
	StateBytes int `json:"state_bytes"`
	// FlashBytes is the weights and the self-test's answers. RAMBytes is one state, a vehicle's
	// variables, and the weights if they were asked into RAM.
	FlashBytes int `json:"flash_bytes"`
	RAMBytes   int `json:"ram_bytes"`
	// FlashLimit and RAMLimit are the most that the target allows, or 0 for the generic target.
	// For the Crazyflie, they are what its firmware leaves free.
	// Fits says that neither is exceeded; the rest of the firmware needs room too.
	FlashLimit int  `json:"flash_limit"`
	RAMLimit   int  `json:"ram_limit"`
	Fits       bool `json:"fits"`
	// Conditions lists what a model that fits still needs in order to link and flash, such as a larger
	// app partition than ESP-IDF's default. Show them to the user.
	Conditions []string `json:"conditions"`
	// MultiplyAdds counts those in the products and convolutions of one step.
	MultiplyAdds int `json:"multiply_adds"`
	// MaxError is, for int16, the largest error that the export measured, relative to each output's size.
	// Tolerance is the largest that it would have accepted.
	MaxError  *float64 `json:"max_error"`
	Tolerance *float64 `json:"tolerance"`
	// Warnings lists what to know before using the export. Show them to the user.
	Warnings []string `json:"warnings"`
}

// LayerReport is one layer's part of a Report.
type LayerReport struct {
	Path        string `json:"path"`
	Kind        string `json:"kind"`
	OutputShape []int  `json:"output_shape"`
	WeightBytes int    `json:"weight_bytes"`
	// RAMBytes is the layer's recurrent state and the scratch in use while it runs.
	// Layers share scratch, so these do not add up.
	RAMBytes     int `json:"ram_bytes"`
	MultiplyAdds int `json:"multiply_adds"`
}

// newReport leaves out the files and the self-test, which are not made for a model that does not fit.
func newReport(p *program, vehicle *flightPage) *Report {
	o := p.options
	c := chipFor(o.Target, o.Vehicle)
	r := &Report{
		Name: o.Name, Target: o.Target, Precision: o.Precision, Vehicle: o.Vehicle, FlashLimit: c.flash, RAMLimit: c.ram,
		WeightBytes: csyntax.TotalBytes(p.Weights), StateBytes: p.StateBytes(), MultiplyAdds: p.folded.MultiplyAdds(),
	}
	if r.Warnings = []string{}; p.measured != nil {
		r.MaxError, r.Tolerance = &p.measured.Error, &o.Tolerance
		if p.measured.Failed > 0 {
			r.Warnings = append(r.Warnings, "int16 "+p.failures())
		}
	}
	if r.RAMBytes = r.StateBytes; o.WeightsInRAM {
		r.RAMBytes += r.WeightBytes
	}
	if vehicle != nil {
		r.RAMBytes += vehicle.ramBytes()
	}
	r.addFlash(r.WeightBytes)
	scratch := p.Memory.BytesInUse()
	for n, node := range p.folded.Graph.Nodes {
		layer := LayerReport{
			Path: node.Path, Kind: node.Kind, OutputShape: slices.Clone(node.Output.Shape),
			WeightBytes: p.Costs[n].WeightBytes, RAMBytes: p.Costs[n].StateBytes + scratch[n], MultiplyAdds: int(node.MultiplyAdds),
		}
		r.Layers = append(r.Layers, layer)
	}
	return r
}

func (r *Report) addFlash(bytes int) {
	r.FlashBytes += bytes
	r.Fits = r.FlashLimit == 0 || r.FlashBytes <= r.FlashLimit && r.RAMBytes <= r.RAMLimit
	if r.Conditions = []string{}; r.Fits {
		r.Conditions = chipFor(r.Target, r.Vehicle).conditions(r.FlashBytes, r.RAMBytes)
	}
}

func (r *Report) checkFit(p *program) error {
	o := p.options
	if r.Fits || o.AllowOversize {
		return nil
	}
	var ways string
	if r.RAMBytes > r.RAMLimit && o.WeightsInRAM {
		ways = fmt.Sprintf("Without weights_in_ram it needs %s B of RAM. ", grouped(r.RAMBytes-r.WeightBytes))
	}
	if r.StateBytes > r.RAMLimit && o.Precision == "int16" {
		ways += "int16 saves no RAM, since the values between layers are floats: make the input or the widest layers smaller. "
	}
	if (r.FlashBytes > r.FlashLimit || o.WeightsInRAM) && p.Integers() != nil && p.Integers().WideWeights() {
		ways += "For precision, some int16 weights take 4 bytes; a larger tolerance= may bring them down to 2. "
	}
	if o.Vehicle == crazyflieVehicle {
		return fault.New(rltools.ErrArgument, "the model does not fit beside %s: it needs %s B of flash and %s B of RAM, and %s B and %s B are free. "+
			"%sIf your build leaves more, allow_oversize exports it anyway",
			crazyflieRoom.name, grouped(r.FlashBytes), grouped(r.RAMBytes), grouped(r.FlashLimit), grouped(r.RAMLimit), ways)
	}
	return fault.New(rltools.ErrArgument, "the model does not fit %s: it needs %s B of flash and %s B of RAM, and the target allows %s B and %s B. "+
		"%sIf your board has more, or the state goes on the heap, allow_oversize exports it anyway",
		r.Target, grouped(r.FlashBytes), grouped(r.RAMBytes), grouped(r.FlashLimit), grouped(r.RAMLimit), ways)
}

// String lays the report out as a table.
func (r *Report) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "Export %s: %s for %s", r.Name, r.Precision, r.Target)
	if r.Vehicle != "" {
		text.WriteString(", vehicle " + r.Vehicle)
	}
	text.WriteString("\n")
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	row := func(layer, shape, weights, ram, multiplyAdds string) {
		fmt.Fprintf(table, "  %s\t%s\t%11s\t%9s\t%13s\n", layer, shape, weights, ram, multiplyAdds)
	}
	row("layer", "output", "weights, B", "RAM, B", "multiply-adds")
	for _, l := range r.Layers {
		row(strings.TrimSpace(l.Path+" "+l.Kind), graph.Format(l.OutputShape), grouped(l.WeightBytes), grouped(l.RAMBytes), grouped(l.MultiplyAdds))
	}
	row("total", "", grouped(r.WeightBytes), grouped(r.StateBytes), grouped(r.MultiplyAdds))
	_ = table.Flush() // a Builder does not fail
	fmt.Fprintf(&text, "Flash %s, without code. RAM %s.", share(r.FlashBytes, r.FlashLimit), share(r.RAMBytes, r.RAMLimit))
	if !r.Fits {
		text.WriteString(" IT DOES NOT FIT.")
	} else if len(r.Conditions) > 0 {
		text.WriteString(" It may not fit with default settings:\n  " + strings.Join(r.Conditions, "\n  "))
	} else if r.FlashLimit > 0 {
		text.WriteString(" It fits.")
	}
	if r.MaxError != nil {
		fmt.Fprintf(&text, "\nLargest error on inputs of 0.1 to 10 times the usual size: %.2g of an output's size; %g is allowed.", *r.MaxError, *r.Tolerance)
	}
	if len(r.Kept) > 0 {
		text.WriteString("\nKept, since they may hold your edits: " + strings.Join(r.Kept, ", "))
	}
	for _, warning := range r.Warnings {
		text.WriteString("\nWARNING: " + warning)
	}
	return text.String()
}

func share(bytes, limit int) string {
	if limit == 0 {
		return grouped(bytes) + " B"
	}
	return fmt.Sprintf("%s B, %.1f%% of %s KiB", grouped(bytes), 100*float64(bytes)/float64(limit), grouped(limit/kibibyte))
}

func grouped(n int) string {
	if n < 1000 {
		return fmt.Sprint(n)
	}
	return fmt.Sprintf("%s,%03d", grouped(n/1000), n%1000)
}
