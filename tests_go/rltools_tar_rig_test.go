package tests

import (
	"archive/tar"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/rltools"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/model"
)

// tarRealPath finds a third-party file, which the repository does not hold.
func tarRealPath(t *testing.T, name string) string {
	t.Helper()
	folder := filepath.Join("..", "..", "shared", "data")
	_, err := os.Stat(folder)
	skipUnlessCI(t, err)
	return filepath.Join(folder, name)
}

func tarRealBytes(t *testing.T, name string) []byte { return must(os.ReadFile(tarRealPath(t, name))) }

// tarMembers is an archive's content by name.
type tarMembers map[string]string

// withAttribute returns a copy in which one attribute of a group, counted round, has another value.
func (m tarMembers) withAttribute(index int, value string) tarMembers {
	var places [][2]string
	for _, name := range slices.Sorted(maps.Keys(m)) {
		if path.Base(name) == "meta" && !strings.Contains(m[name], "tensor") {
			for line := range strings.Lines(m[name]) {
				places = append(places, [2]string{name, line})
			}
		}
	}
	place, result := places[index%len(places)], maps.Clone(m)
	key, _, _ := strings.Cut(place[1], ":")
	result[place[0]] = strings.Replace(m[place[0]], place[1], key+": "+value+"\n", 1)
	return result
}

func tarUnpack(t testing.TB, data []byte) tarMembers {
	t.Helper()
	members, r := tarMembers{}, tar.NewReader(bytes.NewReader(data))
	for {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return members
		}
		require.NoError(t, err)
		content, err := io.ReadAll(r)
		require.NoError(t, err)
		members[header.Name] = string(content)
	}
}

func (m tarMembers) pack(t testing.TB) []byte {
	t.Helper()
	return m.packAs(t, slices.Sorted(maps.Keys(m)), func(*tar.Writer, *tar.Header) {})
}

func (m tarMembers) packAs(t testing.TB, names []string, before func(*tar.Writer, *tar.Header)) []byte {
	t.Helper()
	var buffer bytes.Buffer
	w := tar.NewWriter(&buffer)
	for _, name := range names {
		header := &tar.Header{Name: name, Size: int64(len(m[name]))}
		before(w, header)
		require.NoError(t, w.WriteHeader(header))
		_, err := io.WriteString(w, m[name][:header.Size])
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	return buffer.Bytes()
}

func tarTensor[T rltools.Float](m tarMembers, at string, values []T, shape ...int) {
	meta := fmt.Sprintf("type: tensor\ndtype: %T\nnum_dims: %d\n", T(0), len(shape))
	for i, size := range shape {
		meta += fmt.Sprintf("dim_%d: %d\n", i, size)
	}
	data, _ := binary.Append(nil, binary.LittleEndian, values)
	m[at+"/meta"], m[at+"/data"] = meta, string(data)
}

func (m tarMembers) floats(at string) []float32 {
	values := make([]float32, len(m[at+"/data"])/4)
	_, _ = binary.Decode([]byte(m[at+"/data"]), binary.LittleEndian, values)
	return values
}

func (m tarMembers) parameter(at string, shape ...int) {
	tarTensor(m, at+"/parameters", ckptWave(count(shape), float64(len(m))), shape...)
}

func (m tarMembers) dense(at, activation string, in, out int) {
	m[at+"/meta"] = "activation_function: " + activation + "\ntype: dense\n"
	m.parameter(at+"/weights", out, in)
	m.parameter(at+"/biases", out)
}

func (m tarMembers) remove(prefix string) {
	maps.DeleteFunc(m, func(name, _ string) bool { return strings.HasPrefix(name, prefix) })
}

// example embeds the output of a model built by hand, whose layer i has the tensors at places[i].
func (m tarMembers) example(t testing.TB, layer rltools.Layer, features int, places ...string) {
	t.Helper()
	reference, tensors := ckptModel(t, layer, features, model.Config{}), map[string]rltools.Tensor{}
	for _, p := range reference.Parameters() {
		i := slices.IndexFunc(reference.Summary(), func(s model.LayerSummary) bool { return strings.HasPrefix(p.Name, s.Path+".") })
		tensors[p.Name] = rltools.NewTensor(m.floats(places[i]+"/"+path.Ext(p.Name)[1:]+"/parameters"), p.Shape...)
	}
	require.NoError(t, reference.LoadStateDict(tensors))
	units := reference.OutputShape()[0]
	x, y := ckptWave(10*features, 0), make([]float32, 10*units)
	require.NoError(t, reference.Evaluate(rltools.NewTensor(y, 5, 2, units), nil, rltools.NewTensor(x, 5, 2, features)))
	tarTensor(m, "example/inputs/0", x, 5, 2, features)
	tarTensor(m, "example/outputs/0", y, 5, 2, units)
}

// tarRecurrent is a chain of GRUs of 2 units, each with an initial state other than zero.
func tarRecurrent(count int) tarMembers {
	m := tarMembers{"actor/meta": "type: sequential\n"}
	for i := range count {
		at := "actor/layers/" + strconv.Itoa(i)
		m[at+"/meta"] = "type: gru\n"
		m.parameter(at+"/weights_input", 6, 2)
		m.parameter(at+"/weights_hidden", 6, 2)
		m.parameter(at+"/biases_input", 6)
		m.parameter(at+"/biases_hidden", 6)
		m.parameter(at+"/initial_hidden_state", 2)
	}
	return m
}

const tarMLP = "actor/layers/0"

// tarSAC is an mlp of three layers and a sample_and_squash.
func tarSAC(hidden string) tarMembers {
	m := tarMembers{
		"actor/meta":          "type: sequential\nmeta: {\"environment\": {\"name\": \"test\"}}\n",
		tarMLP + "/meta":      "type: mlp\nnum_layers: 3\n",
		"actor/layers/1/meta": "type: sample_and_squash\n",
	}
	m.dense(tarMLP+"/input_layer", "GELU", 3, 5)
	m.dense(tarMLP+"/hidden_layers/0", hidden, 5, 5)
	m.dense(tarMLP+"/output_layer", "IDENTITY", 5, 4)
	return m
}

var (
	tarSACLayers = layers.Sequential{layers.MLP{Units: 4, Hidden: []int{5, 5}, Activation: rltools.GELURLtools}, layers.SampleAndSquash{}}
	tarSACPlaces = []string{tarMLP + "/input_layer", tarMLP + "/hidden_layers/0", tarMLP + "/output_layer"}
)
