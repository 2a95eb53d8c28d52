package cuda

import "hyperdrone/internal/backend"

func (d *device) CopyColumns(op backend.CopyColumns) {
	dst := op.Dst.Slice(op.DstColumn, (op.Rows-1)*op.DstWidth+op.Columns)
	src := op.Src.Slice(op.SrcColumn, (op.Rows-1)*op.SrcWidth+op.Columns)
	d.sweepPacks("copy_columns", lanesOf(op.Columns|op.DstWidth|op.SrcWidth, dst, src), op.Rows*op.Columns,
		ptr(dst), ptr(src), num(op.Columns), num(op.DstWidth), num(op.SrcWidth))
}

func (d *device) Softmax(y, x backend.Buffer, width, causalRows int) {
	d.eachRow("softmax_forward", d.teamsFor(y.Len()/width, width, 1), ptr(y), ptr(x), num(causalRows))
}

func (d *device) SoftmaxBackward(dx, dy, y backend.Buffer, width int) {
	d.eachRow("softmax_backward", d.teamsFor(dx.Len()/width, width, 1), ptr(dx), ptr(dy), ptr(y))
}

func (d *device) ArgMax(y, x backend.Buffer, width int) {
	d.eachRow("arg_max", d.teamsFor(y.Len(), width, 1), ptr(y), ptr(x))
}

func (d *device) Moments(mean, variance []float64, x backend.Buffer) {
	columns := len(mean)
	c := d.columnTilesFor(x.Len()/columns, columns, lanesOf(columns, x))
	d.sumColumns("exact_moments", c, d.scratch(c.room()), d.results(2*columns), ptr(x))
	results := d.await()
	copy(mean, results)
	copy(variance, results[columns:])
}
