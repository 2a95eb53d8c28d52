package esp32

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
	"hyperdrone/rltools/flight"
	"hyperdrone/rltools/model"
)

// checkFlightInterface refuses a model that has other sizes than a flight policy, or whose metadata
// contradicts what NAME_fly does. What the metadata leaves out is not checked.
func checkFlightInterface(m *model.Model, stated rltools.Metadata) error {
	if err := flight.CheckPolicy(m); err != nil {
		return err
	}
	wanted := flight.Metadata(flight.Airframe{})
	if err := checkSignals("input", stated.Inputs, wanted.Inputs); err != nil {
		return err
	}
	return checkSignals("output", stated.Outputs, wanted.Outputs)
}

// placed is a signal with the elements that it covers.
type placed struct {
	rltools.Signal
	start, end int
}

func withOffsets(signals []rltools.Signal) (all []placed) {
	offset := 0
	for _, s := range signals {
		all = append(all, placed{s, offset, offset + s.Size})
		offset += s.Size
	}
	return all
}

func checkSignals(kind string, stated, wanted []rltools.Signal) error {
	for _, s := range withOffsets(stated) {
		for _, w := range withOffsets(wanted) {
			if conflict := s.contradicts(w); conflict != "" {
				return fault.New(rltools.ErrArgument, "a flight policy has %s at %ss %d to %d, but this one's signal %q, at %d to %d, %s. "+
					"If the policy does have the flight interface, correct or remove the signals in its metadata",
					w.Name, kind, w.start, w.end-1, s.Name, s.start, s.end-1, conflict)
			}
		}
	}
	return nil
}

// contradicts says how s differs from the wanted signal w, or returns "". s may be a part of w, or cover several signals.
func (s placed) contradicts(w placed) string {
	if s.end <= w.start || w.end <= s.start {
		if meaningOf(s.Name) == w.Name {
			return "seems by its name to be that"
		}
		return ""
	}
	isPart, covers := w.start <= s.start && s.end <= w.end, s.start <= w.start && w.end <= s.end
	// A rotation matrix lies within ±1 without a clamp.
	isHarmless := w.Name == "rotation" && s.Range[0] <= -1 && s.Range[1] >= 1
	switch {
	case !isPart && !covers:
		return "overlaps only some of it"
	case s.Unit != "" && s.Unit != w.Unit && (w.Unit != "" || s.Unit != "1"):
		return fmt.Sprintf("has the unit %q instead of %q", s.Unit, w.Unit)
	case !strings.HasPrefix(w.Frame, strings.ToLower(s.Frame)):
		return fmt.Sprintf("has the frame %q instead of %q", s.Frame, w.Frame)
	case s.Range == [2]float64{} || s.Range == w.Range || isHarmless:
		return ""
	case w.Range == [2]float64{}:
		return fmt.Sprintf("has the range %v, and that signal is not clamped", s.Range)
	}
	return fmt.Sprintf("has the range %v instead of %v", s.Range, w.Range)
}

var notLetters = regexp.MustCompile(`[^a-z]+`)

// usualWords gives each input's name, then words for it. It is searched in order, so that "angular velocity" means the body rates.
var usualWords = [][]string{
	{"body_rates", "rates", "gyro", "omega", "angular", "ang"},
	{"previous_action", "action", "actions"},
	{"rotation", "rotation", "attitude", "orientation"},
	{"velocity_error", "velocity", "vel"},
	{"position_error", "position", "pos"},
}

// meaningOf returns the flight policy's input that a name suggests, or "".
func meaningOf(name string) string {
	words := notLetters.Split(strings.ToLower(name), -1)
	for _, row := range usualWords {
		if slices.ContainsFunc(words, func(word string) bool { return slices.Contains(row[1:], word) }) {
			return row[0]
		}
	}
	return ""
}
