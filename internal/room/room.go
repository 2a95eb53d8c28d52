// Package room lets the bindings ask whether memory can be had.
package room

// These return an rltools.ErrMemory or nil. Package memory sets them, which keeps them out of the public API.
var (
	// Check asks for bytes that are yet to be allocated.
	Check func(bytes int) error
	// CheckWritable asks for the pages of new arrays, which the system grants without having them.
	CheckWritable func(arrays ...[]byte) error
)
