package tests

import (
	"archive/tar"
	"bytes"
	"encoding/binary"
	"io"
	"maps"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint"
	"hyperdrone/rltools/cpu"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/model"
)

func TestTarReproducesRealExamples(t *testing.T) {
	for name, c := range map[string]struct {
		steps, batch, in, out int
		layer                 rltools.Layer
	}{
		"raptor_px4.tar": {500, 2, 22, 4, layers.Sequential{
			layers.Dense{Units: 16, Activation: rltools.ReLU}, layers.GRU{Units: 16}, layers.Dense{Units: 4},
		}},
		"pendulum_ppo_standardize.tar": {1, 13, 3, 1, layers.Sequential{
			layers.Standardize{}, layers.MLP{Units: 1, Hidden: []int{32, 32}, Activation: rltools.FastTanh},
		}},
	} {
		for _, level := range cpu.Levels() {
			t.Run(name+"/"+level.String(), func(t *testing.T) {
				members := tarUnpack(t, tarRealBytes(t, name))
				x, want := members.floats("example/input"), members.floats("example/output")
				loaded, err := checkpoint.Load(tarRealPath(t, name), checkpoint.LoadOptions{Device: cpu.NewAt(level)})
				require.NoError(t, err)
				m := loaded.Model
				assert.Equal(t, c.layer, m.Layer())
				assert.Empty(t, loaded.Warnings)
				assert.Equal(t, x, loaded.Example.Inputs[0].Float32())
				assert.Equal(t, want, loaded.Example.Output.Float32())

				whole, stepped := make([]float32, len(want)), make([]float32, len(want))
				require.NoError(t, m.Evaluate(rltools.NewTensor(whole, c.steps, c.batch, c.out), nil, rltools.NewTensor(x, c.steps, c.batch, c.in)))
				state, err := m.InitialState(c.batch)
				require.NoError(t, err)
				for i := range c.steps {
					in, out := c.batch*c.in, c.batch*c.out
					require.NoError(t, m.EvaluateStep(rltools.NewTensor(stepped[i*out:][:out], c.batch, c.out), state, nil,
						rltools.NewTensor(x[i*in:][:in], c.batch, c.in)))
				}
				for _, got := range [][]float32{whole, stepped} {
					worst := distance(t, valuesOf(rltools.NewTensor(want)), valuesOf(rltools.NewTensor(got)))
					t.Logf("largest error %.2g", worst)
					assert.True(t, worst <= 1e-5, "largest error %g", worst)
				}
			})
		}
	}
}

func TestTarRefusesDamagedRealFiles(t *testing.T) {
	for _, at := range []string{"0/weights", "1/weights_hidden", "1/initial_hidden_state", "2/biases"} {
		members, at := tarUnpack(t, tarRealBytes(t, "raptor_px4.tar")), "actor/layers/"+at+"/parameters"
		values := members.floats(at)
		for _, change := range []float32{0.01, float32(math.NaN())} {
			values[1] += change
			data, err := binary.Append(nil, binary.LittleEndian, values)
			require.NoError(t, err)
			members[at+"/data"] = string(data)
			ckptRefused(t, members.pack(t), "does not reproduce")
		}
	}
}

// raptor_px4.tar has no end marker, so that alone cannot be what gives a cut away.
func TestTarRefusesEveryCutOfRealFiles(t *testing.T) {
	for name, marker := range map[string]int{"raptor_px4.tar": 0, "pendulum_ppo_standardize.tar": 1024} {
		data := tarRealBytes(t, name)
		for end := 64; end < len(data); end += 64 {
			if end == len(data)-marker {
				assert.NotNil(t, ckptLoaded(t, data[:end]).Example)
			} else {
				ckptRefused(t, data[:end], "truncated")
			}
		}
	}
}

func TestTarNamesOtherRealFormats(t *testing.T) {
	for name, words := range map[string]string{
		"raptor_2025.h5": "HDF5", "go1_policy.onnx": "ONNX", "sb3_ppo_pendulum.zip": "zip archive",
	} {
		_, err := checkpoint.Load(tarRealPath(t, name), checkpoint.LoadOptions{})
		assert.ErrorIs(t, err, rltools.ErrFile)
		assert.ErrorContains(t, err, words)
		assert.ErrorContains(t, err, "hyperdrone convert")
	}
}

func TestTarSettlesFastTanh(t *testing.T) {
	for _, flags := range [][]bool{{false}, {true}, {false, true}, {true, false}, {true, true, true, true, true}} {
		m := tarRecurrent(len(flags))
		var chain layers.Sequential
		var places []string
		for i, fast := range flags {
			chain, places = append(chain, layers.GRU{Units: 2, FastTanh: fast}), append(places, "actor/layers/"+strconv.Itoa(i))
		}
		m.example(t, chain, 2, places...)
		loaded := ckptLoaded(t, m.pack(t))
		assert.Equal(t, chain, loaded.Model.Layer())
		assert.Empty(t, loaded.Warnings)
	}
}

func TestTarNeedsToBeToldATanhThatItDoesNotShow(t *testing.T) {
	silent := tarRecurrent(1)
	silent.dense("actor/layers/1", "IDENTITY", 2, 1)
	tarTensor(silent, "actor/layers/1/weights/parameters", []float32{0, 0}, 1, 2)
	silent.example(t, layers.Sequential{layers.GRU{Units: 2, FastTanh: true}, layers.Dense{Units: 1}}, 2, "actor/layers/0", "actor/layers/1")
	for _, m := range []tarMembers{tarRecurrent(1), tarRecurrent(6), silent} {
		ckptRefused(t, m.pack(t), "fast tanh", "fast_tanh=False", "--no-fast-tanh")
		for _, fast := range []bool{false, true} {
			loaded, err := ckptRead(m.pack(t), checkpoint.LoadOptions{FastTanh: &fast})
			require.NoError(t, err)
			assert.Empty(t, loaded.Warnings)
			for _, layer := range loaded.Model.Layer().(layers.Sequential) {
				if layer.Kind() == "gru" {
					assert.Equal(t, layers.GRU{Units: 2, FastTanh: fast}, layer)
				}
			}
		}
	}
}

func TestAFalseStatementOnTanhIsRefused(t *testing.T) {
	for _, name := range []string{"raptor_px4.tar", "raptor_px4_hexfloat.h"} {
		data := tarRealBytes(t, name)
		loaded, err := ckptRead(data, checkpoint.LoadOptions{FastTanh: new(false)})
		require.NoError(t, err)
		_, err = ckptRead(data, checkpoint.LoadOptions{FastTanh: new(true)})
		assert.ErrorIs(t, err, rltools.ErrFile)
		assert.ErrorContains(t, err, "uses ordinary tanh, which contradicts fast_tanh")
		_, err = ckptRead(ckptBytes(t, loaded.Model), checkpoint.LoadOptions{FastTanh: new(false)})
		assert.ErrorIs(t, err, rltools.ErrArgument)
	}
}

// A last layer that keeps the shape is one whose loss nothing else would show.
func TestTarWithATailOfZerosIsRefusedOrWhole(t *testing.T) {
	var ours bytes.Buffer
	chain := layers.Sequential{layers.Dense{Units: 3, Activation: rltools.ReLU}, layers.Dense{Units: 2}, layers.Dense{Units: 2, Activation: rltools.Tanh}}
	_, err := checkpoint.WriteRLtools(&ours, ckptModel(t, chain, 2, model.Config{}), "policy")
	require.NoError(t, err)
	theirs := tarRealBytes(t, "pendulum_ppo_standardize.tar")
	for _, file := range [][]byte{ours.Bytes(), theirs} {
		bare := append(slices.Clone(file[:bytes.Index(file, []byte("example/"))]), make([]byte, 1024)...)
		want := ckptBytes(t, ckptLoaded(t, file).Model)
		require.Equal(t, want, ckptBytes(t, ckptLoaded(t, bare).Model))
		for _, whole := range [][]byte{file, bare} {
			for i := range len(whole) / 512 * 5 {
				kept := i/5*512 + []int{0, 2, 12, 30, 300}[i%5] // between members, and in headers, texts and tensors
				zeroed := append(slices.Clone(whole[:kept]), make([]byte, len(whole)-kept)...)
				for _, data := range [][]byte{zeroed, whole[:kept]} {
					ckptRefusedOrWhole(t, data, want, "%d of %d bytes", kept, len(whole))
				}
			}
		}
	}
}

func TestTarWithoutAnExampleMayHaveAnArchiversPaddingOnly(t *testing.T) {
	data := tarSAC("GELU").pack(t)
	padded := append(slices.Clone(data), make([]byte, 10240-len(data)%10240)...)
	assert.Equal(t, tarSACLayers, ckptLoaded(t, padded).Model.Layer())
	ckptRefused(t, append(data, make([]byte, 10240)...), "bytes of zeros follow", "copy the file again")
}

func TestTarGenerationsAndArchivers(t *testing.T) {
	m := tarSAC("GELU")
	m.example(t, tarSACLayers, 3, tarSACPlaces...)
	current := ckptLoaded(t, m.pack(t))
	assert.Equal(t, tarSACLayers, current.Model.Layer())

	for _, at := range tarSACPlaces {
		biases := m.floats(at + "/biases/parameters")
		tarTensor(m, at+"/biases/parameters", biases, 1, len(biases))
		m[at+"/meta"] = strings.NewReplacer("type: dense\n", "", "\n", "\r\n").Replace(m[at+"/meta"])
	}
	old := tarMembers{"README": "text", "blob/meta": "type: binary\nsize: 1\n", "blob/data": "x", "actor/layers/._0": "x"}
	rename := strings.NewReplacer("hidden_layers/", "hidden_layer_", "inputs/0", "input", "outputs/0", "output")
	for name, content := range m {
		old[rename.Replace(name)] = content
	}
	names := slices.Sorted(maps.Keys(old))
	slices.Reverse(names)
	loaded := ckptLoaded(t, append(old.packAs(t, names, func(w *tar.Writer, header *tar.Header) {
		require.NoError(t, w.WriteHeader(&tar.Header{Name: "./" + path.Dir(header.Name) + "/", Typeflag: tar.TypeDir}))
		header.Name, header.PAXRecords = "./"+header.Name, map[string]string{"comment": "extended"}
	}), make([]byte, 4096)...))
	assert.Equal(t, ckptBytes(t, current.Model), ckptBytes(t, loaded.Model))
	assert.NotNil(t, loaded.Example)
	assert.Empty(t, loaded.Warnings)
}

func TestTarMLPWithMixedActivations(t *testing.T) {
	m, want := tarSAC("SIGMOID"), layers.Sequential{layers.Sequential{
		layers.Dense{Units: 5, Activation: rltools.GELURLtools}, layers.Dense{Units: 5, Activation: rltools.Sigmoid}, layers.Dense{Units: 4},
	}, layers.SampleAndSquash{}}
	m.example(t, want, 3, tarSACPlaces...)
	assert.Equal(t, want, ckptLoaded(t, m.pack(t)).Model.Layer())
}

func TestTarSortsLayersAsNumbers(t *testing.T) {
	m := tarMembers{"actor/meta": "type: sequential\n"}
	for i := range 12 {
		m.dense("actor/layers/"+strconv.Itoa(i), "TANH", i+1, i+2)
	}
	assert.Equal(t, []int{13}, ckptLoaded(t, m.pack(t)).Model.OutputShape())
}

func TestTarFloat64(t *testing.T) {
	m := tarMembers{"actor/meta": "type: dense\nactivation_function: RELU\n"}
	tarTensor(m, "actor/weights/parameters", []float64{0.1}, 1, 1)
	tarTensor(m, "actor/biases/parameters", []float64{0.2}, 1)
	tarTensor(m, "example/input", []float64{3}, 1, 1, 1)
	tarTensor(m, "example/output", []float64{0.5}, 1, 1, 1)
	data := m.pack(t)
	tensors, err := ckptLoaded(t, data).Model.StateDict()
	require.NoError(t, err)
	assert.Equal(t, []float64{0.1}, tensors["weights"].Float64())

	loaded, err := ckptRead(data, checkpoint.LoadOptions{DType: new(rltools.Float32)})
	require.NoError(t, err)
	assert.Equal(t, []float32{3}, loaded.Example.Inputs[0].Float32())
}

func TestTarNotesWhatStaysBehind(t *testing.T) {
	m := tarSAC("GELU")
	tarTensor(m, tarMLP+"/log_std/parameters", []float32{-0.5, 0.25}, 2)
	tarTensor(m, tarMLP+"/input_layer/biases/gradient", make([]float32, 5), 5)
	tarTensor(m, tarMLP+"/input_layer/pre_activations", make([]float32, 5), 1, 5)
	m.parameter("actor/layers/1/log_alpha", 1)
	loaded := ckptLoaded(t, m.pack(t))
	assert.Equal(t, []float64{-0.5, 0.25}, loaded.Model.Metadata().LogStd)
	require.Len(t, loaded.Warnings, 2)
	assert.Contains(t, loaded.Warnings[0], "actor/layers/1/log_alpha")
	assert.Contains(t, loaded.Warnings[1], "optimizer state")

	tarTensor(m, tarMLP+"/log_std/parameters", []float32{1, 2, 3}, 3)
	assert.Contains(t, ckptLoaded(t, m.pack(t)).Warnings[0], "actor/layers/0/log_std")
}

func TestTarNamesEveryUnsupportedLayer(t *testing.T) {
	m := tarSAC("SWISH")
	m["actor/layers/2/meta"], m["actor/layers/4/meta"] = "type: attention\n", "type: dynamic_conv2d\n"
	m["actor/layers/5/other/meta"], m["actor/layers/6/meta"] = "", "type: unflatten\n"
	ckptRefused(t, m.pack(t), `hidden_layers/0: activation_function "SWISH"`, `actor/layers/2: layer type "attention"`,
		"actor/layers/3: a layer is missing", "actor/layers/4: the file does not record this dynamic_conv2d's",
		"actor/layers/5: it has no type", "actor/layers/6: the file does not record this unflatten's")
}

func TestTarRefusesInconsistentFiles(t *testing.T) {
	const biases = tarMLP + "/input_layer/biases/parameters"
	replace := func(name, from, to string) func(tarMembers) {
		return func(m tarMembers) { m[name] = strings.Replace(m[name], from, to, 1) }
	}
	for words, edit := range map[string]func(tarMembers){
		`no "actor"`:                    func(m tarMembers) { m.remove("actor") },
		"it has no layers":              func(m tarMembers) { m.remove("actor/layers") },
		"output_layer is missing":       func(m tarMembers) { m.remove(tarMLP + "/output_layer") },
		biases + " is missing":          func(m tarMembers) { m.remove(biases) },
		"its data is missing":           func(m tarMembers) { m.remove(biases + "/data") },
		"its meta is missing":           func(m tarMembers) { m.remove(biases + "/meta") },
		"example/outputs/0 is missing":  func(m tarMembers) { m.remove("example/outputs") },
		"does not fit its model":        func(m tarMembers) { m.remove("actor/layers/1") },
		"num_layers is 3, but it holds": func(m tarMembers) { m.dense(tarMLP+"/hidden_layers/1", "GELU", 5, 5) },
		"has no number":                 func(m tarMembers) { m.dense("actor/layers/02", "GELU", 2, 2) },
		"expected shape [5], got [4]":   func(m tarMembers) { tarTensor(m, biases, make([]float32, 4), 4) },
		"of rank 1, got shape [5, 1]":   func(m tarMembers) { tarTensor(m, biases, make([]float32, 5), 5, 1) },
		"is empty":                      func(m tarMembers) { tarTensor(m, "example/inputs/0", []float32{}, 0, 1<<40, 3) },
		"not finite": func(m tarMembers) {
			tarTensor(m, "example/outputs/0", slices.Repeat([]float64{math.Inf(1)}, 20), 5, 2, 2)
		},
		"more groups":                    func(m tarMembers) { m[strings.Repeat("a/", 500)+"meta"] = "" },
		"appears twice":                  func(m tarMembers) { m["./"+biases+"/data"] = m[biases+"/data"] },
		"with different contents":        func(m tarMembers) { m["./actor/meta"] = "type: dense\n" },
		`attribute "type" appears twice`: replace("actor/meta", "meta:", "type:"),
		"num_layers is 999999999999":     replace(tarMLP+"/meta", "3", "999999999999"),
		`got "int32"`:                    replace(biases+"/meta", "float32", "int32"),
		"does not match its 20 bytes":    replace(biases+"/meta", "dim_0: 5", "dim_0: 4611686018427387909"),
		"1000000000 axes":                replace(biases+"/meta", "num_dims: 1", "num_dims: 1000000000"),
		"does not reproduce":             replace(tarMLP+"/input_layer/meta", "GELU", "RELU"),
	} {
		t.Run(words, func(t *testing.T) {
			m := tarSAC("GELU")
			m.example(t, tarSACLayers, 3, tarSACPlaces...)
			edit(m)
			data := m.pack(t)
			assert.Less(t, ckptAllocated(func() { ckptRefused(t, data, words) }), uint64(1<<20))
		})
	}
}

func TestTarRefusesDamagedArchives(t *testing.T) {
	m := tarRecurrent(2)
	names := slices.Sorted(maps.Keys(m))
	extended := m.packAs(t, names, func(_ *tar.Writer, header *tar.Header) { header.PAXRecords = map[string]string{"comment": "x"} })
	for _, data := range [][]byte{m.pack(t), extended} {
		for end := 128; end < len(data); end += 128 {
			ckptRefused(t, data[:end], "truncated")
		}
		ckptRefused(t, data[:len(data)-1], "truncated")
	}

	data := m.pack(t)
	second := bytes.Index(data, []byte("actor/layers/1"))
	data[second] ^= 1
	ckptRefused(t, data, "invalid header")
	clear(data[second:][:1024])
	ckptRefused(t, data, "data follows")

	ckptRefused(t, m.packAs(t, names[:1], func(_ *tar.Writer, header *tar.Header) {
		header.Typeflag, header.Linkname, header.Size = tar.TypeSymlink, "elsewhere", 0
	}), "expected a regular file")

	var huge bytes.Buffer
	require.NoError(t, tar.NewWriter(&huge).WriteHeader(&tar.Header{Name: "actor/data", Size: 1 << 32}))
	ckptRefused(t, huge.Bytes(), "exceed the file")
}

func TestTarBoundsTheCostOfItsExample(t *testing.T) {
	m := tarRecurrent(3)
	m.remove("actor/layers/0")
	m.remove("actor/layers/1")
	m.dense("actor/layers/0", "RELU", 1, 20000)
	m.dense("actor/layers/1", "RELU", 20000, 2)
	tarTensor(m, "example/input", make([]float32, 20000), 1, 20000, 1)
	tarTensor(m, "example/output", make([]float32, 40000), 1, 20000, 2)
	ckptRefused(t, m.pack(t), "too large to check")
}

func FuzzCheckpointTar(f *testing.F) {
	sac, recurrent := tarSAC("GELU"), tarRecurrent(1)
	sac.example(f, tarSACLayers, 3, tarSACPlaces...)
	recurrent.example(f, layers.Sequential{layers.GRU{Units: 2}}, 2, "actor/layers/0")
	f.Add(sac.pack(f))
	f.Add(recurrent.pack(f))
	f.Fuzz(ckptFuzz)
}

// Mutating an archive mostly breaks its header checksums, so this target mutates one member.
func FuzzCheckpointTarMember(f *testing.F) {
	original := tarSAC("GELU")
	original.example(f, tarSACLayers, 3, tarSACPlaces...)
	for _, name := range slices.Sorted(maps.Keys(original)) {
		f.Add(name, original[name])
	}
	f.Fuzz(func(t *testing.T, name, content string) {
		if tar.NewWriter(io.Discard).WriteHeader(&tar.Header{Name: name, Typeflag: tar.TypeReg}) != nil {
			t.Skip("not a member's name")
		}
		m := maps.Clone(original)
		m[name] = content
		ckptFuzz(t, m.pack(t))
	})
}
