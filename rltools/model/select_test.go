package model_test

import (
	"errors"
	"slices"
	"testing"

	"hyperdrone/rltools"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/model"
)

func TestSelect(t *testing.T) {
	heads := layers.Parallel{Branches: []rltools.Layer{layers.Dense{Units: 2}, layers.Dense{Units: 1}}, Separate: true}
	m, err := model.New(heads, [][]int{{3}}, model.Config{})
	if err != nil {
		t.Fatal(err)
	}
	critic, err := m.Select(1)
	if err != nil {
		t.Fatal(err)
	}
	x, both, one := rltools.NewTensor([]float32{1, -2, 3}, 3), make([]float32, 3), make([]float32, 1)
	if err := errors.Join(m.Evaluate(rltools.NewTensor(both, 3), nil, x), critic.Evaluate(rltools.NewTensor(one, 1), nil, x)); err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(one, both[2:]) || len(critic.Parameters()) != 2 {
		t.Errorf("got %v from %d parameters, want %v from 2", one, len(critic.Parameters()), both[2:])
	}
	for _, outputs := range [][]int{nil, {2}, {0, -1}} {
		if _, err := m.Select(outputs...); !errors.Is(err, rltools.ErrArgument) {
			t.Errorf("Select(%v): got %v", outputs, err)
		}
	}
	if _, err := new(model.Model).Select(0); err == nil {
		t.Error("a model that was not built gave no error")
	}
}
