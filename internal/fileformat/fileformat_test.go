package fileformat

import (
	"strings"
	"testing"
)

func TestRecognize(t *testing.T) {
	padded := func(start string, size int) string { return start + strings.Repeat(" ", size-len(start)) }
	for name, c := range map[string]struct {
		content string
		want    Format
	}{
		"a header length that spells a zip": {"PK\x03\x04\x00\x00\x00\x00{", Safetensors},
		"a tar member that spells ONNX":     {padded("\x08\x01\x12\x00", 257) + "ustar", Tar},
		"text that spells tar":              {padded("//", 257) + "ustar", Header},
		"an empty zip":                      {"PK\x05\x06\x00", Zip},
		"ONNX":                              {"\x08\x09\x12\x00", ONNX},
		"HDF5":                              {hdf5Signature, HDF5},
		"HDF5 behind a user block of text":  {padded("notes", 8192) + hdf5Signature + "\x00", HDF5},
		"HDF5's signature at another place": {padded("\x00", 1536) + hdf5Signature, Unsupported},
	} {
		got, _, err := Recognize(strings.NewReader(c.content), int64(len(c.content)))
		if err != nil || got != c.want {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
		}
	}
}
