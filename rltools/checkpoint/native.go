package checkpoint

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint/internal/safetensors"
	"hyperdrone/rltools/layers"
)

// The keys of our own format. Existing files depend on every name here; see docs/files.md.
const (
	formatName = "hyperdrone"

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
	keyMatmul        = "matmul"
	keyNoiseCopies   = "noise_copies"
	keyChecksum      = "checksum"

	// extraMark is in the name of every tensor that is not a parameter, so that a file can gain
	// such tensors and still be read here.
	extraMark = "/"
)

var modelKeys = versions{
	{keyDescription, keyInputShapes, keyDType, keySeed, keyNoiseSeed, keyNoisePosition, keyStatistics, keyMetadata},
	{keyMatmul},
}

func (c *contents) writeNative(w io.Writer) error {
	description, err := layers.Marshal(c.layer)
	if err != nil {
		return err
	}
	metadata := map[string]string{
		keyFormat:        formatName,
		keyDescription:   string(description),
		keyDType:         c.DType.String(),
		keySeed:          strconv.FormatUint(c.Seed, 10),
		keyNoiseSeed:     strconv.FormatUint(c.Noise.Seed, 10),
		keyNoisePosition: strconv.FormatUint(c.Noise.Position, 10),
	}
	if c.Matmul != rltools.MatmulFull {
		metadata[keyMatmul] = c.Matmul.String()
	}
	if c.Noise.Copies != 0 {
		metadata[keyNoiseCopies] = strconv.FormatUint(c.Noise.Copies, 10)
	}
	for key, value := range map[string]any{keyInputShapes: c.inputShapes, keyStatistics: c.Statistics, keyMetadata: c.Metadata} {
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
	keys, err := modelKeys.of(file.Metadata)
	if err != nil {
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
	parameters, err := file.Tensors(names)
	if err != nil {
		return nil, err
	}
	if err := verifyChecksum(file.Metadata, keys, parameters); err != nil {
		return nil, err
	}
	c, err := parseMetadata(file.Metadata)
	if err != nil {
		return nil, err
	}
	if c.tensors, err = decodeTensors(c.DType, parameters); err != nil {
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
	c := &contents{layer: layer}
	c.Seed, c.Noise.Seed, c.Noise.Position = number(keySeed), number(keyNoiseSeed), number(keyNoisePosition)
	if _, ok := metadata[keyNoiseCopies]; ok {
		c.Noise.Copies = number(keyNoiseCopies)
	}
	if text, ok := metadata[keyMatmul]; ok {
		report(keyMatmul, c.Matmul.UnmarshalText([]byte(text)))
	}
	// 62 bits leave the count of rows room to grow.
	if s := &c.Statistics; json.Unmarshal([]byte(metadata[keyStatistics]), s) != nil || s.Rows>>62 != 0 {
		report(keyStatistics, fmt.Errorf("expected a count of rows and their summaries, got %.40q", metadata[keyStatistics]))
	}
	report(keyMetadata, json.Unmarshal([]byte(metadata[keyMetadata]), &c.Metadata))
	report(keyDType, c.DType.UnmarshalText([]byte(metadata[keyDType])))
	if shapes := metadata[keyInputShapes]; len(shapes) > maxShapesText || json.Unmarshal([]byte(shapes), &c.inputShapes) != nil {
		report(keyInputShapes, fmt.Errorf("expected a list of shapes, got %.40q", shapes))
	}
	if problems != nil {
		return nil, errors.New(list(problems, "; "))
	}
	return c, nil
}

// maxShapesText is far more text than the largest allowed list of input shapes needs.
const maxShapesText = 1 << 16
