package tests

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"math"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/model"
)

var ckptActor = layers.Sequential{
	layers.Standardize{Clip: 5},
	layers.GRU{Units: 2, FastTanh: true, AutoResetAfter: 7},
	layers.MLP{Units: 4, Hidden: []int{3}, Activation: rltools.ReLU},
	layers.SampleAndSquash{},
}

func ckptModel(t testing.TB, layer rltools.Layer, features int, config model.Config) *model.Model {
	t.Helper()
	return build(t, layer, config, []int{features})
}

func ckptBytes(t testing.TB, m *model.Model) []byte {
	t.Helper()
	var buffer bytes.Buffer
	require.NoError(t, checkpoint.Write(&buffer, m))
	return buffer.Bytes()
}

func ckptRead(data []byte, options checkpoint.LoadOptions) (*checkpoint.Loaded, error) {
	return checkpoint.Read(bytes.NewReader(data), int64(len(data)), options)
}

func ckptLoaded(t testing.TB, data []byte) *checkpoint.Loaded {
	t.Helper()
	loaded, err := ckptRead(data, checkpoint.LoadOptions{})
	require.NoError(t, err)
	return loaded
}

// ckptRefused expects an error of no other kind than ErrFile.
func ckptRefused(t testing.TB, data []byte, words ...string) {
	t.Helper()
	loaded, err := ckptRead(data, checkpoint.LoadOptions{})
	require.ErrorIs(t, err, rltools.ErrFile)
	require.NotErrorIs(t, err, rltools.ErrShape)
	require.NotErrorIs(t, err, rltools.ErrArgument)
	require.Nil(t, loaded)
	for _, word := range words {
		assert.ErrorContains(t, err, word)
	}
}

// ckptRefusedOrWhole expects a damaged file to be refused, or else to give the model that saves as want.
func ckptRefusedOrWhole(t testing.TB, data, want []byte, where ...any) {
	t.Helper()
	if loaded, err := ckptRead(data, checkpoint.LoadOptions{}); err == nil {
		require.Equal(t, want, ckptBytes(t, loaded.Model), where...)
	} else {
		require.ErrorIs(t, err, rltools.ErrFile, where...)
	}
}

func ckptAllocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// ckptWave returns varied values within ±1.
func ckptWave(n int, phase float64) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(math.Sin(phase + 1.7*float64(i*i)))
	}
	return values
}

// ckptFile is a safetensors file taken apart independently of the package.
type ckptFile struct {
	metadata map[string]any
	tensors  map[string]*ckptEntry
	data     []byte
}

type ckptEntry struct {
	DType   string `json:"dtype"`
	Shape   []int  `json:"shape"`
	Offsets []int  `json:"data_offsets"`
}

func ckptSplit(t testing.TB, file []byte) *ckptFile {
	t.Helper()
	end := 8 + binary.LittleEndian.Uint64(file)
	var header struct {
		Metadata map[string]any `json:"__metadata__"`
	}
	f := &ckptFile{data: slices.Clone(file[end:])}
	require.NoError(t, json.Unmarshal(file[8:end], &header))
	f.metadata = header.Metadata
	var members map[string]json.RawMessage
	require.NoError(t, json.Unmarshal(file[8:end], &members))
	delete(members, "__metadata__")
	text, err := json.Marshal(members)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &f.tensors))
	return f
}

func (f *ckptFile) join(t testing.TB) []byte {
	t.Helper()
	object := map[string]any{"__metadata__": f.metadata}
	for name, entry := range f.tensors {
		object[name] = entry
	}
	header, err := json.MarshalIndent(object, "", " ")
	require.NoError(t, err)
	return ckptFrame(string(header), f.data)
}

func ckptFrame(header string, data []byte) []byte {
	return slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), []byte(header), data)
}
