package header

import (
	"strconv"
	"strings"
)

// template is a type such as a::b::Name<x,y<z>>, split at its outermost level.
type template struct {
	name      string
	arguments []string
}

func split(text string) template {
	name, inside, _ := strings.Cut(text, "<")
	t, depth, start := template{name: name}, 0, 0
	for i, c := range inside {
		if depth == 0 && (c == ',' || c == '>') {
			t.arguments, start = append(t.arguments, inside[start:i]), i+1
		}
		switch c {
		case '<':
			depth++
		case '>':
			depth--
		}
	}
	return t
}

// numbers returns the arguments that are whole numbers. Versions differ in the types between them.
func (t template) numbers() []int {
	var numbers []int
	for _, argument := range t.arguments {
		if n, err := strconv.ParseInt(strings.TrimRight(argument, "uUlL"), 10, 32); err == nil && n >= 0 {
			numbers = append(numbers, int(n))
		}
	}
	return numbers
}

// after returns what follows marker in the first argument that contains it.
func (t template) after(marker string) (string, bool) {
	for _, argument := range t.arguments {
		if _, rest, ok := strings.Cut(argument, marker); ok {
			return rest, true
		}
	}
	return "", false
}
