package checkpoint

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint/internal/raw"
	"hyperdrone/rltools/checkpoint/internal/safetensors"
	"hyperdrone/rltools/layers"
)

// Our own format. Files exist that depend on every name here; see docs/files.md.
const (
	formatName    = "hyperdrone"
	formatVersion = 1

	keyFormat        = "format"
	keyVersion       = "format_version"
	keyDescription   = "description"
	keyInputShapes   = "input_shapes"
	keyDType         = "dtype"
	keySeed          = "seed"
	keyNoiseSeed     = "noise_seed"
	keyNoisePosition = "noise_position"
	keyStatistics    = "statistics"
	keyMetadata      = "metadata"
	keyChecksum      = "checksum"

	// extraMark is in the name of every tensor that is not a parameter, so that a file can gain
	// such tensors and still be read here.
	extraMark = "/"
)

// modelKeys are required, and are checksummed in this order. The list must never grow.
var modelKeys = []string{keyDescription, keyInputShapes, keyDType, keySeed, keyNoiseSeed, keyNoisePosition, keyStatistics, keyMetadata}

var dtypeCodes = map[rltools.DType]string{rltools.Float32: "F32", rltools.Float64: "F64"}

func (c *contents) writeNative(w io.Writer) error {
	description, err := layers.Marshal(c.layer)
	if err != nil {
		return err
	}
	metadata := map[string]string{
		keyFormat:        formatName,
		keyVersion:       strconv.Itoa(formatVersion),
		keyDescription:   string(description),
		keyDType:         c.dtype.String(),
		keySeed:          strconv.FormatUint(c.seed, 10),
		keyNoiseSeed:     strconv.FormatUint(c.progress.noiseSeed, 10),
		keyNoisePosition: strconv.FormatUint(c.progress.noisePosition, 10),
	}
	for key, value := range map[string]any{keyInputShapes: c.inputShapes, keyStatistics: c.progress.statistics, keyMetadata: c.metadata} {
		text, err := json.Marshal(value)
		if err != nil {
			return err
		}
		metadata[key] = string(text)
	}
	return writeTensors(w, metadata, modelKeys, c.tensors)
}

// writeTensors writes a safetensors file with a checksum over the tensors and the given keys.
func writeTensors(w io.Writer, metadata map[string]string, keys []string, tensors map[string]rltools.Tensor) error {
	var encoded []safetensors.Tensor
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		t := tensors[name]
		encoded = append(encoded, safetensors.Tensor{Name: name, DType: dtypeCodes[t.DType()], Shape: t.Shape(), Data: raw.Encode(t)})
	}
	metadata[keyChecksum] = checksum(metadata, keys, encoded)
	return safetensors.Write(w, metadata, encoded)
}

func decodeTensors(dtype rltools.DType, encoded []safetensors.Tensor) (_ map[string]rltools.Tensor, err error) {
	tensors := map[string]rltools.Tensor{}
	for _, t := range encoded {
		if t.DType != dtypeCodes[dtype] {
			return nil, fmt.Errorf("tensor %.200q: expected %s in a %s model, got %.40q", t.Name, dtypeCodes[dtype], dtype, t.DType)
		}
		if tensors[t.Name], err = raw.Decode(dtype, t.Shape, t.Data); err != nil {
			return nil, fmt.Errorf("tensor %.200q: %w", t.Name, err)
		}
	}
	return tensors, nil
}

func readNative(r *io.SectionReader) (*contents, error) {
	file, err := safetensors.Open(r)
	if err != nil {
		return nil, err
	}
	if err := checkFormat(file.Metadata); err != nil {
		return nil, err
	}
	var parameters []safetensors.Tensor
	var extras []string
	for _, name := range file.Names() {
		if strings.Contains(name, extraMark) {
			extras = append(extras, name)
			continue
		}
		t, err := file.Tensor(name)
		if err != nil {
			return nil, err
		}
		parameters = append(parameters, t)
	}
	if err := verifyChecksum(file.Metadata, modelKeys, parameters); err != nil {
		return nil, err
	}
	c, err := parseMetadata(file.Metadata)
	if err != nil {
		return nil, err
	}
	if c.tensors, err = decodeTensors(c.dtype, parameters); err != nil {
		return nil, err
	}
	if extras != nil {
		c.note("these tensors are not parameters and were not loaded: %s", list(extras, ", "))
	}
	_, err = c.check()
	return c, err
}

func checkFormat(metadata map[string]string) error {
	if metadata[keyFormat] == optimizerFormatName {
		return errors.New("it holds an optimizer's state, not a model; give it to an optimizer's load")
	}
	if metadata[keyFormat] != formatName {
		return errors.New("it is a safetensors file that hyperdrone did not write, or one that lost its metadata, " +
			"so it describes no model; build the model and give its tensors to load_state_dict")
	}
	return checkVersion(metadata, modelKeys)
}

func checkVersion(metadata map[string]string, required []string) error {
	version, err := strconv.Atoi(metadata[keyVersion])
	if err != nil || version < 1 {
		return fmt.Errorf("metadata %q: expected a positive number, got %.40q", keyVersion, metadata[keyVersion])
	}
	if version > formatVersion {
		return fmt.Errorf("it has %s %d, but this hyperdrone reads up to %d; install a newer one", keyVersion, version, formatVersion)
	}
	for _, key := range required {
		if _, ok := metadata[key]; !ok {
			return fmt.Errorf("metadata %q is missing", key)
		}
	}
	return nil
}

func parseMetadata(metadata map[string]string) (*contents, error) {
	var problems []string
	report := func(key string, err error) {
		if err != nil {
			problems = append(problems, fmt.Sprintf("metadata %q: %.500v", key, err))
		}
	}
	number := func(key string) uint64 {
		value, err := strconv.ParseUint(metadata[key], 10, 64)
		if err != nil {
			report(key, fmt.Errorf("expected a whole number below 2^64, got %.40q", metadata[key]))
		}
		return value
	}
	layer, err := layers.Unmarshal([]byte(metadata[keyDescription]))
	report(keyDescription, err)
	c := &contents{
		layer: layer, seed: number(keySeed),
		progress: &progress{noiseSeed: number(keyNoiseSeed), noisePosition: number(keyNoisePosition)},
	}
	// 62 bits leave the count of rows room to grow.
	if s := &c.progress.statistics; json.Unmarshal([]byte(metadata[keyStatistics]), s) != nil || s.Rows>>62 != 0 {
		report(keyStatistics, fmt.Errorf("expected a count of rows and their summaries, got %.40q", metadata[keyStatistics]))
	}
	report(keyMetadata, json.Unmarshal([]byte(metadata[keyMetadata]), &c.metadata))
	report(keyDType, c.dtype.UnmarshalText([]byte(metadata[keyDType])))
	if shapes := metadata[keyInputShapes]; len(shapes) > maxShapesText || json.Unmarshal([]byte(shapes), &c.inputShapes) != nil {
		report(keyInputShapes, fmt.Errorf("expected a list of shapes, got %.40q", shapes))
	}
	if problems != nil {
		return nil, errors.New(list(problems, "; "))
	}
	return c, nil
}

// maxShapesText is far more than the most inputs of the highest rank take.
const maxShapesText = 1 << 16
