package tree

import (
	"archive/tar"
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"strings"

	"hyperdrone/internal/memory"
)

// Limits far above real use, which keep the tree's memory in proportion to the file.
const (
	maxPath = 1024
	maxMeta = 1 << 20
	// A member takes at least 512 bytes and, in a real file, adds at most two or three nodes.
	bytesPerNode = 128
	spareNodes   = 64
)

const (
	blockSize  = 512
	markerSize = 2 * blockSize
	// tar and Python's tarfile fill an archive with zeros up to a multiple of this.
	recordSize = 20 * blockSize
)

var errTruncated = errors.New("truncated: the tar archive stops before its end marker")

// ReadTar reads an archive in which PATH/meta holds a node's attributes and PATH/data a tensor's
// bytes. It skips all other members.
//
// An archive without an end marker is truncated, with one exception: the policy that PX4 ships
// stops right after its example's output. RLtools writes that last, and the caller's check of the
// example proves that the model is whole. Likewise, only an archive with an example may end in
// zeros that could have replaced a part of it.
func ReadTar(r *io.SectionReader) (*Node, error) {
	a := archive{root: &Node{}, data: map[*Node][]byte{}, bytesLeft: r.Size(), nodesLeft: spareNodes + r.Size()/bytesPerNode}
	rest := bufio.NewReader(r)
	source := &unending{Reader: rest}
	members := tar.NewReader(source)
	var last *tar.Header
	var end int64 // of the last member
	for mayStop := false; ; {
		header, err := members.Next()
		if errors.Is(err, io.EOF) || (mayStop && errors.Is(err, errTruncated)) {
			break
		}
		if errors.Is(err, tar.ErrHeader) {
			return nil, errors.New("damaged: a member of the tar archive has an invalid header")
		}
		if err != nil {
			return nil, err
		}
		if err := a.add(header, members); err != nil {
			return nil, fmt.Errorf("member %.200q: %w", header.Name, err)
		}
		if _, err := io.Copy(io.Discard, members); err != nil { // a skipped member
			return nil, err
		}
		last, end = header, roundUp(source.offset, blockSize)
		mayStop = isExampleOutput(header) && end == r.Size()
	}
	if err := onlyZeros(rest); err != nil {
		return nil, err
	}
	if last != nil && a.root.Find("example") == nil {
		if err := a.checkEnd(last, end, r.Size()); err != nil {
			return nil, err
		}
	}
	for n := range a.root.All() {
		data, found := a.data[n]
		delete(a.data, n)
		if kind := n.Attributes["type"]; found {
			n.Tensor, n.Err = n.decode(data)
		} else if kind == "tensor" || kind == "matrix" {
			n.Err = errors.New("its data is missing")
		}
	}
	return a.root, nil
}

func roundUp(n, unit int64) int64 { return (n + unit - 1) / unit * unit }

// checkEnd looks for signs of an interrupted copy, which can leave a file of full size whose tail
// is zeros. These read as an end marker, and the layers before them as a shorter model.
func (a *archive) checkEnd(last *tar.Header, end, size int64) error {
	const advice = "and no example shows that the model is whole; copy the file again, or save it with an example"
	// RLtools and WriteTar add nothing to the marker.
	mayBePadded := last.Uname != owner || last.Gname != ownerGroup || last.ModTime.Unix() != 0
	if size != end+markerSize && (!mayBePadded || size != roundUp(end+markerSize, recordSize)) {
		return fmt.Errorf("truncated: %d bytes of zeros follow member %.200q, where the end marker has %d, %s", size-end, last.Name, markerSize, advice)
	}
	folder, isData := strings.CutSuffix(path.Clean("/" + last.Name)[1:], "/data")
	if isData && path.Base(folder) == "parameters" && bytes.HasSuffix(a.data[a.root.Find(folder)], make([]byte, 4)) {
		return fmt.Errorf("possibly truncated: the last member, %.200q, ends in zeros, %s", last.Name, advice)
	}
	return nil
}

func isExampleOutput(header *tar.Header) bool {
	name := path.Clean("/" + header.Name)
	return header.Typeflag == tar.TypeReg && (name == "/example/output/data" || name == "/example/outputs/0/data")
}

// unending makes the end of the input an error. archive/tar would take it for the end of the
// archive between two members; this way only the end marker gives io.EOF.
type unending struct {
	io.Reader
	offset int64
}

func (u *unending) Read(p []byte) (int, error) {
	n, err := u.Reader.Read(p)
	u.offset += int64(n)
	switch {
	case err != io.EOF:
		return n, err
	case n > 0:
		return n, nil
	default:
		return 0, errTruncated
	}
}

// onlyZeros checks what follows the end marker, since zeroed blocks within an archive look like one.
func onlyZeros(r io.ByteReader) error {
	for {
		switch b, err := r.ReadByte(); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case b != 0:
			return errors.New("damaged: data follows the tar archive's end marker")
		}
	}
}

// archive collects members, which come in any order.
type archive struct {
	root                 *Node
	data                 map[*Node][]byte
	bytesLeft, nodesLeft int64
}

func (a *archive) add(header *tar.Header, content io.Reader) error {
	folder, name := path.Split(path.Clean("/" + header.Name))
	switch {
	case header.Typeflag == tar.TypeDir || (name != "meta" && name != "data"):
		return nil
	case header.Typeflag != tar.TypeReg:
		return errors.New("expected a regular file")
	case len(folder) > maxPath:
		return fmt.Errorf("its name exceeds the limit of %d bytes", maxPath)
	case header.Size > a.bytesLeft:
		return fmt.Errorf("truncated or damaged: its %d bytes exceed the file", header.Size)
	case name == "meta" && header.Size > maxMeta:
		return fmt.Errorf("its %d bytes exceed the limit of %d", header.Size, maxMeta)
	}
	n := a.node(strings.Trim(folder, "/"))
	if a.nodesLeft < 0 {
		return errors.New("the archive has more groups than its size can account for")
	}
	a.bytesLeft -= header.Size
	data := memory.Aligned[byte](int(header.Size))
	if _, err := io.ReadFull(content, data); err != nil {
		return err
	}
	if name == "data" {
		if a.data[n] != nil {
			return errors.New("it appears twice")
		}
		a.data[n] = data
		return nil
	}
	attributes, err := parseAttributes(string(data))
	// RLtools repeats the empty meta of a standardize layer's running statistics.
	if err == nil && n.Attributes != nil && !maps.Equal(n.Attributes, attributes) {
		return errors.New("it appears twice, with different contents")
	}
	n.Attributes = attributes
	return err
}

// node returns the node at a clean path, making it and its parents as needed.
func (a *archive) node(at string) *Node {
	if at == "" {
		return a.root
	}
	folder, name := path.Split(at)
	parent := a.node(strings.TrimSuffix(folder, "/"))
	if parent.Children[name] == nil {
		a.nodesLeft--
	}
	return parent.Add(name)
}
