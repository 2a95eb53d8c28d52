package tests

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/model"
)

// headerSmall is y = relu([[1, 2, 3], [4, 5, 6]]·x + [1, -2]) with padded rows, in mixed generations.
const headerSmall = `#include <rl_tools/nn/layers/dense/layer.h>
namespace rl_tools::checkpoint::actor {
  namespace layer_0 {
    namespace weights { namespace parameters_memory {
      constexpr float memory[] = {0X1P+0f, 2.0f, 0x1.8p1f, 9, 4, 5e0, 6, 9,};
      using CONTAINER_SPEC = matrix::Specification<float, unsigned long, 2, 3, matrix::layouts::RowMajorAlignment<unsigned long, 4>>;
    } }
    namespace biases { namespace parameters_memory {
      alignas(float) const unsigned char memory[] = {0, 0, 128, 63, 0, 0, 0, 0xC0};
      using SHAPE = tensor::Shape<unsigned long, 2>;
      using SPEC = tensor::Specification<float, unsigned long, SHAPE>;
    } }
    using CONFIG = nn::layers::dense::Configuration<float, unsigned long, 2, nn::activation_functions::ActivationFunction::RELU>;
  }
  namespace model_definition { using CHAIN = Module<layer_0::TEMPLATE>; }
  using TYPE = model_definition::MODEL;
}
namespace rl_tools::checkpoint::example {
  namespace inputs::_0 {
    constexpr double memory[] = {1, -0.5, 1};
    using SHAPE = tensor::Shape<int, 1, 1, 3>; using SPEC = tensor::Specification<double, int, SHAPE>;
  }
  namespace outputs::_0 {
    constexpr float memory[] = {4, 5.5f};
    using SHAPE = tensor::Shape<int, 1, 1, 2>; using SPEC = tensor::Specification<float, int, SHAPE>;
  }
}
namespace rl_tools::checkpoint::meta { char name[] = "a } \" // namespace"; }
`

func TestHeaderForms(t *testing.T) {
	for _, text := range []string{
		headerSmall,
		"\ufeff/*" + strings.Repeat("It's a licence { with a namespace.\r\n", 500) + "*/" + strings.ReplaceAll(headerSmall, "\n", " // }\r\n"),
		strings.ReplaceAll(headerSmall, "\n", " "),
		strings.NewReplacer("::", "\n:: ", ",", "\t/**/,", "=", "\n=\n").Replace(headerSmall),
		strings.Replace(headerSmall, "RowMajorAlignment<unsigned long, 4>", "Fixed<unsigned long, 4, 1>", 1),
	} {
		loaded := ckptLoaded(t, []byte(text))
		assert.Equal(t, layers.Sequential{layers.Dense{Units: 2, Activation: rltools.ReLU}}, loaded.Model.Layer())
		tensors, err := loaded.Model.StateDict()
		require.NoError(t, err)
		assert.Equal(t, []float32{1, 2, 3, 4, 5, 6}, tensors["0.weights"].Float32())
		assert.Equal(t, []float32{1, -2}, tensors["0.biases"].Float32())
		assert.Equal(t, []float32{4, 5.5}, loaded.Example.Output.Float32())
		assert.Empty(t, loaded.Warnings)
	}
}

func TestHeaderWithACommentOnNaNNeedsAnExample(t *testing.T) {
	text := "// NaN became 0\n" + headerSmall
	assert.Empty(t, ckptLoaded(t, []byte(text)).Warnings)
	bare, _, _ := strings.Cut(text, "namespace rl_tools::checkpoint::example")
	ckptRefused(t, []byte(bare), "exports as zero", "delete it")
}

func TestHeaderSamplingConstants(t *testing.T) {
	with := func(kind, constants string) []byte {
		bare, _, _ := strings.Cut(headerSmall, "namespace rl_tools::checkpoint::example")
		return []byte(strings.NewReplacer("namespace model_definition", fmt.Sprintf(`namespace layer_1 {
			using PARAMETERS = struct PARAMETERS { static constexpr float %s; };
			using CONFIG = nn::layers::%s::Configuration<float, int, PARAMETERS>;
		} namespace model_definition`, constants, kind), "layer_0::TEMPLATE", "layer_0::TEMPLATE, layer_1::TEMPLATE").Replace(bare))
	}
	last := func(text []byte) rltools.Layer { return ckptLoaded(t, text).Model.Layer().(layers.Sequential)[1] }
	assert.Equal(t, layers.SampleAndSquash{}, last(with("sample_and_squash", "LOG_STD_LOWER_BOUND = -20.0")))
	assert.Equal(t, layers.TD3Sampling{Std: 0.25}, last(with("td3_sampling", "STD = 0.25")))
	ckptRefused(t, with("sample_and_squash", "LOG_STD_LOWER_BOUND = -5"), "LOG_STD_LOWER_BOUND is -5", "set it to -20")
	ckptRefused(t, with("sample_and_squash", "LOG_STD_UPPER_BOUND = 0"), "set it to 2")
	ckptRefused(t, with("sample_and_squash", "LOG_PROBABILITY_EPSILON = 0.001"), "set it to 1e-06")
	ckptRefused(t, with("td3_sampling", "STD = 0"), "needs a positive one")
}

func TestHeaderRefusals(t *testing.T) {
	for words, edit := range map[string][2]string{
		"does not reproduce":               {"5.5f", "5.6f"},
		"held NaN or infinity":             {"2.0f", "0 /* nan */"},
		`line 5: expected a finite number`: {"2.0f", "NAN"},
		"expected a comma":                 {"2.0f", "1 + 1"},
		"expected bytes, got 256":          {"128", "256"},
		"does not match its 7 bytes":       {"128, ", ""},
		"rows of pitch 8":                  {"long, 4>", "long, 8>"},
		"ColumnMajorAlignment":             {"RowMajor", "ColumnMajor"},
		`layer type "attention"`:           {"dense::Conf", "attention::Conf"},
		`layer type "undeclared"`:          {"using CONFIG", "using OTHER"},
		"its 1 layers in order":            {"layer_0::TEMPLATE", "layer_0::TEMPLATE, layer_1::TEMPLATE"},
		"defined twice":                    {"using TYPE =", "using TYPE = A; using TYPE ="},
		"closes nothing":                   {"#include", "} #include"},
		"48 levels":                        {"#include", strings.Repeat("namespace {", 100000) + "#include"},
		"truncated":                        {"#include", strings.Repeat("{", 100000) + "#include"},
	} {
		ckptRefused(t, []byte(strings.Replace(headerSmall, edit[0], edit[1], 1)), words)
	}
}

func TestHeaderCutsNeverGiveAnotherModel(t *testing.T) {
	want := ckptBytes(t, ckptLoaded(t, []byte(headerSmall)).Model)
	for end := range len(headerSmall) {
		ckptRefusedOrWhole(t, []byte(headerSmall[:end]), want)
	}
}

func TestHeaderOfRaptorEqualsItsTar(t *testing.T) {
	var files [][]byte
	for _, name := range []string{"raptor_px4.tar", "raptor_px4_hexfloat.h"} {
		loaded, err := checkpoint.Load(tarRealPath(t, name), checkpoint.LoadOptions{})
		require.NoError(t, err)
		assert.NotNil(t, loaded.Example)
		files = append(files, ckptBytes(t, loaded.Model))
	}
	assert.Equal(t, files[0], files[1])
}

// tarVision has most layer types, and two inputs.
func tarVision(t testing.TB) (*model.Model, []byte) {
	t.Helper()
	m, err := model.New(layers.Parallel{Branches: []rltools.Layer{
		layers.Sequential{
			layers.Unflatten{Shape: []int{4, 3, 1}}, layers.ResNetBlock{Channels: 2},
			layers.MaxPool2d{Kernel: layers.Square(2)}, layers.Flatten{},
		},
		layers.Sequential{layers.Embedding{Classes: 3, Units: 2}, layers.Flatten{}},
	}, Head: layers.Sequential{layers.GRU{Units: 2}, layers.TD3Sampling{}}}, [][]int{{12}, {1}}, model.Config{})
	require.NoError(t, err)
	var buffer bytes.Buffer
	_, err = checkpoint.WriteRLtools(&buffer, m, "vision")
	require.NoError(t, err)
	return m, buffer.Bytes()
}

func TestSaveRLtools(t *testing.T) {
	m, data := tarVision(t)
	path := filepath.Join(t.TempDir(), "policy.tar")
	notes, err := checkpoint.SaveRLtools(path, m, "vision")
	require.NoError(t, err)
	assert.Empty(t, notes)

	_, err = checkpoint.SaveRLtools(path, ckptModel(t, layers.LSTM{Units: 1}, 1, model.Config{}), "other")
	assert.ErrorIs(t, err, rltools.ErrArgument)
	_, err = checkpoint.SaveRLtools(path, nil, "other")
	assert.ErrorIs(t, err, rltools.ErrArgument)
	_, err = checkpoint.SaveRLtools(filepath.Dir(path), m, "other")
	assert.ErrorIs(t, err, rltools.ErrFile)

	saved, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, data, saved)
	want, err := m.StateDict()
	require.NoError(t, err)
	got, err := ckptLoaded(t, saved).Model.StateDict()
	require.NoError(t, err)
	require.Len(t, got, len(want))
	for name, tensor := range want {
		assert.Equal(t, tensor.Float32(), got[name].Float32(), name)
	}
}

func FuzzCheckpointHeader(f *testing.F) {
	f.Add([]byte(headerSmall))
	f.Fuzz(ckptFuzz)
}

// Sizes and settings matter most, so this target changes one attribute of a model of many types.
func FuzzCheckpointTarAttribute(f *testing.F) {
	f.Add(uint16(0), "1")
	_, data := tarVision(f)
	original := tarUnpack(f, data)
	f.Fuzz(func(t *testing.T, line uint16, value string) {
		ckptFuzz(t, original.withAttribute(int(line), value).pack(t))
	})
}

func TestCheckpointSurvivesMutations(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	_, vision := tarVision(t)
	native := bytes.Replace(ckptBytes(t, ckptModel(t, ckptActor, 2, model.Config{})), []byte("checksum"), []byte("disabled"), 1)
	for _, original := range [][]byte{[]byte(headerSmall), tarSAC("GELU").pack(t), native} {
		for range 500 {
			data := slices.Clone(original)
			at, from := random.IntN(len(data)), random.IntN(len(data))
			switch random.IntN(3) {
			case 0:
				data[at] = data[from]
			case 1:
				data = slices.Delete(data, at, min(at+random.IntN(20), len(data)))
			default:
				data = slices.Insert(data, at, original[from:min(from+random.IntN(20), len(data))]...)
			}
			ckptFuzz(t, data)
		}
	}
	members := tarUnpack(t, vision)
	values := []any{"", 0, 1, 2, -1, 1 << 28, 1 << 62, "1,0", "parallel", "dynamic_conv2d", "unflatten", "multi_agent_wrapper", "embedding"}
	for range 300 {
		ckptFuzz(t, members.withAttribute(random.IntN(1<<16), fmt.Sprint(values[random.IntN(len(values))])).pack(t))
	}
}
