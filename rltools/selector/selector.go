// Package selector chooses parameters by tag, group and category, to freeze some or decay others.
package selector

import (
	"slices"

	"hyperdrone/rltools"
)

// All selects every parameter.
func All() rltools.Selector { return func(rltools.Parameter) bool { return true } }

// Only selects the parameters that have any of the tags.
func Only(tags ...string) rltools.Selector {
	return func(p rltools.Parameter) bool {
		return slices.ContainsFunc(tags, func(tag string) bool { return slices.Contains(p.Tags, tag) })
	}
}

// ParameterGroup selects one group.
func ParameterGroup(group rltools.Group) rltools.Selector {
	return func(p rltools.Parameter) bool { return p.Group == group }
}

// Category selects one category.
func Category(category rltools.Category) rltools.Selector {
	return func(p rltools.Parameter) bool { return p.Category == category }
}

// Any selects what at least one of the selectors does.
func Any(selectors ...rltools.Selector) rltools.Selector {
	return func(p rltools.Parameter) bool {
		return slices.ContainsFunc(selectors, func(s rltools.Selector) bool { return s(p) })
	}
}

// Every selects what all of the selectors do.
func Every(selectors ...rltools.Selector) rltools.Selector {
	return func(p rltools.Parameter) bool {
		return !slices.ContainsFunc(selectors, func(s rltools.Selector) bool { return !s(p) })
	}
}

// Not selects what s does not.
func Not(s rltools.Selector) rltools.Selector {
	return func(p rltools.Parameter) bool { return !s(p) }
}
