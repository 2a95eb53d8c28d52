package checkpoint

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"hyperdrone/rltools/checkpoint/internal/safetensors"
)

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
