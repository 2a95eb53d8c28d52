package rl

import (
	"archive/zip"
	"bytes"
	"cmp"
	"encoding"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"unsafe"

	"hyperdrone/internal/atomicfile"
	"hyperdrone/internal/fault"
	"hyperdrone/internal/memory"
	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint"
	"hyperdrone/rltools/model"
)

// An agent's file is a zip. Existing files depend on every name here and in the list methods; see docs/files.md.
const (
	formatName    = "hyperdrone-agent"
	formatVersion = 1

	headerEntry      = "agent.json"
	policyEntry      = "policy.safetensors"
	randomEntry      = "random"
	environmentEntry = "environment"
)

func networkEntry(name string) string   { return "networks/" + name + ".safetensors" }
func optimizerEntry(name string) string { return "optimizers/" + name + ".safetensors" }
func arrayEntry(name string) string     { return "arrays/" + name }

type header struct {
	Format    string                     `json:"format"`
	Version   int                        `json:"version"`
	Algorithm string                     `json:"algorithm"`
	Spec      Spec                       `json:"spec"`
	Options   json.RawMessage            `json:"options"`
	Values    map[string]json.RawMessage `json:"values"`
}

// contents lists an agent's memory, to be saved or filled.
type contents struct {
	// values holds pointers to what goes into the header. They determine the arrays' lengths.
	values map[string]any
	// arrays holds slices of numbers, which are stored little-endian.
	arrays       map[string]any
	afterLoading []func()
}

func (c *contents) array(name string, number int, array any) {
	c.arrays[name+"_"+strconv.Itoa(number)] = array
}

func (a *Agent) contents() *contents {
	c := &contents{values: map[string]any{}, arrays: map[string]any{}}
	a.list(c)
	return c
}

func (a *Agent) networks() map[string]*model.Model {
	networks := maps.Clone(a.targets)
	for name, l := range a.learners {
		networks[name] = l.Model
	}
	return networks
}

// Save writes everything needed to resume the run, and the policy. The file is replaced atomically, so a failure leaves
// the previous one intact. extras, which may be nil, go into the zip under "extras/".
func (a *Agent) Save(path string, extras map[string][]byte) (err error) {
	defer fault.Recover(rltools.ErrInternal, &err)
	if a.Phase() == Sharing {
		return fault.New(rltools.ErrCallOrder, "the ranks are in the middle of an update; finish it before saving")
	}
	entries, err := a.entries()
	if err != nil {
		return err
	}
	for name, data := range extras {
		entries["extras/"+name] = bytesWriter(data)
	}
	err = atomicfile.Write(path, func(w io.Writer) error {
		archive := zip.NewWriter(w)
		for _, name := range slices.Sorted(maps.Keys(entries)) {
			entry, err := archive.CreateHeader(&zip.FileHeader{Name: name})
			if err != nil {
				return err
			}
			if err := entries[name](entry); err != nil {
				return err
			}
		}
		return archive.Close()
	})
	if err != nil {
		return fault.New(rltools.ErrFile, "cannot save %s: %w", path, err)
	}
	return nil
}

func bytesWriter(data []byte) func(io.Writer) error {
	return func(w io.Writer) error { _, err := w.Write(data); return err }
}

// entries returns a function to write each entry of the zip.
func (a *Agent) entries() (map[string]func(io.Writer) error, error) {
	c := a.contents()
	policy, err := a.Policy()
	if err != nil {
		return nil, err
	}
	entries := map[string]func(io.Writer) error{
		policyEntry: func(w io.Writer) error { return checkpoint.Write(w, policy) },
		headerEntry: func(w io.Writer) error {
			return json.NewEncoder(w).Encode(map[string]any{
				"format": formatName, "version": formatVersion, "algorithm": a.name, "spec": a.spec, "options": a.Options(), "values": c.values,
			})
		},
	}
	for name, source := range map[string]any{randomEntry: &a.source, environmentEntry: a.env} {
		if source, ok := source.(encoding.BinaryMarshaler); ok {
			data, err := source.MarshalBinary()
			if err != nil {
				return nil, err
			}
			entries[name] = bytesWriter(data)
		}
	}
	for name, m := range a.networks() {
		entries[networkEntry(name)] = func(w io.Writer) error { return checkpoint.Write(w, m) }
	}
	for name, l := range a.learners {
		entries[optimizerEntry(name)] = func(w io.Writer) error { return checkpoint.WriteOptimizer(w, l.adam) }
	}
	for name, array := range c.arrays {
		entries[arrayEntry(name)] = func(w io.Writer) error {
			return inPieces(array, func(piece any) error { return binary.Write(w, binary.LittleEndian, piece) })
		}
	}
	return entries, nil
}

// inPieces calls f on short slices of array, so that package binary never copies a whole buffer.
func inPieces(array any, f func(piece any) error) error {
	const piece = 1 << 16
	if ints, is := array.([]int); is { // which binary does not take
		array = unsafe.Slice((*int64)(unsafe.Pointer(unsafe.SliceData(ints))), len(ints))
	}
	all := reflect.ValueOf(array)
	for start := 0; start < all.Len(); start += piece {
		if err := f(all.Slice(start, min(start+piece, all.Len())).Interface()); err != nil {
			return err
		}
	}
	return nil
}

// Load resumes a saved run in an environment like the one that it had.
func Load(path string, env Environment) (*Agent, error) {
	spec, err := checkedSpec(env)
	if err != nil {
		return nil, err
	}
	a, err := load(path, env, &spec)
	switch {
	case err == nil:
		return a, nil
	case errors.Is(err, rltools.ErrMemory) || errors.Is(err, errOtherEnvironment):
		return nil, fmt.Errorf("cannot load %s: %w", path, err)
	}
	return nil, fault.New(rltools.ErrFile, "cannot load %s as an agent: %s", path, err)
}

var errOtherEnvironment = fault.New(rltools.ErrArgument, "it was saved with another environment")

func load(path string, env Environment, spec *Spec) (_ *Agent, err error) {
	defer fault.Recover(rltools.ErrFile, &err)
	archive, err := zip.OpenReader(path)
	if err != nil {
		return nil, err
	}
	defer archive.Close()
	file, h := reader{&archive.Reader}, header{}
	if err := file.use(headerEntry, func(data []byte) error { return json.Unmarshal(data, &h) }); err != nil {
		return nil, err
	}
	if h.Format != formatName || h.Version != formatVersion {
		return nil, fmt.Errorf("expected version %d of %s, got version %d of %.40q; a later version needs a later release",
			formatVersion, formatName, h.Version, h.Format)
	}
	if err := sameTask(&h.Spec, spec); err != nil {
		return nil, err
	}
	a, err := h.agent(env)
	if err != nil {
		return nil, err
	}
	if err := file.restore(a, h.Values); err != nil {
		return nil, err
	}
	// The environment is restored last, so that a damaged file leaves it unchanged.
	target, resumes := env.(encoding.BinaryUnmarshaler)
	if !resumes || !slices.ContainsFunc(archive.File, func(f *zip.File) bool { return f.Name == environmentEntry }) {
		a.Restart()
		return a, nil
	}
	return a, file.use(environmentEntry, target.UnmarshalBinary)
}

func sameTask(saved, given *Spec) error {
	for _, field := range []struct {
		name         string
		saved, given any
	}{
		{"number of copies", saved.Envs, given.Envs},
		{"observations", saved.Observations, given.Observations},
		{"lowest actions", saved.Low, given.Low},
		{"highest actions", saved.High, given.High},
		{"choices and first choice", [2]int{saved.Choices, saved.FirstChoice}, [2]int{given.Choices, given.FirstChoice}},
	} {
		if was, is := fmt.Sprint(field.saved), fmt.Sprint(field.given); was != is {
			return fmt.Errorf("%w: that had %.200s as its %s, and this has %.200s", errOtherEnvironment, was, field.name, is)
		}
	}
	return nil
}

func (h *header) agent(env Environment) (*Agent, error) {
	switch h.Algorithm {
	case "ppo":
		return remake(NewPPO, env, h.Options)
	case "sac":
		return remake(NewSAC, env, h.Options)
	case "td3":
		return remake(NewTD3, env, h.Options)
	}
	return nil, fmt.Errorf("unknown algorithm %.40q", h.Algorithm)
}

func remake[O any](create func(Environment, O) (*Agent, error), env Environment, text []byte) (*Agent, error) {
	var options O
	if err := json.Unmarshal(text, &options); err != nil {
		return nil, err
	}
	return create(env, options)
}

type reader struct{ archive *zip.Reader }

// read passes an entry to f. It then checks that f read all of it, which also verifies its checksum.
func (r reader) read(name string, f func(entry io.Reader, size int64) error) error {
	entry, err := r.archive.Open(name)
	if err != nil {
		return err
	}
	defer entry.Close()
	info, err := entry.Stat()
	if err == nil {
		err = f(entry, info.Size())
	}
	if err == nil {
		if _, err = io.ReadFull(entry, make([]byte, 1)); errors.Is(err, io.EOF) {
			return nil
		}
	}
	return fmt.Errorf("%s: %w", name, cmp.Or(err, errors.New("it is too long")))
}

// use reads and verifies a whole entry, and passes its bytes to f.
func (r reader) use(name string, f func([]byte) error) error {
	var data []byte
	err := r.read(name, func(entry io.Reader, size int64) (err error) {
		if data, err = memory.Make[byte](int(size)); err == nil {
			_, err = io.ReadFull(entry, data)
		}
		return err
	})
	if err != nil {
		return err
	}
	return f(data)
}

func (r reader) restore(a *Agent, values map[string]json.RawMessage) error {
	err := r.use(randomEntry, a.source.UnmarshalBinary)
	for name, value := range a.contents().values {
		err = cmp.Or(err, json.Unmarshal(values[name], value))
	}
	for name, m := range a.networks() {
		err = cmp.Or(err, r.use(networkEntry(name), func(data []byte) error {
			loaded, err := checkpoint.Read(bytes.NewReader(data), int64(len(data)), checkpoint.LoadOptions{})
			if err != nil {
				return err
			}
			return m.CopyFrom(loaded.Model)
		}))
	}
	for name, l := range a.learners {
		err = cmp.Or(err, r.use(optimizerEntry(name), func(data []byte) error {
			return checkpoint.ReadOptimizer(bytes.NewReader(data), int64(len(data)), l.adam)
		}))
	}
	if err != nil {
		return err
	}
	c := a.contents()
	for name, array := range c.arrays {
		err = cmp.Or(err, r.read(arrayEntry(name), func(entry io.Reader, _ int64) error {
			return inPieces(array, func(piece any) error { return binary.Read(entry, binary.LittleEndian, piece) })
		}))
	}
	for _, finish := range c.afterLoading {
		finish()
	}
	return err
}
