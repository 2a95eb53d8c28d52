package safetensors

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"

	"hyperdrone/internal/interrupt"
)

// Write writes the tensors in the order given. Equal arguments give equal bytes.
func Write(w io.Writer, metadata map[string]string, tensors []Tensor) error {
	object := map[string]any{metadataKey: metadata}
	var end int64
	for _, t := range tensors {
		begin := end
		end += int64(len(t.Data))
		object[t.Name] = entry{t.DType, t.Shape, []int64{begin, end}}
	}
	header, err := json.Marshal(object)
	if err != nil {
		return err
	}
	for len(header)%8 != 0 { // aligns the data for readers that map the file
		header = append(header, ' ')
	}
	if len(header) > maxHeader {
		return fmt.Errorf("a header of %d bytes exceeds the limit of %d", len(header), maxHeader)
	}
	// Flush reports the first failure of any Write.
	buffered := bufio.NewWriter(w)
	_, _ = buffered.Write(binary.LittleEndian.AppendUint64(nil, uint64(len(header))))
	_, _ = buffered.Write(header)
	for _, t := range tensors {
		for piece := range interrupt.Pieces(t.Data) {
			_, _ = buffered.Write(piece)
		}
	}
	return buffered.Flush()
}
