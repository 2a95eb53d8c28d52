package cpu

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"hyperdrone/rltools"
	"hyperdrone/rltools/internal/backend"
	"hyperdrone/rltools/internal/memory"
)

func (d *device[T]) CopyColumns(op backend.CopyColumns) {
	dst, src := backend.Host[T](op.Dst), backend.Host[T](op.Src)
	for row := range op.Rows {
		copy(dst[row*op.DstWidth+op.DstColumn:][:op.Columns], src[row*op.SrcWidth+op.SrcColumn:][:op.Columns])
	}
}

// softmax sets y to scale·eˣ/Σeˣ. It returns Σeˣ as the largest element's power and a factor, so that
// no digits are lost when large logits are subtracted from its logarithm.
func softmax[T rltools.Float](y, x []T, scale float64) (largest, factor float64) {
	largest = float64(slices.Max(x))
	for i, v := range x {
		power := math.Exp(float64(v) - largest)
		y[i], factor = T(power), factor+power
	}
	scale /= factor
	for i, power := range y {
		y[i] = T(scale * float64(power))
	}
	return largest, factor
}

func (d *device[T]) Softmax(y, x backend.Buffer, width int) {
	out, in := backend.Host[T](y), operand[T](x, y.Len())
	for at := 0; at < len(out); at += width {
		d.watch.Poll()
		softmax(out[at:at+width], in[at:at+width], 1)
	}
}

func (d *device[T]) SoftmaxBackward(dx, dy, y backend.Buffer, width int) {
	out, gradient, p := backend.Host[T](dx), operand[T](dy, dx.Len()), operand[T](y, dx.Len())
	for at := 0; at < len(out); at += width {
		mean := 0.0
		for i := at; i < at+width; i++ {
			mean += float64(p[i]) * float64(gradient[i])
		}
		for i := at; i < at+width; i++ {
			out[i] = p[i] * T(float64(gradient[i])-mean)
		}
	}
}

func (d *device[T]) ArgMax(y, x backend.Buffer, width int) {
	out, in := backend.Host[T](y), operand[T](x, y.Len()*width)
	for i := range out {
		row := in[i*width : (i+1)*width]
		// Max propagates NaN, which Index then cannot find.
		if out[i] = T(slices.Index(row, slices.Max(row))); out[i] < 0 {
			out[i] = T(math.NaN())
		}
	}
}

// tableRow returns the row that index names, or nil.
func tableRow[T rltools.Float](table []T, width int, index T) []T {
	if !(index >= 0 && float64(index) < float64(len(table)/width)) {
		return nil
	}
	return table[int(index)*width:][:width]
}

func (d *device[T]) Gather(y, table, indices backend.Buffer) {
	width := y.Len() / indices.Len()
	for i, index := range backend.Host[T](indices) {
		if row := tableRow(backend.Host[T](table), width, index); row != nil {
			copy(backend.Host[T](y.Block(i, width)), row)
		} else {
			d.Fill(y.Block(i, width), math.NaN())
		}
	}
}

func (d *device[T]) GatherBackward(dTable, dy, indices backend.Buffer) {
	width := dy.Len() / indices.Len()
	for i, index := range backend.Host[T](indices) {
		if row := tableRow(backend.Host[T](dTable), width, index); row != nil {
			d.kernels.Blend(row, backend.Host[T](dy.Block(i, width)), 1, 1)
		}
	}
}

func (d *device[T]) Moments(mean, variance []float64, x backend.Buffer) {
	values, column := backend.Host[T](x), memory.Aligned[float64](x.Len()/len(mean))
	for j := range mean {
		d.watch.Poll()
		for i := range column {
			column[i] = float64(values[i*len(mean)+j])
		}
		mean[j], variance[j] = stat.PopMeanVariance(column, nil)
	}
}
