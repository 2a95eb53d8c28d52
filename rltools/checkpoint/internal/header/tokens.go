package header

import "strings"

// lexer splits C++ into words, numbers, literals and punctuation. It drops comments and directives.
type lexer struct {
	text   string
	offset int
	// onNonFinite is called for each comment that mentions NaN or infinity.
	onNonFinite func()
}

// next returns "" at the end.
func (l *lexer) next() string {
	for l.offset < len(l.text) {
		rest := l.text[l.offset:]
		switch c := rest[0]; {
		case c <= ' ' || c == '\\' || c >= 0x80: // with byte order marks and no-break spaces
			l.offset++
		case strings.HasPrefix(rest, "//"):
			l.comment(lineLength(rest))
		case strings.HasPrefix(rest, "/*"):
			inside, _, _ := strings.Cut(rest[2:], "*/")
			l.comment(min(len(inside)+4, len(rest)))
		case c == '#':
			l.offset += directiveLength(rest)
		default:
			token := rest[:tokenLength(rest)]
			l.offset += len(token)
			return token
		}
	}
	return ""
}

func (l *lexer) comment(length int) {
	for word := range strings.FieldsFuncSeq(l.text[l.offset:][:length], func(r rune) bool { return r < 0x80 && !isWord(byte(r)) }) {
		switch strings.ToLower(word) {
		case "nan", "nans", "inf", "infs", "infinity", "infinite", "finite", "nonfinite":
			l.onNonFinite()
		}
	}
	l.offset += length
}

// line is the number of the line that the last token ended on.
func (l *lexer) line() int { return 1 + strings.Count(l.text[:l.offset], "\n") }

// lineLength counts continued lines as one.
func lineLength(text string) int {
	for i := 0; i < len(text); i++ {
		switch {
		case strings.HasPrefix(text[i:], "\\\r\n"):
			i += 2
		case strings.HasPrefix(text[i:], "\\\n"):
			i++
		case text[i] == '\n' || text[i] == '\r':
			return i
		}
	}
	return len(text)
}

// directiveLength ends #include and #pragma once at their last word, so that they still parse if
// their line was joined to the next.
func directiveLength(text string) int {
	rest := strings.TrimLeft(text[1:], " \t")
	if file, ok := strings.CutPrefix(rest, "include"); ok {
		file = strings.TrimLeft(file, " \t\r\n")
		if file != "" && (file[0] == '<' || file[0] == '"') {
			if end := strings.IndexAny(file[1:], ">\"\n"); end >= 0 {
				return len(text) - len(file) + end + 2
			}
		}
	} else if after, ok := strings.CutPrefix(rest, "pragma once"); ok {
		return len(text) - len(after)
	}
	return lineLength(text)
}

func tokenLength(text string) int {
	i := 1
	switch c := text[0]; {
	case c == '"' || c == '\'':
		for ; i < len(text) && text[i] != c && text[i] != '\n'; i++ {
			if text[i] == '\\' {
				i++
			}
		}
		return min(i+1, len(text))
	case isDigit(c) || c == '.':
		for i < len(text) && (isWord(text[i]) || text[i] == '.' || isExponentSign(text[i-1], text[i])) {
			i++
		}
	case isWord(c):
		for i < len(text) && isWord(text[i]) {
			i++
		}
	}
	return i
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
func isWord(c byte) bool  { return isDigit(c) || c == '_' || ('a' <= c|0x20 && c|0x20 <= 'z') }

func isExponentSign(before, c byte) bool {
	return (c == '+' || c == '-') && (before|0x20 == 'e' || before|0x20 == 'p')
}
