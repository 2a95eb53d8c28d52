package cpu

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/parallel"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu/internal/kernel"
)

// maxPlainArea is the largest window whose average is summed in the dtype itself.
const maxPlainArea = 128

// maxPooling is a parallel.Task whose parts are runs of bands.
type maxPooling[T rltools.Float] struct {
	kernels       *kernel.Set[T]
	slider        slider[T]
	out, in       []T
	images, parts int
}

func (d *device[T]) MaxPool(w backend.Window, y, x backend.Buffer) {
	s, t := newSlider[T](&w, d.watch), &d.channel.pooling
	out, in := operand[T](y, w.Images*s.outSize), operand[T](x, w.Images*s.inSize)
	if *t = (maxPooling[T]{d.kernels, s, out, in, w.Images, stretches(len(in))}); t.parts == 1 {
		t.Run(0)
	} else {
		d.note(parallel.For(t.parts, t))
	}
	t.out, t.in = nil, nil
}

func (t *maxPooling[T]) Run(part int) {
	s := t.slider
	bands := s.bandCount()
	for i := t.images * bands * part / t.parts; i < t.images*bands*(part+1)/t.parts; i++ {
		out, in := t.out[i/bands*s.outSize:], t.in[i/bands*s.inSize:]
		s.aimForward(i % bands * s.band)
		for p := range s.stencils {
			p.Y, p.X = &out[p.y], &in[p.x]
			t.kernels.Maximum(p.Stencil)
		}
	}
}

func (d *device[T]) MaxPoolBackward(w backend.Window, dx, dy, x, y backend.Buffer) {
	s := newSlider[T](&w, d.watch)
	in, dIn := operand[T](x, w.Images*s.inSize), operand[T](dx, w.Images*s.inSize)
	out, dOut := operand[T](y, w.Images*s.outSize), operand[T](dy, w.Images*s.outSize)
	cleared := 0 // dx is cleared just ahead of each band, which then finds it in cache
	for image := range w.Images {
		for band := range s.bands {
			s.aimForward(band)
			rows := min(s.rows.Start(s.rows.to-1)+s.rows.Span(), w.Height)
			reach := image*s.inSize + rows*w.Width*w.Channels
			clear(dIn[cleared:reach])
			cleared = reach
			for p := range s.stencils {
				from, to := image*s.outSize+p.y, image*s.inSize+p.x
				p.Y, p.X = &out[from], &in[to]
				d.kernels.MaximumBackward(p.Stencil, &dIn[to], &dOut[from])
			}
		}
	}
	clear(dIn[cleared:])
}

func (d *device[T]) AvgPool(w backend.Window, y, x backend.Buffer) {
	s := newSlider[T](&w, d.watch)
	out, in := operand[T](y, w.Images*s.outSize), operand[T](x, w.Images*s.inSize)
	if w.Taps() > maxPlainArea {
		d.averageLargeWindows(&w, &s, out, in)
		return
	}
	share := d.shareOfWindow(&w)
	for image := 0; share != nil && image < w.Images; image++ {
		for band := range s.bands {
			s.aimForward(band)
			s.correlate(d.kernels, out[image*s.outSize:], in[image*s.inSize:], filter[T]{weights: share, uniform: true})
		}
	}
}

// shareOfWindow returns the weight of a tap for each channel, or nil if there is no memory.
func (d *device[T]) shareOfWindow(w *backend.Window) []T {
	if !d.makeRoom(1, w.Channels, 0, 0) {
		return nil
	}
	share := d.channel.values.take(w.Channels)
	share[0] = T(1 / float64(w.Taps()))
	repeatPrefix(share, 1)
	return share
}

func (d *device[T]) averageLargeWindows(w *backend.Window, s *slider[T], out, in []T) {
	c, area := w.Channels, float64(w.Taps())
	f := newFolding(d.kernels, c, w.TapsInside())
	if !d.makeRoom(1, f.width, 2, f.sumsRoom()) {
		return
	}
	zeros, sums := d.channel.values.zeros(f.width), takeSums(&d.channel.sums, f.width)
	for cell := range len(out) / c {
		d.watch.Poll()
		line := cell / s.columns.out
		i, j := s.rows.forwardFrom(line%s.rows.out), s.columns.forwardFrom(cell%s.columns.out)
		window := in[line/s.rows.out*s.inSize+(i.source*w.Width+j.source)*c:]
		runs, length := i.taps, j.taps*c
		if j.taps == w.Width {
			runs, length = 1, runs*length
		}
		sums.clear()
		for row := range runs {
			run := window[row*w.Width*c:][:length]
			f.addSums(sums, run, zeros, run, zeros)
		}
		sums.unfold(c)
		for k, sum := range sums.first[:c] {
			out[cell*c+k] = T(sum / area)
		}
	}
}

func (d *device[T]) AvgPoolBackward(w backend.Window, dx, dy backend.Buffer) {
	s := newSlider[T](&w, d.watch)
	dIn, dOut := operand[T](dx, w.Images*s.inSize), operand[T](dy, w.Images*s.outSize)
	share := d.shareOfWindow(&w)
	for image := 0; share != nil && image < w.Images; image++ {
		to, from := dIn[image*s.inSize:][:s.inSize], dOut[image*s.outSize:][:s.outSize]
		if w.Whole() { // each cell meets a different tap, and would be a stencil of its own
			clear(to[:w.Channels])
			d.kernels.Blend(to[:w.Channels], from, share[0], 1)
			repeatPrefix(to, w.Channels)
			continue
		}
		for band := range s.bands {
			s.aimBackward(band)
			s.correlate(d.kernels, to, from, filter[T]{weights: share, uniform: true})
		}
	}
}
