package tree

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"hyperdrone/rltools/internal/memory"
)

// Limits far above real use, which keep the tree's memory in proportion to the file.
const (
	maxPath = 1024
	maxMeta = 1 << 20
	// A member takes at least 512 bytes and, in a real file, adds at most two or three nodes.
	bytesPerNode = 128
	spareNodes   = 64
)

const blockSize = 512

var errTruncated = errors.New("truncated: the tar archive stops before its end marker")

// ReadTar reads an archive in which PATH/meta holds a node's attributes and PATH/data a tensor's
// bytes. It skips all other members.
//
// An archive without an end marker is truncated, with one exception: the policy that PX4 ships
// stops right after its example's output. RLtools writes that last, and the caller's check of the
// example proves that the model is whole.
func ReadTar(r *io.SectionReader) (*Node, error) {
	a := archive{root: &Node{}, data: map[*Node][]byte{}, bytesLeft: r.Size(), nodesLeft: spareNodes + r.Size()/bytesPerNode}
	rest := bufio.NewReader(r)
	source := &unending{Reader: rest}
	members := tar.NewReader(source)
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
		mayStop = isExampleOutput(header) && (source.offset+blockSize-1)/blockSize*blockSize == r.Size()
	}
	if err := onlyZeros(rest); err != nil {
		return nil, err
	}
	for n := range a.root.All() {
		data, found := a.data[n]
		delete(a.data, n)
		if kind := n.Attributes["type"]; found {
			n.Tensor, n.Err = decodeTensor(n.Attributes, data)
		} else if kind == "tensor" || kind == "matrix" {
			n.Err = errors.New("its data is missing")
		}
	}
	return a.root, nil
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
	_, err := io.ReadFull(content, data)
	switch {
	case err != nil:
	case name == "meta" && n.Attributes == nil:
		n.Attributes, err = parseAttributes(string(data))
	case name == "data" && a.data[n] == nil:
		a.data[n] = data
	default:
		err = errors.New("it appears twice")
	}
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
