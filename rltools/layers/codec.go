package layers

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"hyperdrone/internal/fault"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// A description is a JSON object with the layer's kind under "type" and each field under its tag.
// encoding/json cannot fill interface fields, so the two functions here walk the containers.

var (
	layerType  = reflect.TypeFor[rltools.Layer]()
	layersType = reflect.TypeFor[[]rltools.Layer]()
)

// fields returns a description's settings by name. A list of layers has the one setting "layers".
//
// A setting that is added to a released layer must leave older descriptions as they were, since files and
// source IDs hold their bytes. Tag it omitzero, and add default:"JSON" if another value means the same as
// zero. It is then left out while it has such a value, unless all is true.
func fields(layer reflect.Value, all bool) map[string]reflect.Value {
	if layer.Kind() == reflect.Slice {
		return map[string]reflect.Value{"layers": layer}
	}
	found := map[string]reflect.Value{}
	for i := range layer.NumField() {
		tag, field := layer.Type().Field(i).Tag, layer.Field(i)
		name, optional := strings.CutSuffix(tag.Get("json"), ",omitzero")
		if optional && !all {
			if text, _ := json.Marshal(field.Interface()); field.IsZero() || string(text) == tag.Get("default") {
				continue
			}
		}
		if name != "-" {
			found[name] = field
		}
	}
	return found
}

// walk limits the size and depth of a description, which may have cycles or shared parts.
type walk struct{ layers int }

func (w *walk) enter(depth int) error {
	if w.layers++; depth > graph.MaxDepth || w.layers > graph.MaxLayers {
		return fault.New(rltools.ErrArgument,
			"the description exceeds the limit of %d layers nested %d deep", graph.MaxLayers, graph.MaxDepth)
	}
	return nil
}

// Marshal writes a description as the JSON that checkpoints hold. Equal descriptions give equal bytes.
func Marshal(layer rltools.Layer) ([]byte, error) {
	object, err := new(walk).encode(layer, "", 0)
	if err != nil {
		return nil, err
	}
	return json.Marshal(object)
}

func (w *walk) encode(layer rltools.Layer, path string, depth int) (map[string]any, error) {
	if err := w.enter(depth); err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(kinds, func(known rltools.Layer) bool { return reflect.TypeOf(known) == reflect.TypeOf(layer) }) {
		return nil, fault.New(rltools.ErrArgument, "%s: expected a value from package layers, got %T",
			graph.Describe(path, "description"), layer)
	}
	if mlp, ok := layer.(MLP); ok {
		if err := mlp.check(); err != nil {
			return nil, fault.New(rltools.ErrArgument, "%s: %w", graph.Describe(path, layer.Kind()), err)
		}
	}
	object := map[string]any{"type": layer.Kind()}
	for name, field := range fields(reflect.ValueOf(layer), false) {
		var err error
		switch {
		case field.Type().AssignableTo(layersType):
			list := make([]any, field.Len())
			for i := 0; i < len(list) && err == nil; i++ {
				inner, _ := field.Index(i).Interface().(rltools.Layer)
				list[i], err = w.encode(inner, graph.Join(path, strconv.Itoa(i)), depth+1)
			}
			object[name] = list
		case field.Type() == layerType && !field.IsNil():
			object[name], err = w.encode(field.Interface().(rltools.Layer), graph.Join(path, name), depth+1)
		default:
			var text []byte
			text, err = json.Marshal(field.Interface())
			object[name], err = json.RawMessage(text), settingError(err, path, layer.Kind(), name)
		}
		if err != nil {
			return nil, err
		}
	}
	return object, nil
}

// Unmarshal reads what Marshal wrote. A missing setting takes its zero value. Unknown layers and
// settings are refused, since ignoring one could change the results.
func Unmarshal(text []byte) (rltools.Layer, error) {
	var tree any
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if !json.Valid(text) || decoder.Decode(&tree) != nil {
		return nil, fault.New(rltools.ErrArgument, "the description is not valid JSON")
	}
	return new(walk).decode(tree, "", 0)
}

func (w *walk) decode(tree any, path string, depth int) (rltools.Layer, error) {
	if err := w.enter(depth); err != nil {
		return nil, err
	}
	object, _ := tree.(map[string]any)
	kind, ok := object["type"].(string)
	if !ok {
		return nil, fault.New(rltools.ErrArgument, `%s: expected a JSON object with a "type"`, graph.Describe(path, "description"))
	}
	index := slices.IndexFunc(kinds, func(known rltools.Layer) bool { return known.Kind() == kind })
	if index < 0 {
		return nil, fault.New(rltools.ErrArgument, "%s: unknown type of layer", graph.Describe(path, strconv.Quote(kind)))
	}
	delete(object, "type")
	layer := reflect.New(reflect.TypeOf(kinds[index])).Elem()
	known := fields(layer, true)
	for _, name := range slices.Sorted(maps.Keys(object)) {
		field, ok := known[name]
		var err error
		switch {
		case !ok:
			err = fault.New(rltools.ErrArgument, "%s: unknown setting %q", graph.Describe(path, kind), name)
		case field.Type().AssignableTo(layersType):
			items, ok := object[name].([]any)
			if !ok {
				err = settingError(errors.New("expected a list of layers"), path, kind, name)
			}
			var list []rltools.Layer
			for i := 0; i < len(items) && err == nil; i++ {
				var inner rltools.Layer
				inner, err = w.decode(items[i], graph.Join(path, strconv.Itoa(i)), depth+1)
				list = append(list, inner)
			}
			field.Set(reflect.ValueOf(list))
		case field.Type() == layerType && object[name] != nil:
			var inner rltools.Layer
			if inner, err = w.decode(object[name], graph.Join(path, name), depth+1); err == nil {
				field.Set(reflect.ValueOf(inner))
			}
		default:
			text, _ := json.Marshal(object[name]) // it came from JSON
			err = settingError(json.Unmarshal(text, field.Addr().Interface()), path, kind, name)
		}
		if err != nil {
			return nil, err
		}
	}
	if mlp, ok := layer.Addr().Interface().(*MLP); ok {
		mlp.Linear = mlp.isLinear() // JSON lists every setting, so none was left out by mistake.
	}
	return layer.Interface().(rltools.Layer), nil
}

func settingError(err error, path, kind, name string) error {
	if err == nil {
		return nil
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("expected %s, got %s", mismatch.Type, mismatch.Value)
	}
	return fault.New(rltools.ErrArgument, "%s: %s: %w", graph.Describe(path, kind), name, err)
}
