package backend

// Recurrence holds what one step of a recurrent layer needs besides matrix products.
type Recurrence interface {
	// ResetRows sets each row of dst to initial where mask is set, else to that row of src.
	// dst may be src. An empty mask resets no row; an empty src resets every row.
	ResetRows(dst, src, initial, mask Buffer)
	// ResetRowsBackward zeroes each row of d where mask is set, after adding it to dInitial,
	// which is optional. width is the length of a row.
	ResetRowsBackward(d, dInitial, mask Buffer, width int)
	GRUCell(op GRUCell)
	GRUCellBackward(op GRUCellBackward)
	LSTMCell(op LSTMCell)
	LSTMCellBackward(op LSTMCellBackward)
}

// GRUCell is, with a = Gates and c = Hidden in blocks r, z, n:
//
//	r = σ(a_r + c_r)   z = σ(a_z + c_z)   n = tanh(a_n + r·c_n)   Next = (1-z)·n + z·Previous
type GRUCell struct {
	Rows, Units int
	Fast        bool   // use fast_tanh, and ½ + ½·fast_tanh(x/2) for σ
	Gates       Buffer // [Rows, 3·Units], overwritten with r, z, n
	Hidden      Buffer // [Rows, 3·Units]
	Previous    Buffer // [Rows, Units]
	Next        Buffer // [Rows, Units], written; may be Previous
	HiddenN     Buffer // [Rows, Units], optional, written: c_n
}

// GRUCellBackward holds the gradients of GRUCell for dNext = DY + DState.
// The slopes are s(1-s) and 1-n², whether or not the cell was fast.
type GRUCellBackward struct {
	Rows, Units              int
	Gates, HiddenN, Previous Buffer // as GRUCell left them
	DY                       Buffer // [Rows, Units]
	DState                   Buffer // [Rows, Units], overwritten with dNext·z
	DGates, DHidden          Buffer // [Rows, 3·Units], written: the gradients of a and of c
}

// LSTMCell is, with Gates + Hidden in blocks i, f, g, o:
//
//	i, f, o = σ(·)   g = tanh(·)   Cell = f·Previous + i·g   Next = o·tanh Cell
type LSTMCell struct {
	Rows, Units int
	Gates       Buffer // [Rows, 4·Units], overwritten with i, f, g, o
	Hidden      Buffer // [Rows, 4·Units]
	Previous    Buffer // [Rows, Units]: the cell state
	Cell        Buffer // [Rows, Units], written; may be Previous
	Next        Buffer // [Rows, Units], written: the hidden state
	CellTanh    Buffer // [Rows, Units], written: tanh Cell
}

// LSTMCellBackward holds the gradients of LSTMCell for dNext = DY + DState.
type LSTMCellBackward struct {
	Rows, Units               int
	Gates, Previous, CellTanh Buffer // as LSTMCell left them
	DY, DState                Buffer // [Rows, Units]
	DCell                     Buffer // [Rows, Units]: Cell's gradient, overwritten with Previous's
	DGates                    Buffer // [Rows, 4·Units], written
}
