package esp32

import (
	"encoding/json"
	"fmt"
	"strings"

	"hyperdrone/internal/accuracy"
	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32/internal/folder"
)

// errorCode is a result of the C's functions other than OK.
type errorCode struct {
	Value         int
	Name, Meaning string
}

var errorCodes = []errorCode{
	{1, "NULL", "an argument is NULL"},
	{2, "INPUT", "an input is NaN, infinite or not a valid index"},
	{3, "RESULT", "a result, or a value on the way to it, is NaN or infinite"},
	{4, "STATE", "the recurrent state was neither zeroed nor reset"},
	{5, "SELF_TEST", "the self-test got a wrong answer"},
	{6, "WEIGHTS", "the self-test found a changed weight"},
	{7, "RANGE", "int16 met an input too large for its tolerance, or a value that it cannot hold"},
}

// manifest describes an export to the tools that run it, so that they need not read C.
type manifest struct {
	// Generated comes first, where the next export looks for its marker.
	Generated string `json:"generated"`
	Format    int    `json:"format"`
	// Header is the checksum in the first line of the header that this belongs to.
	Header      string           `json:"header_checksum"`
	Name        string           `json:"name"`
	Target      string           `json:"target"`
	Precision   string           `json:"precision"`
	ExportID    string           `json:"export_id"`
	SourceID    string           `json:"source_id"`
	InputSize   int              `json:"input_size"`
	OutputSize  int              `json:"output_size"`
	StateBytes  int              `json:"state_bytes"`
	ControlRate *float64         `json:"control_rate"`
	Codes       map[string]int   `json:"codes"`
	Error       *json.Number     `json:"error"`
	Tolerance   *float64         `json:"tolerance"`
	Usual       []accuracy.Usual `json:"usual"`
}

func manifestFile(data *page, header folder.File) (folder.File, error) {
	path := "src/" + data.Name + ".manifest.json"
	m := manifest{
		Generated: folder.Marker(data.Name, path), Format: 1, Header: folder.Checksum(header.Text, folder.Marker(data.Name, header.Path)),
		Name: data.Name, Target: data.Target, Precision: data.Precision,
		ExportID: strings.TrimSuffix(data.ID, "u"), SourceID: strings.TrimSuffix(data.SourceID, "u"),
		InputSize: data.InputSize, OutputSize: data.OutputSize, StateBytes: data.StateBytes,
		Codes: map[string]int{data.Macro + "_OK": 0}, Usual: data.usual,
	}
	for _, code := range errorCodes {
		m.Codes[fmt.Sprintf("%s_ERROR_%s", data.Macro, code.Name)] = code.Value
	}
	if data.rate > 0 {
		m.ControlRate = &data.rate
	}
	if data.Int16Error != "" {
		m.Error, m.Tolerance = new(json.Number(data.Int16Error)), &data.Tolerance
	}
	text, err := json.MarshalIndent(m, "", " ")
	if err != nil {
		return folder.File{}, fault.New(rltools.ErrInternal, "%w", err)
	}
	return folder.File{Path: path, Text: folder.Stamped(append(text, '\n'), m.Generated)}, nil
}
