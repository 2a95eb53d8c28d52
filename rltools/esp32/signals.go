package esp32

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"hyperdrone/internal/fault"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32/internal/csyntax"
)

var (
	notInIdentifier = regexp.MustCompile(`[^A-Z0-9]+`)
	notInWord       = regexp.MustCompile(`\W`)
	notASCII        = regexp.MustCompile(`[^[:ascii:]]`)
)

// maxSignalIdentifier keeps macros readable.
const maxSignalIdentifier = 48

// maxNoteLine characters of four bytes fit the 4095 that C99 promises for a line.
const maxNoteLine = 1000

// outputMacros defines where each of several outputs lies.
func outputMacros(prefix string, g *graph.Graph) (lines []string) {
	if len(g.Outputs) == 1 {
		return nil
	}
	for i, out := range g.Outputs {
		lines = append(lines,
			fmt.Sprintf("#define %s_OUTPUT_%d_OFFSET %d", prefix, i, g.OutputOffset(i)),
			fmt.Sprintf("#define %s_OUTPUT_%d_SIZE   %d /* %s */", prefix, i, out.Width(), graph.Format(out.Shape)))
	}
	return lines
}

// signalMacros defines where each signal starts.
func signalMacros(prefix string, signals []rltools.Signal) (lines []string, err error) {
	owners, offset := map[string]string{}, 0
	for i, name := range signalIdentifiers(signals) {
		s := signals[i]
		if other, taken := owners[name]; taken {
			return nil, fault.New(rltools.ErrArgument, "the signals %q and %q would both be %s_%s in C; rename one in the model's metadata",
				other, s.Name, prefix, name)
		}
		owners[name] = s.Name
		remark := fmt.Sprintf("%s [%d]", s.Name, s.Size)
		if s.Unit != "" {
			remark += " in " + s.Unit
		}
		if s.Range != [2]float64{} {
			remark += fmt.Sprintf("; from %v to %v", s.Range[0], s.Range[1])
		}
		if s.Frame != "" {
			remark += "; frame: " + s.Frame
		}
		lines = append(lines, fmt.Sprintf("#define %s_%s %d %s", prefix, name, offset, csyntax.Comment("%s", remark)))
		offset += s.Size
	}
	return lines, nil
}

// noteComments gives each line of the notes a comment of its own.
func noteComments(notes map[string]string) (lines []string) {
	for _, name := range slices.Sorted(maps.Keys(notes)) {
		lines = append(lines, "", csyntax.Comment("Note %s:", name))
		for line := range strings.Lines(notes[name]) {
			line = strings.TrimRight(strings.ReplaceAll(line, "\t", " "), " \r\n")
			for part := range slices.Chunk([]rune(line), maxNoteLine) {
				lines = append(lines, csyntax.Note(string(part)))
			}
		}
	}
	return lines
}

// signalIdentifiers returns the ASCII letters and digits of each name, or its position if it has none.
// Names that this makes equal are spelled out instead. So then are all that are not ASCII, or else
// the X of ω_x would stand beside the Z of z.
func signalIdentifiers(signals []rltools.Signal) []string {
	names, uses := make([]string, len(signals)), map[string]int{}
	for i, s := range signals {
		name := notInIdentifier.ReplaceAllString(strings.ToUpper(s.Name), "_")
		names[i] = cmp.Or(strings.Trim(name[:min(len(name), maxSignalIdentifier)], "_"), strconv.Itoa(i))
		uses[names[i]]++
	}
	for i, s := range signals {
		if uses[names[i]] > 1 || len(uses) < len(signals) && notASCII.MatchString(s.Name) {
			names[i] = cmp.Or(spelledOut(s.Name), names[i])
		}
	}
	return names
}

// spelledOut writes each character that C does not allow as its code point: ω_z becomes U03C9_Z.
func spelledOut(name string) string {
	name = notInWord.ReplaceAllStringFunc(name, func(c string) string { return fmt.Sprintf("_U%04X_", []rune(c)[0]) })
	return strings.Trim(notInIdentifier.ReplaceAllString(strings.ToUpper(name), "_"), "_")
}
