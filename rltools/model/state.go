package model

import (
	"hyperdrone/internal/engine"
)

// State is what a model remembers between steps, for each row of a batch. It works only with the model
// that made it. If a step would put NaN or infinity in a row, that row keeps its previous state.
type State engine.State

func (s *State) engine() *engine.State { return (*engine.State)(s) }

// InitialState returns the state before the first step, for a batch of rows.
// A model without recurrent layers has an empty one.
func (m *Model) InitialState(batch int) (*State, error) {
	made, err := m.engine().InitialState(batch)
	return (*State)(made), err
}

// Batch returns the number of rows.
func (s *State) Batch() int { return s.engine().Batch() }

// Reset returns the rows where mask is set to the initial state. A nil mask resets every row.
func (s *State) Reset(mask []bool) error { return s.engine().Reset(mask) }

// Clone returns an independent copy.
func (s *State) Clone() (*State, error) {
	made, err := s.engine().Clone()
	return (*State)(made), err
}
