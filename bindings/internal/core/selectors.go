package core

import (
	"maps"
	"slices"

	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
	"hyperdrone/rltools/model"
	"hyperdrone/rltools/selector"
)

// selection is one of Python's selectors: its class, and its arguments.
type selection struct {
	Type  string
	Words []string
	Inner []selection
}

// resolve returns nil for a nil selection.
func (s *selection) resolve(m *model.Model) (rltools.Selector, error) {
	if s == nil {
		return nil, nil
	}
	tags := map[string]bool{"default": true}
	for _, p := range m.Parameters() {
		for _, tag := range p.Tags {
			tags[tag] = true
		}
	}
	return s.build(tags)
}

func (s *selection) build(tags map[string]bool) (_ rltools.Selector, err error) {
	inner := make([]rltools.Selector, len(s.Inner))
	for i := range inner {
		if inner[i], err = s.Inner[i].build(tags); err != nil {
			return nil, err
		}
	}
	switch s.Type {
	case "All":
		return selector.All(), nil
	case "Only":
		// A misspelt tag inside Not would silently train what was meant to be frozen.
		if i := slices.IndexFunc(s.Words, func(tag string) bool { return !tags[tag] }); i >= 0 {
			return nil, fault.New(rltools.ErrArgument, "no parameter has the tag %q; the tags are %q", s.Words[i], slices.Sorted(maps.Keys(tags)))
		}
		return selector.Only(s.Words...), nil
	case "ParameterGroup":
		var group rltools.Group
		err = group.UnmarshalText([]byte(s.Words[0]))
		return selector.ParameterGroup(group), err
	case "Category":
		var category rltools.Category
		err = category.UnmarshalText([]byte(s.Words[0]))
		return selector.Category(category), err
	case "Any":
		return selector.Any(inner...), nil
	case "Every":
		return selector.Every(inner...), nil
	case "Not":
		return selector.Not(inner[0]), nil
	default:
		return nil, fault.New(rltools.ErrArgument, "expected a selector from hyperdrone.selectors, got a %s", s.Type)
	}
}

// selectors reads a request's "update" and "decay", either of which may be missing.
func selectors(m *model.Model, request string) (update, decay rltools.Selector, err error) {
	var r struct{ Update, Decay *selection }
	if err = decode(request, &r); err == nil {
		update, err = r.Update.resolve(m)
	}
	if err == nil {
		decay, err = r.Decay.resolve(m)
	}
	return update, decay, err
}

// Select returns the names of the parameters that the request's "update" chooses.
func Select(handle int64, request string) (string, error) {
	return with(handle, func(m *model.Model) (string, error) {
		chosen, _, err := selectors(m, request)
		if err != nil {
			return "", err
		}
		names := []string{}
		for _, p := range m.Parameters() {
			if chosen(p) {
				names = append(names, p.Name)
			}
		}
		return encode(names)
	})
}
