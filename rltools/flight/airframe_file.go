package flight

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"

	"hyperdrone/internal/atomicfile"
	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
)

// maxAirframeBytes leaves a file plenty of room for comments.
const maxAirframeBytes = 64 << 10

// Load returns the preset of that name, or else reads the TOML file at that path. A file that is named like a
// preset needs a folder in front, as in ./racer.
//
// A file that cannot be read gives rltools.ErrFile, and one whose contents are wrong gives rltools.ErrArgument.
func Load(presetOrPath string) (Airframe, error) {
	if isPreset(presetOrPath) {
		return Preset(presetOrPath)
	}
	text, err := readAirframeFile(presetOrPath)
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	if errors.Is(err, fs.ErrNotExist) {
		return Airframe{}, fault.New(rltools.ErrFile, "cannot load the airframe %.300q: %w; %s", presetOrPath, err, presetHint(presetOrPath))
	} else if err != nil {
		return Airframe{}, fault.New(rltools.ErrFile, "cannot load the airframe %.300q: %w", presetOrPath, err)
	}
	a, err := Parse(text)
	if err != nil {
		return Airframe{}, fmt.Errorf("%s: %w", presetOrPath, err)
	}
	return a, nil
}

// readAirframeFile reads just enough for Parse to see that a file is too long.
func readAirframeFile(path string) ([]byte, error) {
	// Opening a pipe could wait for ever.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("it is a directory, pipe or device, not a TOML file")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxAirframeBytes+1))
}

// Parse reads an airframe from at most 64 KiB of TOML in SI units, and checks it.
//
// The keys are Airframe's JSON names, in any letter case. It needs mass, inertia, rotors, spin, thrust, torque and lag,
// unless base names a preset to start from. One number may stand for both lags, or for both ends of a range. Ranges
// that are not given are the base's, or else DefaultRanges.
func Parse(text []byte) (Airframe, error) {
	if len(text) > maxAirframeBytes {
		return Airframe{}, errAirframeTooLong
	}
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return Airframe{}, fault.New(rltools.ErrArgument, "an airframe must be TOML text; save the file with the encoding UTF-8")
	}
	var table map[string]any
	if err := toml.Unmarshal(text, &table); err != nil {
		reason := strings.TrimPrefix(err.Error(), "toml: ")
		if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
			row, column := syntax.Position()
			line := strings.Split(string(text), "\n")[row-1]
			// The library would show only the first byte of a curly quote or a no-break space.
			if c, _ := utf8.DecodeRuneInString(line[min(column-1, len(line)):]); c >= utf8.RuneSelf && c != utf8.RuneError {
				reason = fmt.Sprintf("it has the character %#U; type a plain space, quote or minus sign", c)
			}
			return Airframe{}, fault.New(rltools.ErrArgument, "line %d, %.80q, is not valid TOML: %.200s", row, strings.TrimSpace(line), reason)
		}
		return Airframe{}, fault.New(rltools.ErrArgument, "not valid TOML: %.200s", reason)
	}
	return airframeFromTable(table)
}

var errAirframeTooLong = fault.New(rltools.ErrArgument, "an airframe is a short TOML text, but this has more than %d KiB", maxAirframeBytes>>10)

// Save checks the airframe and writes its TOML. On failure, a file that was at path is unchanged.
func (a Airframe) Save(path string) error {
	if err := a.Check(); err != nil {
		return err
	}
	if err := atomicfile.Write(path, func(w io.Writer) error { _, err := io.WriteString(w, a.TOML()); return err }); err != nil {
		return fault.New(rltools.ErrFile, "cannot save %s: %w", path, err)
	}
	return nil
}

// TOML returns a file with every key, from which Parse gives back exactly this airframe if it passes Check.
func (a Airframe) TOML() string {
	var text strings.Builder
	for key, field := range keyedFields(&a) {
		if field.Kind() != reflect.Struct {
			fmt.Fprintf(&text, "%s = %s\n", key, tomlValue(field))
		}
	}
	text.WriteString("\n[ranges]\n")
	for key, field := range keyedFields(&a.Ranges) {
		fmt.Fprintf(&text, "%s = %s\n", key, tomlValue(field))
	}
	return text.String()
}

func tomlValue(v reflect.Value) string {
	switch v.Kind() {
	case reflect.Array:
		items := make([]string, v.Len())
		for i := range items {
			items[i] = tomlValue(v.Index(i))
		}
		return "[" + strings.Join(items, ", ") + "]"
	case reflect.Float64:
		// The library would write an inertia as 0.00000942.
		return strings.ToLower(strconv.FormatFloat(v.Float(), 'g', -1, 64))
	}
	line, _ := toml.Marshal(map[string]any{"v": v.Interface()}) // Text and booleans cannot fail.
	return strings.TrimSuffix(strings.TrimPrefix(string(line), "v = "), "\n")
}
