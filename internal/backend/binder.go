package backend

// Binder is a Device that can prepare an operation on a single row ahead of time, since passing and
// checking its arguments would take longer than its arithmetic. Each returned function gives the
// same bits as the Device's own operation. On every call it reads the current parameters, and the
// buffers that it was given pointers to.
type Binder interface {
	// BindAffine takes op's sizes, activation and parameters.
	BindAffine(op Affine, y, x *Buffer) func()
	// BindGRUCell takes op's Units and Fast. The function advances state and copies it to y.
	BindGRUCell(op GRUCell, y, state, gates, hidden *Buffer) func()
}
