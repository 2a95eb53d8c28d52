package checkpoint

import (
	"errors"
	"fmt"
	"io"
	"strings"
)

const supported = "the supported formats are hyperdrone's safetensors, RLtools' tar and checkpoint.h and, " +
	"through the Python package, RLtools' HDF5, ONNX and Stable-Baselines3 zips"

const viaPython = " (the Python package's `hyperdrone convert` turns it into safetensors)"

// headSize is how much of a file decides its format.
const headSize = 4096

// formats are tried in order. Those without a reader are here to be named in an error.
var formats = []struct {
	what    string
	matches func(head string) bool
	read    func(r *io.SectionReader, fastTanh *bool) (*contents, error)
}{
	// First, because a header's length can spell any short signature.
	{"safetensors", at(4, "\x00\x00\x00\x00{"), readOwn},
	{"tar", func(head string) bool { return !isText(head) && at(257, "ustar")(head) }, readTar},
	{"tar, cut short", at(0, "actor/"), readTar},
	{"a Git LFS pointer (run `git lfs pull` to fetch the real file)", at(0, "version https://git-lfs"), nil},
	{"an HDF5 file" + viaPython, at(0, "\x89HDF\r\n\x1a\n"), nil},
	{"a zip archive, as Stable-Baselines3 and PyTorch write" + viaPython, at(0, "PK\x03\x04"), nil},
	{"a gzip file (unpack it first)", at(0, "\x1f\x8b"), nil},
	{"a Python pickle (VecNormalize's statistics go beside their policy, as vec_normalize)", isPickle, nil},
	{"UTF-16 text (save it as UTF-8)", at(0, "\xff\xfe"), nil},
	{"an ONNX model" + viaPython, isONNX, nil},
	{"a web page", isWebPage, nil},
	{"a C++ header", isText, readHeader},
}

var errNotRLtools = errors.New("not an RLtools file")

func readOwn(r *io.SectionReader, fastTanh *bool) (*contents, error) {
	if fastTanh != nil {
		return nil, errNotRLtools
	}
	return readNative(r)
}

// readAny returns contents that have passed check.
func readAny(r *io.SectionReader, fastTanh *bool) (*contents, error) {
	if r.Size() == 0 {
		return nil, errors.New("it is empty")
	}
	buffer := make([]byte, headSize)
	n, err := r.ReadAt(buffer, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	head := string(buffer[:n])
	for _, format := range formats {
		if !format.matches(head) {
			continue
		}
		if format.read == nil {
			return nil, fmt.Errorf("it looks like %s; %s", format.what, supported)
		}
		return format.read(r, fastTanh)
	}
	return nil, unknown(r)
}

func unknown(r *io.SectionReader) error {
	return fmt.Errorf("its %d bytes are truncated, damaged or in an unknown format; %s", r.Size(), supported)
}

func at(offset int, signature string) func(string) bool {
	return func(head string) bool { return strings.HasPrefix(head[min(offset, len(head)):], signature) }
}

// isONNX looks for protobuf's field 1, a small IR version, and then the tag of a field that can follow.
func isONNX(head string) bool {
	return len(head) > 2 && head[0] == 0x08 && head[1] < 0x40 && strings.Contains("\x12\x1a\x22\x28\x32\x3a\x42", head[2:3])
}

// isPickle looks for the opcode that announces one of the binary protocols.
func isPickle(head string) bool {
	return len(head) > 2 && head[0] == 0x80 && 2 <= head[1] && head[1] <= 5
}

func isText(head string) bool { return !strings.Contains(head, "\x00") }

func isWebPage(head string) bool {
	head = strings.ToLower(strings.TrimSpace(head))
	return strings.HasPrefix(head, "<!doctype html") || strings.HasPrefix(head, "<html")
}
