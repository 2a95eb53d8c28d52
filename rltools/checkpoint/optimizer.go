package checkpoint

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"
	"strconv"

	"hyperdrone/internal/fault"
	"hyperdrone/internal/graph"
	"hyperdrone/internal/store"
	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint/internal/raw"
	"hyperdrone/rltools/checkpoint/internal/safetensors"
	"hyperdrone/rltools/optim"
)

// The optimizer's format. Files exist that depend on every name here; see docs/files.md.
const (
	optimizerFormatName = "hyperdrone-optimizer"

	keyOptimizer = "optimizer"
	keyLR        = "lr"
	keySteps     = "steps"
	keyFrozen    = "frozen"
	keySettings  = "settings"
	keyUndecayed = "undecayed"
)

var optimizerKeys = versions{{keyOptimizer, keyDType, keyLR, keySteps}, {keySettings, keyUndecayed, keyFrozen}}

// SaveOptimizer writes an optimizer's moments, step counts, learning rate and settings, as Save writes a model.
func SaveOptimizer(path string, o *optim.Optimizer) error {
	return saveOptimizer(toFile(path), o)
}

// WriteOptimizer is SaveOptimizer for a stream.
func WriteOptimizer(w io.Writer, o *optim.Optimizer) error {
	return saveOptimizer(toStream(w), o)
}

// LoadOptimizer restores what SaveOptimizer wrote, into an optimizer of the same kind for a model with
// the same parameters. It must update the parameters that the saved one did. The file supplies the settings that
// o was made without, and is refused if it contradicts the others. On an error, nothing changes.
func LoadOptimizer(path string, o *optim.Optimizer) error {
	return withFile(path, func(file *os.File, size int64) error { return ReadOptimizer(file, size, o) })
}

// ReadOptimizer is LoadOptimizer for the first size bytes of r.
func ReadOptimizer(r io.ReaderAt, size int64, o *optim.Optimizer) error {
	return restoreOptimizer(r, size, o, false)
}

// ReadOptimizerProgress is ReadOptimizer for going on with other settings. It takes only the moments, the
// step counts and the learning rate.
func ReadOptimizerProgress(r io.ReaderAt, size int64, o *optim.Optimizer) error {
	return restoreOptimizer(r, size, o, true)
}

func restoreOptimizer(r io.ReaderAt, size int64, o *optim.Optimizer, keepSettings bool) (err error) {
	defer fault.Recover(rltools.ErrInternal, &err)
	state := store.OptimizerOf(o)
	if state == nil || r == nil || size < 0 {
		return fault.New(rltools.ErrArgument, "expected a reader, its size and an optimizer from package optim")
	}
	saved, err := readOptimizer(io.NewSectionReader(r, 0, size), state)
	if errors.Is(err, rltools.ErrMemory) {
		return err
	} else if err != nil {
		return unusable(nameOf(r), blameFile(err))
	}
	s := state.Model
	s.Lock()
	defer s.Unlock()
	settings := state.Settings
	if saved.settings != nil && !keepSettings {
		settings, err = *saved.settings, checkAgreement(state, saved.settings)
	}
	if err := cmp.Or(saved.check(state, settings), saved.checkFrozen(state), err); err != nil {
		return unusable(nameOf(r), blameFile(err))
	}
	if len(state.MomentNames(settings)) != len(state.Moments) {
		fresh, err := state.AllocateMoments(settings)
		if err != nil {
			return err
		}
		state.Moments = fresh
	}
	state.Settings = settings
	for p, i := range moments(state, settings) {
		s.Write(state.Moments[i].Values.Buffer, *p, saved.tensors[p.Name])
	}
	for i, p := range s.Graph.Parameters {
		state.Steps[i] = saved.steps[p.Name]
	}
	state.LR = saved.lr
	return s.Device.Finish()
}

// moments yields each moment of each trainable parameter, under its name in a file, with its index among the moments.
func moments(state *store.Optimizer, settings store.Settings) iter.Seq2[*graph.Parameter, int] {
	return func(yield func(*graph.Parameter, int) bool) {
		for i, name := range state.MomentNames(settings) {
			for _, p := range state.Model.Graph.Parameters {
				if p.Name = name + "/" + p.Name; p.Category != rltools.CategoryConstant && !yield(&p, i) {
					return
				}
			}
		}
	}
}

type optimizerContents struct {
	lr       float64
	steps    map[string]int64
	frozen   []string // nil if the file does not say
	tensors  map[string]rltools.Tensor
	settings *store.Settings // likewise
}

func snapshotOptimizer(state *store.Optimizer) (optimizerContents, error) {
	s := state.Model
	s.Lock()
	defer s.Unlock()
	if err := s.CheckRoom(len(state.Moments), state.DType); err != nil {
		return optimizerContents{}, err
	}
	c := optimizerContents{state.LR, map[string]int64{}, []string{}, map[string]rltools.Tensor{}, new(state.Settings)}
	for p, i := range moments(state, state.Settings) {
		c.tensors[p.Name] = s.Read(state.Moments[i].Values.Buffer, *p, state.DType)
	}
	for i, p := range s.Graph.Parameters {
		c.steps[p.Name] = state.Steps[i]
		if !state.Updated[i] && p.Category != rltools.CategoryConstant {
			c.frozen = append(c.frozen, p.Name)
		}
	}
	return c, s.Device.Finish()
}

func saveOptimizer(deliver destination, o *optim.Optimizer) (err error) {
	defer fault.Recover(rltools.ErrInternal, &err)
	state := store.OptimizerOf(o)
	if state == nil {
		return fault.New(rltools.ErrArgument, "expected an optimizer from package optim")
	}
	c, err := snapshotOptimizer(state)
	if err != nil {
		return err
	}
	steps, _ := json.Marshal(c.steps) // names and counts always have a JSON form
	frozen, _ := json.Marshal(c.frozen)
	metadata := map[string]string{
		keyFormat: optimizerFormatName, keyOptimizer: state.Kind,
		keyDType: state.DType.String(), keyLR: strconv.FormatFloat(c.lr, 'g', -1, 64), keySteps: string(steps),
		keyFrozen: string(frozen),
	}
	writeSettings(metadata, state, c.settings)
	return deliver(func(w io.Writer) error { return writeTensors(w, metadata, optimizerKeys, c.tensors) })
}

// readOptimizer returns a file's contents if it is of state's kind.
func readOptimizer(r *io.SectionReader, state *store.Optimizer) (c optimizerContents, err error) {
	file, err := safetensors.Open(r)
	if err != nil {
		return c, fmt.Errorf("it is not an optimizer's state: %w", err)
	}
	metadata := file.Metadata
	if metadata[keyFormat] != optimizerFormatName {
		return c, errors.New("it is a safetensors file, but not an optimizer's state")
	}
	encoded, err := readTensors(file, file.Names())
	if err != nil {
		return c, err
	}
	var dtype rltools.DType
	keys, err := optimizerKeys.of(metadata)
	if err := cmp.Or(err, verifyChecksum(metadata, keys, encoded), dtype.UnmarshalText([]byte(metadata[keyDType]))); err != nil {
		return c, err
	}
	if metadata[keyOptimizer] != state.Kind {
		return c, fmt.Errorf("it holds the state of %.40q, but this optimizer is %q", metadata[keyOptimizer], state.Kind)
	}
	if c.lr, err = strconv.ParseFloat(metadata[keyLR], 64); err != nil || !(c.lr >= 0 && c.lr < store.Largest) {
		return c, fmt.Errorf("metadata %q: expected a learning rate, got %.40q", keyLR, metadata[keyLR])
	}
	if json.Unmarshal([]byte(metadata[keySteps]), &c.steps) != nil {
		return c, fmt.Errorf("metadata %q: expected a count for each parameter, got %.40q", keySteps, metadata[keySteps])
	}
	if text, ok := metadata[keyFrozen]; ok && json.Unmarshal([]byte(text), &c.frozen) != nil {
		return c, fmt.Errorf("metadata %q: expected a list of names, got %.40q", keyFrozen, text)
	}
	if slices.Contains(keys, keySettings) {
		if c.settings, err = readSettings(metadata, state); err != nil {
			return c, err
		}
	}
	c.tensors, err = decodeTensors(dtype, encoded)
	return c, err
}

func (c *optimizerContents) check(state *store.Optimizer, settings store.Settings) error {
	var expected []graph.Parameter
	for p := range moments(state, settings) {
		if t, ok := c.tensors[p.Name]; ok && !raw.Finite(raw.Convert(t, state.DType)) {
			return fmt.Errorf("tensor %q is not finite as %s", p.Name, state.DType)
		}
		expected = append(expected, *p)
	}
	if err := graph.CheckTensors(expected, c.tensors); err != nil {
		return fmt.Errorf("it was saved for another model or momentum: %w", err)
	}
	for _, p := range state.Model.Graph.Parameters {
		if steps, ok := c.steps[p.Name]; !ok || steps>>62 != 0 {
			return fmt.Errorf("it was saved for another model: it has no valid count of steps for %q", p.Name)
		}
	}
	return nil
}

// checkFrozen keeps a resumed run from silently training what was frozen, or the reverse.
func (c *optimizerContents) checkFrozen(state *store.Optimizer) error {
	if c.frozen == nil {
		return nil
	}
	frozen := map[string]bool{}
	for _, name := range c.frozen {
		frozen[name] = true
	}
	for i, p := range state.Model.Graph.Parameters {
		if p.Category == rltools.CategoryConstant || frozen[p.Name] != state.Updated[i] {
			continue
		}
		was, is := "updated", "freezes"
		if frozen[p.Name] {
			was, is = "frozen", "updates"
		}
		return fmt.Errorf("it was saved with %q %s, but this optimizer %s it; "+
			"load with the same update selector, and change that afterwards if you mean to", p.Name, was, is)
	}
	return nil
}
