// Package safetensors reads and writes the container: an 8-byte little-endian length, a JSON header
// of that length, then the tensors' bytes with no gaps. It does not interpret those bytes.
package safetensors

const (
	lengthSize = 8
	// maxHeader is the official reader's limit.
	maxHeader   = 100_000_000
	metadataKey = "__metadata__"
)

// Tensor is one entry of a file.
type Tensor struct {
	Name string
	// DType is the container's name for it, such as "F32".
	DType string
	Shape []int
	Data  []byte
}

// entry is a tensor in the header. Offsets count from the header's end.
type entry struct {
	DType   string  `json:"dtype"`
	Shape   []int   `json:"shape"`
	Offsets []int64 `json:"data_offsets"`
}
