package backend

// MaxAxes is the most axes that a Transpose has: a value's, and one for the rows.
const MaxAxes = 9

// Transpose permutes the axes of an array of the given Shape: axis i of the result is its axis Axes[i].
type Transpose struct {
	Rank        int
	Shape, Axes [MaxAxes]int
}

// Inverse returns the permutation that undoes t.
func (t Transpose) Inverse() Transpose {
	inverse := Transpose{Rank: t.Rank}
	for i, axis := range t.Axes[:t.Rank] {
		inverse.Shape[i], inverse.Axes[axis] = t.Shape[axis], i
	}
	return inverse
}

// Walk is the order in which a Transpose reads its source. It lists the result's axes from the last
// to the first, with the step that each takes in the source. Sizes beyond Rank are 1.
type Walk struct {
	Rank           int
	Sizes, Strides [MaxAxes]int
}

// Walk leaves out axes of size 1 and merges those that stay adjacent. Its rank is at least 1.
func (t Transpose) Walk() Walk {
	var w Walk
	var strides [MaxAxes]int
	for axis, stride := t.Rank-1, 1; axis >= 0; axis-- {
		strides[axis], stride = stride, stride*t.Shape[axis]
	}
	for i := range w.Sizes {
		w.Sizes[i], w.Strides[i] = 1, 1
	}
	for i := t.Rank - 1; i >= 0; i-- {
		size, stride, last := t.Shape[t.Axes[i]], strides[t.Axes[i]], w.Rank-1
		switch {
		case size == 1:
		case last >= 0 && stride == w.Sizes[last]*w.Strides[last]:
			w.Sizes[last] *= size
		default:
			w.Sizes[w.Rank], w.Strides[w.Rank] = size, stride
			w.Rank++
		}
	}
	w.Rank = max(w.Rank, 1)
	return w
}
