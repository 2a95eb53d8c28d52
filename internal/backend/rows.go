package backend

// Rows holds the operations along axes, mostly the last. Results are overwritten unless a comment
// says otherwise.
type Rows interface {
	CopyColumns(op CopyColumns)
	Transpose(op Transpose, y, x Buffer)
	// Softmax, SoftmaxBackward and ArgMax work on rows of width elements. Unless causalRows is 0, row i
	// uses only its first i%causalRows + 1 elements, and gives zeros for the others.
	Softmax(y, x Buffer, width, causalRows int)
	SoftmaxBackward(dx, dy, y Buffer, width int)
	// ArgMax writes the index of each row's first largest element, or NaN if the row holds one.
	ArgMax(y, x Buffer, width int)
	// Moments writes the mean and the biased variance of each of x's len(mean) columns to the host,
	// computed in float64.
	Moments(mean, variance []float64, x Buffer)
	// FindBadIndex returns the first element that is not a whole number from 0 to limit-1.
	FindBadIndex(indices Buffer, limit int) (index float64, found bool)
	// Gather copies the row of table at each index. An index outside the table gives NaN.
	Gather(y, table, indices Buffer)
	// GatherBackward adds each row of dy to the row of dTable at its index.
	GatherBackward(dTable, dy, indices Buffer)
}

// CopyColumns copies Columns elements of each of Rows rows.
type CopyColumns struct {
	Rows, Columns        int
	Dst, Src             Buffer // [Rows, DstWidth] and [Rows, SrcWidth]
	DstWidth, SrcWidth   int
	DstColumn, SrcColumn int // the first to write and to read
}
