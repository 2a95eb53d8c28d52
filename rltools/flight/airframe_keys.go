package flight

import (
	"bytes"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"reflect"
	"slices"
	"strings"

	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
)

// This file turns the keys and values of TOML or JSON into an Airframe. The structs' tags name the keys.

var requiredKeys = []string{"mass", "inertia", "rotors", "spin", "thrust", "torque", "lag"}

// expectedValues describes the value of each key that does not take a plain number.
var expectedValues = map[string]string{
	"name":    "text in quotes",
	"mass":    "a number in kg",
	"inertia": "3 numbers in kg m², about x, y and z",
	"rotors":  "4 pairs [x, y] in metres, one for each rotor",
	"spin":    "4 numbers, 1 or -1 for each rotor",
	"thrust":  "3 numbers [c0, c1, c2], for one rotor's c0 + c1 r + c2 r² newtons",
	"torque":  "a number in metres",
	"lag":     "a number in seconds, or a pair [rising, falling]",
	"delay":   "a number in seconds",
	"command": `"force", "pwm" or "speed"`,
	"any":     "true or false",
	"ranges":  "a table, under the heading [ranges]",
}

// UnmarshalJSON reads an object with the keys, defaults and checks of Parse. On failure, a is unchanged.
func (a *Airframe) UnmarshalJSON(text []byte) error {
	if len(text) > maxAirframeBytes {
		return errAirframeTooLong
	}
	var value any
	if err := json.Unmarshal(text, &value); err != nil {
		return fault.New(rltools.ErrArgument, "airframe: %w", err)
	}
	table, ok := value.(map[string]any)
	if !ok {
		return keyError("airframe", "expected a table of keys, got %s", shownValue(value))
	}
	if key := repeatedJSONKey(text); key != "" {
		return keyError(key, "the key is given twice")
	}
	decoded, err := airframeFromTable(table)
	if err == nil {
		*a = decoded
	}
	return err
}

// repeatedJSONKey returns a key that appears twice in an object or in its ranges, or "".
// encoding/json accepts such keys.
func repeatedJSONKey(object []byte) string {
	decoder, seen := json.NewDecoder(bytes.NewReader(object)), map[string]bool{}
	if first, _ := decoder.Token(); first != json.Delim('{') {
		return ""
	}
	for decoder.More() {
		token, _ := decoder.Token()
		key, _ := token.(string)
		var value json.RawMessage
		if decoder.Decode(&value) != nil || seen[key] {
			return key
		}
		seen[key] = true
		if strings.EqualFold(key, "ranges") {
			if inner := repeatedJSONKey(value); inner != "" {
				return "ranges." + inner
			}
		}
	}
	return ""
}

func airframeFromTable(table map[string]any) (Airframe, error) {
	a := Airframe{Ranges: DefaultRanges()}
	table, err := lowerKeys("", table, airframeKeys())
	if err != nil {
		return Airframe{}, err
	}
	base, hasBase := table["base"]
	if hasBase {
		name, ok := base.(string)
		if !ok {
			return Airframe{}, keyError("base", "expected a preset's name in quotes, got %s", shownValue(base))
		}
		if a, err = Preset(name); err != nil {
			return Airframe{}, fmt.Errorf("base: %w", err)
		}
	}
	if err := setFields("", &a, table); err != nil {
		return Airframe{}, err
	}
	missing := slices.DeleteFunc(slices.Clone(requiredKeys), func(key string) bool { _, given := table[key]; return given })
	if !hasBase && len(missing) > 0 {
		advice := "give every one"
		if len(missing) == 1 {
			advice = "give " + expectedValues[missing[0]]
		}
		return Airframe{}, keyError(strings.Join(missing, ", "), `missing; %s, or start from a preset with base = "crazyflie" or the like`, advice)
	}
	if err := a.Check(); err != nil {
		return Airframe{}, err
	}
	return a, nil
}

// lowerKeys returns the table with its keys in lower case, if all of them are known and distinct.
func lowerKeys(prefix string, table map[string]any, known []string) (map[string]any, error) {
	lowered := map[string]any{}
	for _, written := range slices.Sorted(maps.Keys(table)) {
		key := strings.ToLower(written)
		if !slices.Contains(known, key) {
			return nil, fault.New(rltools.ErrArgument, "unknown key %.60q; %s", prefix+written, keyHint(key, known))
		}
		if _, repeated := lowered[key]; repeated {
			return nil, keyError(prefix+key, "the key is given twice, in different letter case")
		}
		lowered[key] = table[written]
	}
	return lowered, nil
}

func keyHint(key string, known []string) string {
	switch match := nearest(key, known); {
	case slices.Contains(airframeKeys(), key):
		return "it belongs above the heading [ranges]"
	case slices.Contains(keysOf(&Ranges{}), key) && match != key+"s":
		return "it belongs under the heading [ranges]"
	case match != "":
		return fmt.Sprintf("did you mean %q?", match)
	}
	return "the keys are " + strings.Join(known, ", ")
}

// setFields stores a table with known keys in the struct that target points to.
func setFields(prefix string, target any, table map[string]any) error {
	for key, field := range keyedFields(target) {
		value, given := table[key]
		if !given {
			continue
		}
		if inner, ok := value.(map[string]any); ok && field.Kind() == reflect.Struct {
			section := field.Addr().Interface()
			inner, err := lowerKeys(key+".", inner, keysOf(section))
			if err != nil {
				return err
			}
			if err := setFields(key+".", section, inner); err != nil {
				return err
			}
			continue
		}
		isPair := field.Kind() == reflect.Array && field.Len() == 2
		if _, isList := value.([]any); isPair && !isList && setValue(field, []any{value, value}) || setValue(field, value) {
			continue
		}
		expected, ok := expectedValues[prefix+key]
		if !ok && isPair {
			expected = "a pair [min, max], or one number"
		} else if !ok {
			expected = "a number"
		}
		return keyError(prefix+key, "expected %s, got %s", expected, shownValue(value))
	}
	return nil
}

// setValue stores a value in a field, and reports whether it has the field's type and length.
func setValue(field reflect.Value, value any) bool {
	switch value := value.(type) {
	case int64:
		return setValue(field, float64(value))
	case float64, string, bool:
		if field.Type() != reflect.TypeOf(value) {
			return false
		}
		field.Set(reflect.ValueOf(value))
		return true
	case []any:
		if field.Kind() != reflect.Array || field.Len() != len(value) {
			return false
		}
		for i, item := range value {
			if !setValue(field.Index(i), item) {
				return false
			}
		}
		return true
	}
	return false
}

// keyedFields yields the key and the field of each member of the struct that target points to.
func keyedFields(target any) iter.Seq2[string, reflect.Value] {
	return func(yield func(string, reflect.Value) bool) {
		for member, field := range reflect.ValueOf(target).Elem().Fields() {
			if key, _, _ := strings.Cut(member.Tag.Get("json"), ","); key != "" && key != "-" && !yield(key, field) {
				return
			}
		}
	}
}

func keysOf(target any) (keys []string) {
	for key := range keyedFields(target) {
		keys = append(keys, key)
	}
	return keys
}

func airframeKeys() []string { return append(keysOf(&Airframe{}), "base") }

func keyError(key, format string, args ...any) error {
	return fault.New(rltools.ErrArgument, "%.60s: %s", key, fmt.Sprintf(format, args...))
}

func shownValue(value any) string {
	text, err := json.Marshal(value)
	if err != nil { // NaN, for one
		text = fmt.Append(nil, value)
	}
	return fmt.Sprintf("%.100s", strings.ReplaceAll(string(text), ",", ", "))
}

// nearest returns the word that a misspelling most likely stands for, or "" if none is close.
func nearest(written string, words []string) (best string) {
	written = strings.ToLower(written)
	fewest := min(len(written)/3, 3) + 2
	for _, word := range words {
		if edits := editDistance(written, word); edits < fewest {
			best, fewest = word, edits
		}
	}
	if best != "" {
		return best
	}
	parts := strings.FieldsFunc(written, func(c rune) bool { return strings.ContainsRune("_-. ", c) })
	for _, word := range words { // as in motor_lag and racer.toml
		if slices.Contains(parts, word) && len(word) > len(best) {
			best = word
		}
	}
	return best
}

// editDistance returns the Levenshtein distance.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
