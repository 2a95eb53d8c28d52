package cpu

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/memory"
	"hyperdrone/rltools"
)

func (d *device[T]) CopyColumns(op backend.CopyColumns) {
	dst, src := backend.Host[T](op.Dst), backend.Host[T](op.Src)
	if op.Columns <= 4 { // A call to copy would cost more than so few elements.
		to, from, dstWidth, srcWidth, columns := op.DstColumn, op.SrcColumn, op.DstWidth, op.SrcWidth, op.Columns
		for range op.Rows {
			for j := range columns {
				dst[to+j] = src[from+j]
			}
			to, from = to+dstWidth, from+srcWidth
		}
		return
	}
	for row := range op.Rows {
		copy(dst[row*op.DstWidth+op.DstColumn:][:op.Columns], src[row*op.SrcWidth+op.SrcColumn:][:op.Columns])
	}
}

// softmax sets y to scale·eˣ/Σeˣ. It returns Σeˣ as the largest element and a factor on its
// exponential, so that no accuracy is lost when large logits are subtracted from its logarithm.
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

func (d *device[T]) Softmax(y, x backend.Buffer, width, causalRows int) {
	out, in := backend.Host[T](y), operand[T](x, y.Len())
	for at := 0; at < len(out); at += width {
		d.watch.Poll()
		end := at + width
		if causalRows > 0 {
			end = at + min(at/width%causalRows+1, width)
			clear(out[end : at+width])
		}
		softmax(out[at:end], in[at:end], 1)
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

func (d *device[T]) FindBadIndex(indices backend.Buffer, limit int) (float64, bool) {
	for _, v := range backend.Host[T](indices) {
		if index := float64(v); !(index >= 0 && index < float64(limit) && index == math.Floor(index)) {
			return index, true
		}
	}
	return 0, false
}

// tableRow returns the row at index, or nil.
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

// shortestRun is the number of terms that a running sum may always take.
const shortestRun = 1 << 10

// GatherBackward saves a row's partial sum after each run of terms, and adds those up at the end: a
// single running sum in float32 is 1% off after a million terms.
func (d *device[T]) GatherBackward(dTable, dy, indices backend.Buffer) {
	table, n := backend.Host[T](dTable), indices.Len()
	width, run := dy.Len()/n, max(shortestRun, int(math.Sqrt(float64(n))))
	// Each entry of aside is an index and then its row.
	var terms, aside []T
	if n > run {
		classes, room := len(table)/width, n/run*(1+width)
		if !d.makeRoom(1, classes+room, 0, 0) {
			return
		}
		scratch := d.channel.values.zeros(classes + room)
		terms, aside = scratch[:classes], scratch[classes:classes]
	}
	for i, index := range backend.Host[T](indices) {
		row := tableRow(table, width, index)
		if row == nil {
			continue
		}
		if terms != nil {
			if terms[int(index)]++; terms[int(index)] > T(run) {
				aside, terms[int(index)] = append(append(aside, index), row...), 1
				clear(row)
			}
		}
		d.kernels.Blend(row, backend.Host[T](dy.Block(i, width)), 1, 1)
	}
	for ; len(aside) > 0; aside = aside[1+width:] {
		d.kernels.Blend(tableRow(table, width, aside[0]), aside[1:1+width], 1, 1)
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
