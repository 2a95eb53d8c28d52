package checkpoint

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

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

func readNative(r *io.SectionReader) (*contents, error) {
	file, err := safetensors.Open(r)
	if err != nil {
		return nil, err
	}
	if err := checkFormat(file.Metadata); err != nil {
		return nil, err
	}
	var names, extras []string
	for _, name := range file.Names() {
		if strings.Contains(name, extraMark) {
			extras = append(extras, name)
		} else {
			names = append(names, name)
		}
	}
	parameters, err := readTensors(file, names)
	if err != nil {
		return nil, err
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
