package esp32

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"hyperdrone/internal/graph"
)

const indent = "    "

// statements are lines of C.
type statements []string

func (s *statements) add(format string, args ...any) { *s = append(*s, fmt.Sprintf(format, args...)) }

// repeat puts what body adds in a loop. part returns the current one of the runs of size elements at address.
func (s *statements) repeat(count int, body func(part func(address string, size int) string)) {
	if count == 1 {
		body(func(address string, _ int) string { return address })
		return
	}
	s.add("for (size_t i = 0; i < %d; i++) {", count)
	first := len(*s)
	body(func(address string, size int) string { return fmt.Sprintf("%s + i * %d", address, size) })
	for i := first; i < len(*s); i++ {
		(*s)[i] = indent + (*s)[i]
	}
	s.add("}")
}

// unsafeInComment leaves out whatever could end a comment, splice lines or form a trigraph.
var unsafeInComment = regexp.MustCompile(`[^\pL\pN _.,:;()\[\]<>=+/^%'°·-]`)

// unsafeInNote keeps the rest of ASCII's punctuation too, apart from the asterisk, backslash and question mark.
var unsafeInNote = regexp.MustCompile(`[^\pL\pN[:print:]°·]|[*\\?]`)

func comment(format string, args ...any) string {
	return "/* " + unsafeInComment.ReplaceAllString(fmt.Sprintf(format, args...), "_") + " */"
}

// literal returns the shortest decimal that a C compiler reads back as exactly x.
func literal(x float32) string {
	text := strconv.FormatFloat(float64(x), 'g', -1, 32)
	if !strings.ContainsAny(text, ".e") {
		text += ".0"
	}
	return text + "f"
}

// plus returns the address of the element that lies offset after address.
func plus(address string, offset int) string {
	if offset == 0 {
		return address
	}
	return fmt.Sprintf("%s + %d", address, offset)
}

func word(x uint32) string { return fmt.Sprintf("0x%08xu", x) }

func shapes(values ...graph.Value) string {
	var words []string
	for _, v := range values {
		words = append(words, graph.Format(v.Shape))
	}
	return strings.Join(words, ", ")
}
