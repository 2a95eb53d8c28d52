package checkpoint

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"

	"hyperdrone/internal/engine"
	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint/internal/safetensors"
	"hyperdrone/rltools/optim"
)

// The keys of the optimizer's format. Existing files depend on every name here; see docs/files.md.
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

// LoadOptimizer restores what SaveOptimizer wrote. o must be of the same kind, for a model with the same
// parameters, and must update the same ones of them. Settings that o was made without come from the file, and a
// file that contradicts o's other settings is refused. On an error, nothing changes.
func LoadOptimizer(path string, o *optim.Optimizer) error {
	return withFile(path, func(file *os.File, size int64) error { return ReadOptimizer(file, size, o) })
}

// ReadOptimizer is LoadOptimizer for the first size bytes of r.
func ReadOptimizer(r io.ReaderAt, size int64, o *optim.Optimizer) error {
	return restoreOptimizer(r, size, o, false)
}

// ReadOptimizerProgress is ReadOptimizer for resuming with different settings. It restores only the
// moments, the step counts and the learning rate.
func ReadOptimizerProgress(r io.ReaderAt, size int64, o *optim.Optimizer) error {
	return restoreOptimizer(r, size, o, true)
}

func restoreOptimizer(r io.ReaderAt, size int64, o *optim.Optimizer, keepSettings bool) (err error) {
	defer fault.Recover(rltools.ErrInternal, &err)
	if r == nil || size < 0 {
		return fault.New(rltools.ErrArgument, "expected a reader and its size")
	}
	record, err := readOptimizer(io.NewSectionReader(r, 0, size))
	if errors.Is(err, rltools.ErrMemory) {
		return err
	}
	if err == nil {
		if keepSettings {
			record.Settings = nil
		}
		if err = (*engine.Optimizer)(o).Restore(record); !errors.Is(err, rltools.ErrFile) {
			return err
		}
	}
	return unusable(nameOf(r), blameFile(err))
}

// jsonFields returns the parts of a record that a file holds as JSON, by key.
func jsonFields(r *engine.OptimizerRecord) map[string]any {
	return map[string]any{keySteps: &r.Steps, keyFrozen: &r.Frozen, keySettings: &r.Settings, keyUndecayed: &r.Undecayed}
}

func saveOptimizer(deliver destination, o *optim.Optimizer) (err error) {
	defer fault.Recover(rltools.ErrInternal, &err)
	record, err := (*engine.Optimizer)(o).Snapshot(true)
	if err != nil {
		return err
	}
	metadata := map[string]string{
		keyFormat: optimizerFormatName, keyOptimizer: record.Kind,
		keyDType: record.DType.String(), keyLR: strconv.FormatFloat(record.LR, 'g', -1, 64),
	}
	for key, field := range jsonFields(&record) {
		text, _ := json.Marshal(field) // names and finite numbers always have a JSON form
		metadata[key] = string(text)
	}
	return deliver(func(w io.Writer) error { return writeTensors(w, metadata, optimizerKeys, record.Moments) })
}

func readOptimizer(r *io.SectionReader) (record engine.OptimizerRecord, err error) {
	file, err := safetensors.Open(r)
	if err != nil {
		return record, fmt.Errorf("it is not an optimizer's state: %w", err)
	}
	metadata := file.Metadata
	if metadata[keyFormat] != optimizerFormatName {
		return record, errors.New("it is a safetensors file, but not an optimizer's state")
	}
	encoded, err := file.Tensors(file.Names())
	if err != nil {
		return record, err
	}
	keys, err := optimizerKeys.of(metadata)
	if err := cmp.Or(err, verifyChecksum(metadata, keys, encoded), record.DType.UnmarshalText([]byte(metadata[keyDType]))); err != nil {
		return record, err
	}
	record.Kind = metadata[keyOptimizer]
	if record.LR, err = strconv.ParseFloat(metadata[keyLR], 64); err != nil {
		return record, fmt.Errorf("metadata %q: expected a learning rate, got %.40q", keyLR, metadata[keyLR])
	}
	for key, field := range jsonFields(&record) {
		// Version 1 may have keyFrozen.
		if text, ok := metadata[key]; ok && (key == keyFrozen || slices.Contains(keys, key)) && json.Unmarshal([]byte(text), field) != nil {
			return record, fmt.Errorf("metadata %q: cannot read %.40q", key, text)
		}
	}
	record.Moments, err = decodeTensors(record.DType, encoded)
	return record, err
}
