// Package csyntax writes pieces of C: statements, literals, comments and constant arrays.
package csyntax

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"hyperdrone/internal/graph"
)

// Indent is one level.
const Indent = "    "

// Statements are lines of C.
type Statements []string

// Add formats one line.
func (s *Statements) Add(format string, args ...any) { *s = append(*s, fmt.Sprintf(format, args...)) }

// Repeat puts what body adds in a loop. part returns the current one of the runs of size elements at address.
func (s *Statements) Repeat(count int, body func(part func(address string, size int) string)) {
	if count == 1 {
		body(func(address string, _ int) string { return address })
		return
	}
	s.Add("for (size_t i = 0; i < %d; i++) {", count)
	first := len(*s)
	body(func(address string, size int) string { return fmt.Sprintf("%s + i * %d", address, size) })
	for i := first; i < len(*s); i++ {
		(*s)[i] = Indent + (*s)[i]
	}
	s.Add("}")
}

// unsafeInComment leaves out whatever could end a comment, splice lines or form a trigraph.
var unsafeInComment = regexp.MustCompile(`[^\pL\pN _.,:;()\[\]<>=+/^%'°·-]`)

// unsafeInNote keeps the rest of ASCII's punctuation too, apart from the backslash, the question mark and an
// asterisk beside a slash. Other asterisks stay, since patterns for joint names have them.
var unsafeInNote = regexp.MustCompile(`[^\pL\pN[:print:]°·]|[\\?]|\*/|/\*`)

// Comment formats one, in which any text stays text.
func Comment(format string, args ...any) string {
	return "/* " + unsafeInComment.ReplaceAllString(fmt.Sprintf(format, args...), "_") + " */"
}

// Note is Comment for a line of free text, of which it keeps more.
func Note(line string) string { return "/*   " + unsafeInNote.ReplaceAllString(line, "_") + " */" }

// Literal returns the shortest decimal that a C compiler reads back as exactly x.
func Literal(x float32) string {
	text := strconv.FormatFloat(float64(x), 'g', -1, 32)
	if !strings.ContainsAny(text, ".e") {
		text += ".0"
	}
	return text + "f"
}

// Plus returns the address of the element that lies offset after address.
func Plus(address string, offset int) string {
	if offset == 0 {
		return address
	}
	return fmt.Sprintf("%s + %d", address, offset)
}

// Word returns an unsigned hexadecimal literal.
func Word(x uint32) string { return fmt.Sprintf("0x%08xu", x) }

// Shapes lists those of some values, for a comment.
func Shapes(values ...graph.Value) string {
	var words []string
	for _, v := range values {
		words = append(words, graph.Format(v.Shape))
	}
	return strings.Join(words, ", ")
}
