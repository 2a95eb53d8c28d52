// Package rltools is the vocabulary that the other packages share: tensors, activations,
// capabilities, modes, parameters, layers, devices and the kinds of error.
//
// Describe a network with package layers, build it with package model, train it with packages
// loss and optim, store it with package checkpoint and turn it into C with package esp32.
//
// Every package follows the same rules. A result comes first, except the input gradients of a
// backward pass. Calls made once take their settings as a struct, and calls made at every step as a
// pointer, which may be nil. A setting that is left out has Python's default, or is refused.
package rltools

// Layer describes a layer or a container of layers. It is plain data; package layers holds every
// implementation that a model accepts.
type Layer interface {
	// Kind is the layer's name in files, such as "dense".
	Kind() string
}

// Device is a processor that a model can run on. Packages cpu and cuda provide them.
type Device interface {
	// Name is the device's name in Python and in messages, such as "cpu".
	Name() string
}
