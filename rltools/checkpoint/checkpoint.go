// Package checkpoint saves and loads models as safetensors files and RLtools' tar checkpoints, and
// loads RLtools' C++ headers. docs/files.md and docs/rltools.md describe them.
//
// A file that cannot be read or written gives an error that matches rltools.ErrFile, and also the
// operating system's error where there is one.
package checkpoint

import (
	"hyperdrone/rltools"
	"hyperdrone/rltools/model"
)

// LoadOptions says what to build from a file. The zero value is a trainable model on the CPU.
type LoadOptions struct {
	// DType converts the parameters; nil keeps the file's.
	DType *rltools.DType
	// Matmul, if left zero, keeps the file's setting. To turn rounding off, use the model's To method.
	Matmul     rltools.Matmul
	Capability rltools.Capability
	Device     rltools.Device
	// FastTanh says whether the GRUs in an RLtools file use the fast tanh, which those files do not
	// record. If it is nil, the setting is inferred from the file's example.
	FastTanh *bool
}

// Loaded is what a file holds.
type Loaded struct {
	Model *model.Model
	// Example is nil unless the file embeds one. Loading has already checked it.
	Example *Example
	// Warnings should be shown to the user. They say what in the file was not loaded, and what had
	// to be assumed.
	Warnings []string
}

// Example is a test case stored in a file, in the model's dtype: Output is what Evaluate gives for Inputs.
type Example struct {
	Inputs []rltools.Tensor
	Output rltools.Tensor
}
