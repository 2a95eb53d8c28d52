// Package fileformat recognises a model file's format by its content, for Go and for Python.
package fileformat

import (
	"errors"
	"io"
	"strings"
)

// A Format names the reader that a file needs.
type Format string

// The Python package has the readers for HDF5, ONNX and Zip.
const (
	Unsupported Format = "unsupported"
	Safetensors Format = "safetensors"
	Tar         Format = "tar"
	Header      Format = "header"
	HDF5        Format = "hdf5"
	ONNX        Format = "onnx"
	Zip         Format = "zip"
)

const (
	headSize      = 4096
	hdf5Signature = "\x89HDF\r\n\x1a\n"
)

// Recognize returns a file's format. For one that Go cannot read it also returns a phrase for errors,
// such as "a web page", which is empty if the content is unknown.
func Recognize(r io.ReaderAt, size int64) (format Format, description string, err error) {
	buffer := make([]byte, min(size, headSize))
	n, err := r.ReadAt(buffer, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return Unsupported, "", err
	}
	head := string(buffer[:n])
	at := func(offset int, signature string) bool {
		return strings.HasPrefix(head[min(offset, len(head)):], signature)
	}
	isText := !strings.Contains(head, "\x00")
	switch {
	// These two come first, because a header's length or a member's name can look like any short signature.
	case at(4, "\x00\x00\x00\x00{"):
		return Safetensors, "", nil
	case at(257, "ustar") && !isText:
		return Tar, "", nil
	case at(4, "TFL3") && !isText:
		return Unsupported, "a TensorFlow Lite model", nil
	case at(0, "PK\x03\x04"), at(0, "PK\x05\x06"):
		return Zip, "a zip archive, as Stable-Baselines3 and PyTorch write", nil
	case isONNX(head):
		return ONNX, "an ONNX model", nil
	case isHDF5(r, size):
		return HDF5, "an HDF5 file", nil
	case at(0, "actor/"): // cut short
		return Tar, "", nil
	case at(0, "version https://git-lfs"):
		return Unsupported, "a Git LFS pointer (run `git lfs pull` to fetch the real file)", nil
	case at(0, "\x1f\x8b"):
		return Unsupported, "a gzip file (unpack it first)", nil
	case isPickle(head):
		return Unsupported, "a Python pickle", nil
	case at(0, "\xff\xfe"):
		return Unsupported, "UTF-16 text (save it as UTF-8)", nil
	case isWebPage(head):
		return Unsupported, "a web page", nil
	case isText:
		return Header, "", nil
	}
	return Unsupported, "", nil
}

// isHDF5 also looks behind a user block, whose size is a power of two from 512.
func isHDF5(r io.ReaderAt, size int64) bool {
	found := make([]byte, len(hdf5Signature))
	for offset := uint64(0); offset < uint64(size); offset = max(512, 2*offset) {
		if n, _ := r.ReadAt(found, int64(offset)); string(found[:n]) == hdf5Signature {
			return true
		}
	}
	return false
}

// isONNX looks for protobuf's field 1, a small IR version, and then the tag of a field that can follow.
func isONNX(head string) bool {
	return len(head) > 2 && head[0] == 0x08 && head[1] < 0x40 && strings.Contains("\x12\x1a\x22\x28\x32\x3a\x42", head[2:3])
}

// isPickle looks for the opcode that announces one of the binary protocols.
func isPickle(head string) bool {
	return len(head) > 2 && head[0] == 0x80 && 2 <= head[1] && head[1] <= 5
}

func isWebPage(head string) bool {
	head = strings.ToLower(strings.TrimSpace(head))
	return strings.HasPrefix(head, "<!doctype html") || strings.HasPrefix(head, "<html")
}
