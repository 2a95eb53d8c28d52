package esp32

import (
	"fmt"
	"regexp"
	"strings"

	"hyperdrone/rltools"
)

var notInIdentifier = regexp.MustCompile(`[^A-Z0-9]+`)

// maxSignalIdentifier keeps macros readable.
const maxSignalIdentifier = 48

// signalMacros defines where each signal starts. A name reaches an identifier only as letters and
// digits, and gets a number if that leaves it empty or the same as another.
func signalMacros(prefix string, signals []rltools.Signal) (lines []string) {
	taken, offset := map[string]bool{}, 0
	for i, s := range signals {
		name := notInIdentifier.ReplaceAllString(strings.ToUpper(s.Name), "_")
		name = strings.Trim(name[:min(len(name), maxSignalIdentifier)], "_")
		for name == "" || taken[name] {
			name = strings.TrimPrefix(fmt.Sprintf("%s_%d", name, i), "_")
		}
		taken[name] = true
		remark := fmt.Sprintf("%s [%d]", s.Name, s.Size)
		if s.Unit != "" {
			remark += " in " + s.Unit
		}
		lines = append(lines, fmt.Sprintf("#define %s_%s %d %s", prefix, name, offset, comment("%s", remark)))
		offset += s.Size
	}
	return lines
}
