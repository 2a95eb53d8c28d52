// Package optim updates a model's parameters from their gradients.
package optim

import (
	"hyperdrone/internal/engine"
	"hyperdrone/rltools"
)

// Optimizer applies one update rule to one model. Make one with NewAdam or NewSGD.
type Optimizer engine.Optimizer

func (o *Optimizer) engine() *engine.Optimizer { return (*engine.Optimizer)(o) }

func made(o *engine.Optimizer, err error) (*Optimizer, error) { return (*Optimizer)(o), err }

// SetUpdate changes the option Update. A parameter that is updated again resumes from its old step
// count. A selector that selects nothing is refused, since it is probably misspelt.
func (o *Optimizer) SetUpdate(selector rltools.Selector) error { return o.engine().SetUpdate(selector) }

// LR returns the learning rate.
func (o *Optimizer) LR() float64 { return o.engine().LR() }

// SetLR changes the learning rate for the following steps.
func (o *Optimizer) SetLR(lr float64) error { return o.engine().SetLR(lr) }

// Reset clears the moments and the step counts, and keeps the settings.
func (o *Optimizer) Reset() error { return o.engine().Reset() }

// Step updates the parameters and leaves the gradients as they are.
// If a gradient is not finite, it changes nothing and returns rltools.ErrNotFinite.
func (o *Optimizer) Step() error { return o.engine().Step() }
