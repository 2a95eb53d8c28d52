package checkpoint

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"slices"
	"strconv"

	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint/internal/raw"
	"hyperdrone/rltools/checkpoint/internal/safetensors"
)

// What a model's file and an optimizer's have in common.

var dtypeCodes = map[rltools.DType]string{rltools.Float32: "F32", rltools.Float64: "F64"}

// writeTensors writes a safetensors file with a checksum, in the oldest version that has all its keys.
func writeTensors(w io.Writer, metadata map[string]string, v versions, tensors map[string]rltools.Tensor) error {
	for metadata[v[len(v)-1][0]] == "" {
		v = v[:len(v)-1]
	}
	metadata[keyVersion] = strconv.Itoa(len(v))
	var encoded []safetensors.Tensor
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		t := tensors[name]
		encoded = append(encoded, safetensors.Tensor{Name: name, DType: dtypeCodes[t.DType()], Shape: t.Shape(), Data: raw.Encode(t)})
	}
	metadata[keyChecksum] = checksum(metadata, slices.Concat(v...), encoded)
	return safetensors.Write(w, metadata, encoded)
}

func decodeTensors(dtype rltools.DType, encoded []safetensors.Tensor) (_ map[string]rltools.Tensor, err error) {
	tensors := map[string]rltools.Tensor{}
	for _, t := range encoded {
		if t.DType != dtypeCodes[dtype] {
			return nil, fmt.Errorf("tensor %.200q: expected %s in a %s model, got %.40q", t.Name, dtypeCodes[dtype], dtype, t.DType)
		}
		if tensors[t.Name], err = raw.Decode(dtype, t.Shape, t.Data); err != nil {
			return nil, fmt.Errorf("tensor %.200q: %w", t.Name, err)
		}
	}
	return tensors, nil
}

// versions lists the keys that each version of a format adds, from 1 on. They are required, and are
// checksummed in this order, so a version's list must never change.
type versions [][]string

// of returns the keys that a file's version requires, or an error if one is missing.
func (v versions) of(metadata map[string]string) ([]string, error) {
	version, err := strconv.Atoi(metadata[keyVersion])
	if err != nil || version < 1 {
		return nil, fmt.Errorf("metadata %q: expected a positive number, got %.40q", keyVersion, metadata[keyVersion])
	}
	if version > len(v) {
		return nil, fmt.Errorf("it has %s %d, but this hyperdrone reads up to %d; install a newer one", keyVersion, version, len(v))
	}
	keys := slices.Concat(v[:version]...)
	for _, key := range keys {
		if _, ok := metadata[key]; !ok {
			return nil, fmt.Errorf("metadata %q is missing", key)
		}
	}
	return keys, nil
}

// checksum covers everything that affects a model's results, but not the file's layout, which
// another writer may choose differently. parameters must be sorted by name.
func checksum(metadata map[string]string, keys []string, parameters []safetensors.Tensor) string {
	table := crc32.MakeTable(crc32.Castagnoli)
	var sum uint32
	add := func(field []byte) {
		sum = crc32.Update(sum, table, binary.LittleEndian.AppendUint64(nil, uint64(len(field))))
		sum = crc32.Update(sum, table, field)
	}
	for _, key := range keys {
		add([]byte(metadata[key]))
	}
	for _, t := range parameters {
		var shape []byte
		for _, size := range t.Shape {
			shape = binary.LittleEndian.AppendUint64(shape, uint64(size))
		}
		add([]byte(t.Name))
		add(shape)
		add(t.Data)
	}
	return fmt.Sprintf("crc32c:%08x", sum)
}

func verifyChecksum(metadata map[string]string, keys []string, parameters []safetensors.Tensor) error {
	stored, ok := metadata[keyChecksum]
	if !ok {
		return nil
	}
	if actual := checksum(metadata, keys, parameters); actual != stored {
		return fmt.Errorf("damaged or edited: its checksum is %.40q, but its contents give %q; "+
			"if you changed it on purpose, removing the metadata key %q skips this check", stored, actual, keyChecksum)
	}
	return nil
}
