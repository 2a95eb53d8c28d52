package tests

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint"
	"hyperdrone/rltools/cpu"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/model"
)

func TestCheckpointRoundTrip(t *testing.T) {
	for _, dtype := range []rltools.DType{rltools.Float32, rltools.Float64} {
		for _, layer := range []rltools.Layer{ckptActor, layers.Dense{Units: 3}, layers.SampleAndSquash{}} {
			config := model.Config{Seed: math.MaxUint64 - 1, DType: dtype}
			m := ckptModel(t, layer, 4, config)
			require.NoError(t, m.PolyakUpdate(ckptModel(t, layer, 4, model.Config{DType: dtype}), 0.3))
			path := filepath.Join(t.TempDir(), "misleading.tar")
			require.NoError(t, checkpoint.Save(path, m))
			loaded, err := checkpoint.Load(path, checkpoint.LoadOptions{})
			require.NoError(t, err)

			assert.Equal(t, layer, loaded.Model.Layer())
			assert.Equal(t, m.Config(), loaded.Model.Config())
			assert.Equal(t, m.InputShapes(), loaded.Model.InputShapes())
			assert.Nil(t, loaded.Example)
			assert.Empty(t, loaded.Warnings)
			want, _ := m.Flat()
			got, _ := loaded.Model.Flat()
			assert.Equal(t, want.Float32(), got.Float32())
			assert.Equal(t, want.Float64(), got.Float64())
			file, err := os.ReadFile(path)
			require.NoError(t, err)
			assert.Equal(t, file, ckptBytes(t, loaded.Model))
		}
	}
}

// This file, whose checksum was computed from the manual by another program, must load for ever.
func TestCheckpointVersion1(t *testing.T) {
	data, err := binary.Append(nil, binary.LittleEndian, []float32{1, 2, 3, 4, 5, 6, 0.5, -0.5})
	require.NoError(t, err)
	loaded := ckptLoaded(t, ckptFrame(`{"__metadata__":{"format":"hyperdrone","format_version":"1",
		"description":"{\"type\":\"dense\",\"units\":2}","input_shapes":"[[3]]","dtype":"float32",
		"seed":"1","noise_seed":"2","noise_position":"3","statistics":"{\"rows\":4}","metadata":"{}","checksum":"crc32c:bea57c6e"},
		"weights":{"dtype":"F32","shape":[2,3],"data_offsets":[0,24]},
		"biases":{"dtype":"F32","shape":[2],"data_offsets":[24,32]}}`, data))
	y := make([]float32, 2)
	require.NoError(t, loaded.Model.Evaluate(rltools.NewTensor(y, 2), nil, rltools.NewTensor([]float32{100, 10, 1}, 3)))
	assert.Equal(t, []float32{123.5, 455.5}, y)
}

func TestCheckpointContinuesNoiseAndStatistics(t *testing.T) {
	advance := func(m *model.Model, phase float64) []float32 {
		x, y := rltools.NewTensor(ckptWave(24, phase), 3, 2, 4), make([]float32, 12)
		require.NoError(t, m.UpdateStatistics(nil, x))
		require.NoError(t, m.Evaluate(rltools.NewTensor(y, 3, 2, 2), &model.PassOptions{Mode: rltools.ModeRollout}, x))
		return y
	}
	m := ckptModel(t, ckptActor, 4, model.Config{Seed: 3})
	advance(m, 0)
	loaded := ckptLoaded(t, ckptBytes(t, m))
	assert.Equal(t, advance(m, 1), advance(loaded.Model, 1))
}

func TestCheckpointIsOneSnapshot(t *testing.T) {
	m := ckptModel(t, ckptActor, 4, model.Config{})
	sources := []*model.Model{ckptModel(t, ckptActor, 4, model.Config{Seed: 1}), ckptModel(t, ckptActor, 4, model.Config{Seed: 2})}
	var whole [][]byte
	for _, source := range sources {
		require.NoError(t, m.CopyFrom(source))
		whole = append(whole, ckptBytes(t, m))
	}
	var group sync.WaitGroup
	defer group.Wait()
	group.Go(func() {
		for i := range 20000 {
			assert.NoError(t, m.CopyFrom(sources[i%2]))
		}
	})
	for range 100 {
		require.Contains(t, whole, ckptBytes(t, m))
	}
}

func TestCheckpointOptions(t *testing.T) {
	m := ckptModel(t, layers.Dense{Units: 1}, 1, model.Config{DType: rltools.Float64})
	require.NoError(t, m.LoadStateDict(map[string]rltools.Tensor{
		"weights": rltools.NewTensor([]float64{0.1}, 1, 1), "biases": rltools.NewTensor([]float64{math.Inf(1)}, 1),
	}))
	data := ckptBytes(t, m)
	loaded, err := ckptRead(data, checkpoint.LoadOptions{DType: new(rltools.Float32), Capability: rltools.CapabilityForward})
	require.NoError(t, err)
	assert.Equal(t, rltools.CapabilityForward, loaded.Model.Config().Capability)
	tensors, err := loaded.Model.StateDict()
	require.NoError(t, err)
	assert.Equal(t, []float32{0.1}, tensors["weights"].Float32())
	assert.Equal(t, []string{"these parameters hold NaN or infinity: biases"}, loaded.Warnings)

	_, err = ckptRead(data, checkpoint.LoadOptions{Device: cpu.NewAt(99)})
	assert.ErrorIs(t, err, rltools.ErrDevice)
	assert.NotErrorIs(t, err, rltools.ErrFile)
	_, err = ckptRead(data, checkpoint.LoadOptions{DType: new(rltools.DType(9))})
	assert.ErrorIs(t, err, rltools.ErrArgument)
	_, err = checkpoint.Read(nil, 0, checkpoint.LoadOptions{})
	assert.ErrorIs(t, err, rltools.ErrArgument)
	assert.ErrorIs(t, checkpoint.Write(io.Discard, nil), rltools.ErrArgument)
	assert.ErrorIs(t, checkpoint.Write(nil, m), rltools.ErrArgument)
}

func TestCheckpointSurvivesAnotherWriter(t *testing.T) {
	original := ckptBytes(t, ckptModel(t, ckptActor, 4, model.Config{}))
	f := ckptSplit(t, original)
	var data []byte
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(f.tensors))) {
		entry, begin := f.tensors[name], len(data)
		data = append(data, f.data[entry.Offsets[0]:entry.Offsets[1]]...)
		entry.Offsets = []int{begin, len(data)}
	}
	f.tensors["optimizer/step"] = &ckptEntry{"I64", []int{}, []int{len(data), len(data) + 8}}
	f.data, f.metadata["author"] = append(data, make([]byte, 8)...), "someone"

	loaded := ckptLoaded(t, f.join(t))
	assert.Equal(t, original, ckptBytes(t, loaded.Model))
	assert.Equal(t, []string{"these tensors are not parameters and were not loaded: optimizer/step"}, loaded.Warnings)

	f.data[0] ^= 1
	ckptRefused(t, f.join(t), `removing the metadata key "checksum"`)
	delete(f.metadata, "checksum")
	assert.NotEqual(t, original, ckptBytes(t, ckptLoaded(t, f.join(t)).Model))
}

func TestCheckpointDamageNeverChangesTheModel(t *testing.T) {
	original := ckptBytes(t, ckptModel(t, layers.Dense{Units: 2, Activation: rltools.Tanh}, 3, model.Config{}))
	for i := range original {
		ckptRefused(t, original[:i])
		for bit := range 8 {
			damaged := slices.Clone(original)
			damaged[i] ^= 1 << bit
			ckptRefusedOrWhole(t, damaged, original, "byte %d, bit %d", i, bit)
		}
	}
}

func TestCheckpointRefusesInconsistentFiles(t *testing.T) {
	original := ckptBytes(t, ckptModel(t, layers.Dense{Units: 2}, 3, model.Config{}))
	set := func(key string, value any) func(*ckptFile) { return func(f *ckptFile) { f.metadata[key] = value } }
	for words, edit := range map[string]func(*ckptFile){
		"hyperdrone did not write":       func(f *ckptFile) { f.metadata = nil },
		"format_version 3":               func(f *ckptFile) { f.metadata["format_version"], f.tensors["biases"].DType = "3", "F4" },
		"expected a positive number":     set("format_version", "0"),
		`"seed": expected a string`:      set("seed", 1),
		`"statistics": expected`:         set("statistics", `{"rows":-1}`),
		`"noise_seed" is missing`:        func(f *ckptFile) { delete(f.metadata, "noise_seed") },
		"unknown dtype":                  set("dtype", "float16"),
		"expected a list of shapes":      set("input_shapes", "[3]"),
		"input shape [-3]":               set("input_shapes", "[[-3]]"),
		"unknown type of layer":          set("description", `{"type":"hologram"}`),
		"expected shape [80000000, 3]":   set("description", `{"type":"dense","units":80000000}`),
		"expected F32":                   func(f *ckptFile) { f.tensors["biases"].DType = "I32" },
		"does not match its 8 bytes":     func(f *ckptFile) { f.tensors["biases"].Shape = []int{1 << 30} },
		"does not match its 24 bytes":    func(f *ckptFile) { f.tensors["weights"].Shape = []int{1<<62 + 2, 3} },
		"overlaps":                       func(f *ckptFile) { f.tensors["weights"].Offsets = []int{4, 28} },
		"is not a range":                 func(f *ckptFile) { f.tensors["biases"].Offsets = []int{-8, 0} },
		"ends at byte 1099511627776":     func(f *ckptFile) { f.tensors["weights"].Offsets[1] = 1 << 40 },
		"two data_offsets":               func(f *ckptFile) { f.tensors["weights"].Offsets = nil },
		"8 bytes before":                 func(f *ckptFile) { delete(f.tensors, "biases") },
		"the last 1 bytes":               func(f *ckptFile) { f.data = append(f.data, 0) },
		`parameter "weights" is missing`: func(f *ckptFile) { delete(f.tensors, "weights"); f.data = f.data[:8] },
		`no parameter "gamma"`:           func(f *ckptFile) { f.tensors["gamma"] = &ckptEntry{"F32", []int{0}, []int{0, 0}} },
	} {
		t.Run(words, func(t *testing.T) {
			f := ckptSplit(t, original)
			delete(f.metadata, "checksum")
			edit(f)
			assert.Less(t, ckptAllocated(func() { ckptRefused(t, f.join(t), words) }), uint64(1<<20))
		})
	}
}

func TestCheckpointNamesWrongFiles(t *testing.T) {
	const empty = `{"dtype":"F32","shape":[0],"data_offsets":[0,0]}`
	for words, content := range map[string]string{
		"empty":                  "",
		"unknown format":         "hello",
		"Git LFS pointer":        "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n",
		"HDF5":                   "\x89HDF\r\n\x1a\n\x00\x00",
		"zip archive":            "PK\x03\x04\x14\x00",
		"Python pickle":          "\x80\x04\x95\x10\x00",
		"UTF-16":                 "\xff\xfe#\x00",
		"gzip":                   "\x1f\x8b\x08\x00",
		"ONNX":                   "\x08\x07\x12\x07pytorch",
		"C++ header":             "// policy\n#include <stdint.h>\n",
		"web page":               "\n<!DOCTYPE html>",
		"exceeds the file":       "\xff\xff\xff\x7f\x00\x00\x00\x00{}",
		"expected a JSON object": string(ckptFrame(`{} {}`, nil)),
		`"a" appears twice`:      string(ckptFrame(`{"a":`+empty+`,"a":`+empty+`}`, nil)),
		`"seed" appears twice`:   string(ckptFrame(`{"__metadata__":{"seed":"1","seed":"2"}}`, nil)),
	} {
		path := filepath.Join(t.TempDir(), "policy.safetensors")
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		_, err := checkpoint.Load(path, checkpoint.LoadOptions{})
		assert.ErrorIs(t, err, rltools.ErrFile)
		assert.ErrorContains(t, err, path)
		assert.ErrorContains(t, err, words)
	}
}

func TestCheckpointRefusesWhatIsNotAFile(t *testing.T) {
	m, folder := ckptModel(t, layers.Dense{Units: 1}, 1, model.Config{}), t.TempDir()
	pipe, loop, missing := filepath.Join(folder, "pipe"), filepath.Join(folder, "loop"), filepath.Join(folder, "no", "file")
	require.NoError(t, syscall.Mkfifo(pipe, 0o600))
	require.NoError(t, os.Symlink("loop", loop))
	for path, words := range map[string]string{folder: "is a directory", pipe: "not a regular file", loop: "symbolic links", missing: "no such file"} {
		_, loadErr := checkpoint.Load(path, checkpoint.LoadOptions{})
		for _, err := range []error{loadErr, checkpoint.Save(path, m)} {
			assert.ErrorIs(t, err, rltools.ErrFile)
			assert.ErrorContains(t, err, path)
			assert.ErrorContains(t, err, words)
			assert.Equal(t, path == missing, errors.Is(err, fs.ErrNotExist))
		}
	}
	entries, err := os.ReadDir(folder)
	require.NoError(t, err)
	assert.Len(t, entries, 2)
}

// ckptFailing is a stream that fails beyond its first bytes.
type ckptFailing struct{ data []byte }

func (ckptFailing) Write([]byte) (int, error) { return 0, syscall.ENOSPC }

func (f ckptFailing) ReadAt(p []byte, offset int64) (int, error) {
	if n, _ := bytes.NewReader(f.data).ReadAt(p, offset); n < len(p) {
		return n, syscall.EACCES
	}
	return len(p), nil
}

func TestCheckpointKeepsSystemErrors(t *testing.T) {
	m := ckptModel(t, layers.Dense{Units: 64}, 64, model.Config{})
	err := checkpoint.Write(ckptFailing{}, m)
	assert.ErrorIs(t, err, rltools.ErrFile)
	assert.ErrorIs(t, err, syscall.ENOSPC)
	for _, data := range [][]byte{ckptBytes(t, m), tarRecurrent(1).pack(t)} {
		for _, readable := range []int{0, 5000} {
			_, err = checkpoint.Read(ckptFailing{data[:readable]}, int64(len(data)), checkpoint.LoadOptions{})
			assert.ErrorIs(t, err, rltools.ErrFile)
			assert.ErrorIs(t, err, fs.ErrPermission)
		}
	}
}

func TestCheckpointSaveKeepsLinksAndPermissions(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o027))
	m, folder := ckptModel(t, layers.Dense{Units: 1}, 1, model.Config{}), t.TempDir()
	name := strings.Repeat("n", 255)
	target, link := filepath.Join(folder, name), filepath.Join(folder, "latest")
	require.NoError(t, os.Symlink(name, link))
	saveAndExpect := func(mode fs.FileMode) {
		require.NoError(t, checkpoint.Save(link, m))
		info, err := os.Lstat(target)
		require.NoError(t, err)
		assert.Equal(t, mode, info.Mode())
		assert.EqualValues(t, len(ckptBytes(t, m)), info.Size())
		_, err = os.Readlink(link)
		assert.NoError(t, err)
	}
	saveAndExpect(0o640)
	require.NoError(t, os.Truncate(target, 1))
	require.NoError(t, os.Chmod(target, 0o606))
	saveAndExpect(0o606)
	entries, err := os.ReadDir(folder)
	require.NoError(t, err)
	assert.Len(t, entries, 2)
}

// ckptFuzz expects a file to be refused as such, or to give a model that survives a round trip.
func ckptFuzz(t *testing.T, data []byte) {
	loaded, err := ckptRead(data, checkpoint.LoadOptions{})
	if err != nil {
		require.ErrorIs(t, err, rltools.ErrFile)
		return
	}
	saved := ckptBytes(t, loaded.Model)
	require.Equal(t, saved, ckptBytes(t, ckptLoaded(t, saved).Model))
}

func FuzzCheckpointSafetensors(f *testing.F) {
	for _, layer := range []rltools.Layer{ckptActor, layers.Dense{Units: 1}, layers.SampleAndSquash{}} {
		file := ckptBytes(f, ckptModel(f, layer, 2, model.Config{}))
		// Without its checksum, a mutated file gets further.
		for _, file := range [][]byte{file, bytes.Replace(file, []byte("checksum"), []byte("disabled"), 1)} {
			end := 8 + binary.LittleEndian.Uint64(file)
			f.Add(string(file[8:end]), file[end:])
		}
	}
	f.Fuzz(func(t *testing.T, header string, data []byte) { ckptFuzz(t, ckptFrame(header, data)) })
}
