package backend

import "hyperdrone/rltools"

// Convert copies src to the start of dst, in dst's dtype.
func Convert[To, From rltools.Float](dst []To, src []From) {
	if same, ok := any(src).([]To); ok {
		copy(dst, same)
		return
	}
	for i, v := range src {
		dst[i] = To(v)
	}
}

// ConvertTensor is Convert for tensors on the host.
func ConvertTensor(dst, src rltools.Tensor) {
	// One of each tensor's two slices is nil.
	if dst.DType() == rltools.Float64 {
		Convert(dst.Float64(), src.Float32())
		Convert(dst.Float64(), src.Float64())
	} else {
		Convert(dst.Float32(), src.Float32())
		Convert(dst.Float32(), src.Float64())
	}
}

// EncodeMask stores 1 for a set flag and 0 for a clear one.
func EncodeMask[T rltools.Float](flags []T, mask []bool) {
	for i, set := range mask {
		flags[i] = 0
		if set {
			flags[i] = 1
		}
	}
}
