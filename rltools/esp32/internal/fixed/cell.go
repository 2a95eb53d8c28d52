package fixed

const unitToHidden, unitToArgument = HiddenExponent - UnitExponent, ArgumentExponent - UnitExponent

// GRUCell advances h. a and c are the projections of the input and of h, at ArgumentExponent.
func GRUCell(h, a, c []int32, f Curve) {
	units := len(h)
	for i := range h {
		r, z := f.Gate(a[i]+c[i]), f.Gate(a[units+i]+c[units+i])
		n := Rescale(f.At(a[2*units+i]+multiply(c[2*units+i], r)), unitToHidden)
		h[i] = clamp(n+multiply(h[i]-n, z), Limit)
	}
}

// LSTMCell advances h and cell, with a and c as for GRUCell.
func LSTMCell(h, cell, a, c []int32, f Curve) {
	units := len(h)
	for i := range h {
		sum := func(block int) int32 { return a[block*units+i] + c[block*units+i] }
		added := Rescale(multiply(f.At(sum(2)), f.Gate(sum(0))), unitToArgument)
		cell[i] = clamp(multiply(cell[i], f.Gate(sum(1)))+added, Limit)
		h[i] = Rescale(multiply(f.At(cell[i]), f.Gate(sum(3))), unitToHidden)
	}
}
