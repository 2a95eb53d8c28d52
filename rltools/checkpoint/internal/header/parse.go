package header

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Limits far above real use, which bound recursion and memory.
const (
	maxDepth      = 48
	maxName       = 64
	maxNamespaces = 1 << 17
)

var errTruncated = errors.New("truncated: the header stops inside a declaration or a namespace")

// namespace holds the aliases and the array that describe a model. Reopening a namespace adds to them.
type namespace struct {
	depth    int
	children map[string]*namespace
	// aliases has the right side of each "using NAME = ...;", without spaces.
	aliases map[string]string
	// memory is the array of that name, or nil. inBytes says that its elements are chars.
	memory  []float64
	inBytes bool
	// zeroed says that a comment in this namespace mentions values that are not finite.
	zeroed bool
}

type parser struct {
	lexer
	open       []*namespace
	namespaces int
}

// parse returns the global namespace.
func parse(text string) (*namespace, error) {
	p := &parser{lexer: lexer{text: text}, open: []*namespace{{}}}
	p.onNonFinite = func() { p.current().zeroed = true }
	for previous, token := "", p.next(); token != ""; previous, token = token, p.next() {
		if err := p.declaration(previous, token); errors.Is(err, errTruncated) || (err != nil && p.offset == len(text)) {
			return nil, errTruncated
		} else if err != nil {
			return nil, fmt.Errorf("line %d: %w", p.line(), err)
		}
	}
	if len(p.open) > 1 {
		return nil, errTruncated
	}
	return p.open[0], nil
}

func (p *parser) current() *namespace { return p.open[len(p.open)-1] }

func (p *parser) declaration(previous, token string) (err error) {
	switch token {
	case "namespace":
		return p.enter()
	case "using":
		return p.alias()
	case "memory":
		return p.array(previous)
	case "{":
		_, err = p.until("}")
	case "}":
		if len(p.open) == 1 {
			return errors.New("a brace closes nothing")
		}
		p.open = p.open[:len(p.open)-1]
	}
	return err
}

// until joins the tokens before the first end that is outside braces.
func (p *parser) until(end string) (string, error) {
	var joined strings.Builder
	for depth := 0; ; {
		token := p.next()
		switch {
		case token == "":
			return "", errTruncated
		case token == end && depth == 0:
			return joined.String(), nil
		case token == "{":
			depth++
		case token == "}":
			depth--
		}
		joined.WriteString(token)
	}
}

func (p *parser) enter() error {
	for n := p.current(); ; {
		switch token := p.next(); {
		case token == "{":
			if p.open = append(p.open, n); len(p.open) > maxDepth {
				return fmt.Errorf("namespaces exceed the limit of %d levels", maxDepth)
			}
			return nil
		case token == "=":
			_, err := p.until(";")
			return err
		case token == ":":
		case token == "" || !isWord(token[0]) || len(token) > maxName:
			return fmt.Errorf("expected the name of a namespace, got %.40q", token)
		case n.depth == maxDepth || p.namespaces == maxNamespaces:
			return fmt.Errorf("namespaces exceed the limit of %d levels or %d in all", maxDepth, maxNamespaces)
		default:
			if n.children == nil {
				n.children = map[string]*namespace{}
			}
			if n.children[token] == nil {
				n.children[token] = &namespace{depth: n.depth + 1}
				p.namespaces++
			}
			n = n.children[token]
		}
	}
}

func (p *parser) alias() error {
	text, err := p.until(";")
	name, value, ok := strings.Cut(text, "=")
	if err != nil || !ok {
		return err
	}
	n := p.current()
	if previous, ok := n.aliases[name]; ok && previous != value {
		return fmt.Errorf("%.40q is defined twice", name)
	}
	if n.aliases == nil {
		n.aliases = map[string]string{}
	}
	n.aliases[name] = value
	return nil
}

// array reads what follows the word "memory", if that is its definition.
func (p *parser) array(elementType string) error {
	if start := p.offset; p.next() != "[" {
		p.offset = start
		return nil
	}
	n := p.current()
	if n.memory != nil {
		return errors.New(`"memory" is defined twice`)
	}
	if _, err := p.until("{"); err != nil {
		return err
	}
	n.memory, n.inBytes = []float64{}, elementType == "char" || elementType == "uint8_t"
	for token := p.next(); token != "}"; {
		value, err := p.number(token)
		if err != nil {
			return err
		}
		n.memory = append(n.memory, value)
		if token = p.next(); token == "," {
			token = p.next()
		} else if token != "}" {
			return fmt.Errorf("expected a comma between numbers, got %.40q", token)
		}
	}
	return nil
}

func (p *parser) number(token string) (float64, error) {
	sign := 1.0
	switch token {
	case "-":
		sign, token = -1, p.next()
	case "+":
		token = p.next()
	}
	if token != "" && (isDigit(token[0]) || token[0] == '.') {
		if !strings.ContainsAny(token, ".pP") {
			if whole, err := strconv.ParseInt(strings.TrimRight(token, "uUlL"), 0, 64); err == nil {
				return sign * float64(whole), nil
			}
		}
		digits, bits := strings.TrimRight(token, "fF"), 64
		if digits != token {
			bits = 32
		}
		if value, err := strconv.ParseFloat(digits, bits); err == nil {
			return sign * value, nil
		}
	}
	return 0, fmt.Errorf("expected a finite number, got %.40q", token)
}
