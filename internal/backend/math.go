package backend

// Function is a function of one element.
type Function uint8

// The functions, in the order of cuda/kernels/math.cu. Outside its domain, each gives NaN.
const (
	Exp Function = iota
	Log
	Sqrt
	Sin
	Cos
	Abs // its slope at 0 is 0
	Reciprocal
	Negate
)

func (f Function) String() string {
	return [...]string{"exp", "log", "sqrt", "sin", "cos", "abs", "reciprocal", "negate"}[f]
}

// MarshalText gives the name that Python reads.
func (f Function) MarshalText() ([]byte, error) { return []byte(f.String()), nil }

// Reduction turns a row into one number. A NaN in the row gives NaN.
type Reduction uint8

// The reductions, in the order of cuda/kernels/math.cu.
const (
	Sum Reduction = iota
	Mean
	Length  // √Σx²; its gradient at 0 is 0
	Largest // equal elements share its gradient evenly
)

func (r Reduction) String() string { return [...]string{"sum", "mean", "length", "largest"}[r] }

// MarshalText gives the name that Python reads.
func (r Reduction) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// Maths holds the elementary functions and the reductions. Results are overwritten.
type Maths interface {
	// Math sets y to f(x), and MathBackward dx to dy·f'(x).
	Math(f Function, y, x Buffer)
	MathBackward(f Function, dx, dy, x Buffer)
	// Atan2 sets y to the angle of the point (b, a).
	Atan2(y, a, b Buffer)
	// Atan2Backward writes da and db, each of which is optional. Both are 0 at the origin.
	Atan2Backward(da, db, dy, a, b Buffer)
	// Reduce writes one element of y for each row of x.
	Reduce(r Reduction, y, x Buffer)
	// ReduceBackward reads x and y only for Length and Largest.
	ReduceBackward(r Reduction, dx, dy, x, y Buffer)
}
