package backend

// Binder is a Device that can prepare an operation on a single row ahead of time, since passing and
// checking its arguments would take longer than its arithmetic. Each returned function gives the
// same bits as the Device's own operation. On every call it reads the current parameters, and the
// buffers that it was given pointers to.
//
// One exception: a cell leaves NaN in its state if the first of its gates is not finite. That is a
// cheap check of the layer's whole input, each element of which reaches every gate.
type Binder interface {
	// BindAffine takes op's sizes, activation and parameters.
	BindAffine(op Affine, y, x *Buffer) func()
	// BindGRUCell takes op's Units and Fast. The function advances state and copies it to y.
	BindGRUCell(op GRUCell, y, state, gates, hidden *Buffer) func()
	// BindLSTMCell does the same, and advances cell too.
	BindLSTMCell(units int, y, state, cell, gates, hidden *Buffer) func()
}
