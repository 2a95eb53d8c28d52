package checkpoint

import (
	"encoding/json"
	"fmt"

	"hyperdrone/internal/store"
	"hyperdrone/rltools"
)

func writeSettings(metadata map[string]string, state *store.Optimizer, settings *store.Settings) {
	numbers, undecayed := map[string]float64{}, []string{}
	for _, n := range settings.Numbers(state.Kind) {
		numbers[n.Name] = *n.Value
	}
	for i, p := range state.Model.Graph.Parameters {
		if !settings.Decayed[i] && p.Category != rltools.CategoryConstant {
			undecayed = append(undecayed, p.Name)
		}
	}
	for key, value := range map[string]any{keySettings: numbers, keyUndecayed: undecayed} {
		text, _ := json.Marshal(value) // names and finite numbers always have a JSON form
		metadata[key] = string(text)
	}
}

func readSettings(metadata map[string]string, state *store.Optimizer) (*store.Settings, error) {
	var numbers map[string]float64
	var names []string
	settings := &store.Settings{}
	expected := settings.Numbers(state.Kind)
	whole := json.Unmarshal([]byte(metadata[keySettings]), &numbers) == nil && len(numbers) == len(expected)
	for i := 0; whole && i < len(expected); i++ {
		*expected[i].Value, whole = numbers[expected[i].Name]
	}
	if !whole {
		return nil, fmt.Errorf("metadata %q: expected a number for each setting of %s, got %.300q", keySettings, state.Kind, metadata[keySettings])
	}
	if json.Unmarshal([]byte(metadata[keyUndecayed]), &names) != nil {
		return nil, fmt.Errorf("metadata %q: expected a list of names, got %.40q", keyUndecayed, metadata[keyUndecayed])
	}
	undecayed := map[string]bool{}
	for _, name := range names {
		undecayed[name] = true
	}
	for _, p := range state.Model.Graph.Parameters {
		settings.Decayed = append(settings.Decayed, !undecayed[p.Name] && p.Category != rltools.CategoryConstant)
	}
	return settings, settings.Check(state.Kind)
}

// checkAgreement keeps a file from silently overruling a setting that the user chose.
func checkAgreement(state *store.Optimizer, saved *store.Settings) error {
	const advice = "leave that out to resume as saved, or load with keep_settings=True (in Go, ReadOptimizerProgress) to change it"
	theirs := saved.Numbers(state.Kind)
	for i, own := range state.Given.Numbers(state.Kind) {
		if *own.Value != own.Default && *own.Value != *theirs[i].Value {
			return fmt.Errorf("it was saved with %s %v, but this optimizer was made with %v; %s", own.Name, *theirs[i].Value, *own.Value, advice)
		}
	}
	selects, differing := false, ""
	for i, p := range state.Model.Graph.Parameters {
		selects = selects || !state.Given.Decayed[i] && p.Category != rltools.CategoryConstant
		if state.Given.Decayed[i] != saved.Decayed[i] {
			differing = p.Name
		}
	}
	if selects && differing != "" {
		return fmt.Errorf("it was saved with a decay selector that differs from this optimizer's in %q; %s", differing, advice)
	}
	return nil
}
