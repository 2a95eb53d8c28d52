package inherit_test

import (
	"reflect"
	"strings"
	"testing"

	"hyperdrone/rltools/model"
	"hyperdrone/rltools/optim"
)

// A field that inherit.go overlooks would silently start afresh in a forked child, or point into a dead runtime.
func TestEveryFieldHasBeenConsidered(t *testing.T) {
	field := func(of reflect.Type, name string) reflect.Type {
		f, _ := of.FieldByName(name)
		return f.Type
	}
	m, o := reflect.TypeFor[model.Model](), reflect.TypeFor[optim.Optimizer]()
	for of, considered := range map[reflect.Type]string{
		m: "store config description home rank ops recurrent samplers batched validates counts single derived " +
			"evaluation chunkRows idleMutex idle tape viewed",
		field(m, "config"):             "Seed DType Matmul Capability Device",
		field(m, "store"):              "RWMutex Graph Device Values Gradients Owned PartialGradients Version Trainers TrainersMade Noise Statistics Metadata",
		reflect.TypeFor[model.State](): "mutex model batch parts steps memory mask",
		o:                              "state model rule id chosen runs",
		field(o, "state"):              "Model DType Kind LR Given Settings Moments Steps Updated",
	} {
		for f := range of.Fields() {
			if !strings.Contains(" "+considered+" ", " "+f.Name+" ") {
				t.Errorf("%v has a new field %s: carry it over in inherit.go if it outlasts a call, then list it here", of, f.Name)
			}
		}
	}
}
