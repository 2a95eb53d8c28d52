package tree

import (
	"archive/tar"
	"bufio"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"hyperdrone/rltools/checkpoint/internal/raw"
)

// MaxWrittenPath is the longest path of a node that RLtools can find, since it ignores ustar's prefix.
const MaxWrittenPath = 99 - len("/meta")

// The names that RLtools gives to the owner of every member.
const (
	owner      = "user"
	ownerGroup = "group"
)

// WriteTar writes a tree as RLtools does. A group has a member unless its Attributes are nil.
func WriteTar(w io.Writer, root *Node) error {
	buffered := bufio.NewWriter(w)
	archive := tar.NewWriter(buffered)
	add := func(name string, content []byte) error {
		err := archive.WriteHeader(&tar.Header{
			Typeflag: tar.TypeReg, Format: tar.FormatUSTAR, Name: name, Size: int64(len(content)),
			Mode: 0o644, Uid: 1000, Gid: 1000, Uname: owner, Gname: ownerGroup, ModTime: time.Unix(0, 0),
		})
		if err == nil {
			_, err = archive.Write(content)
		}
		return err
	}
	for n := range root.All() {
		var err error
		if !n.Tensor.IsZero() {
			err = cmp.Or(add(n.Path+"/meta", n.tensorMeta()), add(n.Path+"/data", raw.Encode(n.Tensor)))
		} else if n.Attributes != nil {
			err = add(n.Path+"/meta", n.groupMeta())
		}
		if err != nil {
			return err
		}
	}
	return cmp.Or(archive.Close(), buffered.Flush())
}

func (n *Node) tensorMeta() []byte {
	meta := fmt.Appendf(nil, "type: tensor\ndtype: %s\nnum_dims: %d\n", n.Tensor.DType(), len(n.Tensor.Shape()))
	for axis, size := range n.Tensor.Shape() {
		meta = fmt.Appendf(meta, "dim_%d: %d\n", axis, size)
	}
	return meta
}

// groupMeta is in descending order, so a reader that searches for "type: " finds it before the
// checkpoint's name, which is the user's text.
func (n *Node) groupMeta() (meta []byte) {
	for _, key := range slices.Backward(slices.Sorted(maps.Keys(n.Attributes))) {
		meta = fmt.Appendf(meta, "%s: %s\n", key, n.Attributes[key])
	}
	return meta
}
