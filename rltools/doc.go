// Package rltools defines the types that the other packages share: tensors, activations,
// capabilities, modes, parameters, layers, devices and the kinds of error.
//
// Describe a network with package layers, build it with package model, train it with packages loss
// and optim, store it with package checkpoint and turn it into C with package esp32.
//
// All packages follow the same conventions. The argument that receives a result comes first, except
// for the input gradients of a backward pass. Functions that are called once take their settings as
// a struct. Those called at every step take a pointer to one, which may be nil. A setting that is
// left out has the same default as in Python, or else is required.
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
