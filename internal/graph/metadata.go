package graph

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"unicode/utf8"

	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
)

const (
	maxText        = 256
	maxNotes       = 1 << 20
	minControlRate = 1e-6
	maxControlRate = 1e9
)

// InputWidth returns the elements in one row of all the inputs together.
func (g *Graph) InputWidth() (width int) {
	for _, in := range g.Inputs {
		width += in.Width()
	}
	return width
}

// CheckMetadata reports metadata that does not describe this graph.
func (g *Graph) CheckMetadata(m rltools.Metadata) error {
	if rate := m.ControlRate; rate != 0 && !(rate >= minControlRate && rate <= maxControlRate) {
		return fault.New(rltools.ErrArgument, "control_rate: expected %g to %g steps per second, got %v", minControlRate, maxControlRate, rate)
	}
	if count := len(m.LogStd); count > 0 && g.Output.Width()%count != 0 {
		return fault.New(rltools.ErrShape, "log_std: expected a number for each of the %d outputs, or of one agent's, got %d", g.Output.Width(), count)
	}
	for _, value := range m.LogStd {
		if !(math.Abs(value) <= math.MaxFloat32) {
			return fault.New(rltools.ErrArgument, "log_std: expected numbers that are finite in float32, got %v", value)
		}
	}
	return cmp.Or(checkSignals("inputs", m.Inputs, g.InputWidth()), checkSignals("outputs", m.Outputs, g.Output.Width()), checkNotes(m.Notes))
}

func checkNotes(notes map[string]string) error {
	total := 0
	for _, name := range slices.Sorted(maps.Keys(notes)) {
		switch total += len(name) + len(notes[name]); {
		case name == "" || len(name) > maxText || !utf8.ValidString(name):
			return fault.New(rltools.ErrArgument, "notes: expected a name of 1 to %d bytes of UTF-8, got %.40q", maxText, name)
		case total > maxNotes:
			return fault.New(rltools.ErrArgument, "notes: expected at most %d bytes in all, but %q goes past that", maxNotes, name)
		case !utf8.ValidString(notes[name]):
			return fault.New(rltools.ErrArgument, "notes: %q: expected UTF-8, got %.40q", name, notes[name])
		}
	}
	return nil
}

// OutputOffset returns the number of elements in one row of Output before the output i.
func (g *Graph) OutputOffset(i int) (offset int) {
	for _, out := range g.Outputs[:i] {
		offset += out.Width()
	}
	return offset
}

// SelectMetadata returns the part of m that describes some of the outputs. It leaves out the signals if
// those outputs would split or repeat one, and LogStd unless it has a number for each element.
func (g *Graph) SelectMetadata(m rltools.Metadata, outputs []int) rltools.Metadata {
	var signals []rltools.Signal
	var logStd []float64
	width := 0
	for _, i := range outputs {
		start, stop, offset := g.OutputOffset(i), g.OutputOffset(i+1), 0
		for _, s := range m.Outputs {
			if start <= offset && offset+s.Size <= stop {
				signals = append(signals, s)
			}
			offset += s.Size
		}
		if len(m.LogStd) == g.Output.Width() {
			logStd = slices.Concat(logStd, m.LogStd[start:stop])
		}
		width += stop - start
	}
	if checkSignals("outputs", signals, width) != nil {
		signals = nil
	}
	m.Outputs, m.LogStd = signals, logStd
	return m
}

func checkSignals(what string, signals []rltools.Signal, width int) error {
	total, seen := 0, map[string]bool{}
	for _, s := range signals {
		switch low, high := s.Range[0], s.Range[1]; {
		case s.Name == "" || max(len(s.Name), len(s.Unit)) > maxText || !utf8.ValidString(s.Name) || !utf8.ValidString(s.Unit):
			return fault.New(rltools.ErrArgument, "%s: expected a name and a unit of at most %d bytes of UTF-8, got %.40q and %.40q",
				what, maxText, s.Name, s.Unit)
		case len(s.Frame) > maxText || !utf8.ValidString(s.Frame):
			return fault.New(rltools.ErrArgument, "%s: %q: expected a frame of at most %d bytes of UTF-8, got %.40q", what, s.Name, maxText, s.Frame)
		case s.Range != [2]float64{} && !(-math.MaxFloat32 <= low && low < high && high <= math.MaxFloat32):
			return fault.New(rltools.ErrArgument, "%s: %q: expected a range from low to high, both finite in float32, got %v to %v", what, s.Name, low, high)
		case seen[s.Name]:
			return fault.New(rltools.ErrArgument, "%s: the name %q is used twice", what, s.Name)
		case s.Size < 1 || s.Size > width:
			return fault.New(rltools.ErrShape, "%s: %q: expected a size from 1 to %d, got %d", what, s.Name, width, s.Size)
		}
		total, seen[s.Name] = total+s.Size, true
	}
	if len(signals) > 0 && total != width {
		return fault.New(rltools.ErrShape, "%s: the signals cover %d elements, but the model has %d", what, total, width)
	}
	return nil
}
